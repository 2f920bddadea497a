"""Finds or downloads the GGUF file of the local model."""

import re
from importlib.util import find_spec
from pathlib import Path

from ..errors import SetupError, missing_extra
from ..settings import path_of
from ..steps import clip

_HUB_ID = re.compile(r"([\w.-]+/[\w.-]+)(?::([\w.-]+))?")
_REMEDY = (
    "Set Interactions.local_model to a GGUF file, or Interactions.local_url to an Ollama or llama.cpp server."
)


def fetch_model(name: str) -> Path:
    """A GGUF file's path, or `owner/repo[:QUANT]` on Hugging Face, which is downloaded once."""
    if find_spec("xllamacpp") is None:
        raise missing_extra("The embedded local model", "local")
    path = path_of(name)
    if path.is_file():
        with path.open("rb") as file:
            if file.read(4) != b"GGUF":
                raise SetupError(f"{name} is not a GGUF file, or its download is unfinished.\n{_REMEDY}")
        return path
    found = _HUB_ID.fullmatch(name)
    if not found or found[1].endswith(".gguf"):
        raise SetupError(f"The local model {name} is neither a file nor a Hugging Face id.\n{_REMEDY}")
    return _download(found[1], found[2])


def _download(repo: str, quant: str | None) -> Path:
    import huggingface_hub as hub
    from huggingface_hub.constants import HF_HUB_CACHE

    try:
        folder = Path(HF_HUB_CACHE, "models--" + repo.replace("/", "--"), "snapshots")
        held = [path for path in sorted(folder.glob("*/**/*.gguf")) if "-of-" not in path.name]
        if chosen := _choose([str(path) for path in held], quant):  # so that a second start needs no network
            return Path(chosen[0])
        chosen = _choose(hub.list_repo_files(repo), quant)
        if not chosen:
            problem = "it has no GGUF file"
            if quant:
                problem += f" for {quant}"
            raise LookupError(problem)
        paths = [hub.hf_hub_download(repo, file) for file in chosen]
    except Exception as error:  # the hub's client raises from three libraries
        raise SetupError(f"{repo} cannot be downloaded: {clip(str(error), 200)}\n{_REMEDY}") from None
    return Path(paths[0])


def _choose(files: list[str], quant: str | None) -> list[str]:
    """The file with that quantisation, or all its parts."""
    models = sorted(file for file in files if file.endswith(".gguf") and "mmproj" not in file)
    wanted = [file for file in models if (quant or "Q4_K_M").lower() in Path(file).name.lower()]
    if not wanted and not quant:
        wanted = models
    if wanted and "-of-" in wanted[0]:
        return [file for file in wanted if "-of-" in file]
    return wanted[:1]
