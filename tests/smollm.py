"""Downloads SmolLM2 and writes it as GGUF. `python tests/smollm.py [135M|360M|1.7B]` prints the file's path."""

import json
import sys
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import hf_hub_download
from platformdirs import user_cache_path


def tensors(path):
    data = np.memmap(path, mode="r")
    size = int.from_bytes(data[:8], "little")
    for name, entry in json.loads(bytes(data[8 : 8 + size])).items():
        if name != "__metadata__":
            start, end = (8 + size + offset for offset in entry["data_offsets"])
            bfloat = data[start:end].view(np.uint16)
            yield name, np.array((bfloat.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"]))


def model_file(size="135M"):
    repo = f"HuggingFaceTB/SmolLM2-{size}-Instruct"
    target = (
        user_cache_path("jupyter-interactions-tests", ensure_exists=True) / f"SmolLM2-{size}-Instruct.gguf"
    )
    if target.exists():
        return target
    config, tokenizer, chat = (
        json.loads(Path(hf_hub_download(repo, name)).read_bytes())
        for name in ("config.json", "tokenizer.json", "tokenizer_config.json")
    )
    heads = {"q_proj": config["num_attention_heads"], "k_proj": config["num_key_value_heads"]}
    writer = gguf.GGUFWriter(target.with_suffix(".part"), "llama")
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(heads["q_proj"])
    writer.add_head_count_kv(heads["k_proj"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    writer.add_rope_freq_base(config["rope_theta"])
    words = sorted(tokenizer["model"]["vocab"], key=tokenizer["model"]["vocab"].get)
    special = {token["content"] for token in tokenizer["added_tokens"]}
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("smollm")
    writer.add_token_list(words)
    writer.add_token_types(
        [gguf.TokenType.CONTROL if word in special else gguf.TokenType.NORMAL for word in words]
    )
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_bos_token_id(config["bos_token_id"])
    writer.add_eos_token_id(config["eos_token_id"])
    writer.add_add_bos_token(False)
    writer.add_chat_template(chat["chat_template"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, weights in tensors(hf_hub_download(repo, "model.safetensors")):
        if count := heads.get(name.split(".")[-2]):  # llama.cpp pairs the rotary dimensions differently
            weights = weights.reshape(count, 2, -1, weights.shape[1]).swapaxes(1, 2).reshape(weights.shape)
        writer.add_tensor(
            names.get_name(name, (".weight",)), weights.astype(np.float16) if weights.ndim > 1 else weights
        )
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return target.with_suffix(".part").rename(target)


if __name__ == "__main__":
    print(model_file(*sys.argv[1:]))
