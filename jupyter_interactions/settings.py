"""Every setting, on one configurable."""

import json
import math
import os
from pathlib import Path
from typing import Any

from traitlets import Bool, Dict, Enum, Float, Int, TraitError, Unicode, validate
from traitlets.config import Configurable

from .errors import SetupError

PREFIX = "JUPYTER_INTERACTIONS_"
THINKING = ("minimal", "low", "medium", "high", "xhigh")
TIERS = ("flex", "standard", "priority")


class Interactions(Configurable):
    """Set with `%config Interactions.NAME = VALUE`, or the variable `JUPYTER_INTERACTIONS_NAME`."""

    model = Unicode(
        "gemini-flash-latest", help="The model. `local` is the local model; `scripted` answers from a script."
    ).tag(config=True)
    system = Unicode("", help="The system instruction of conversations that set none with `-s`.").tag(
        config=True
    )
    think = Enum(THINKING, None, allow_none=True, help="The default of `--think`.").tag(config=True)
    tier = Enum(TIERS, None, allow_none=True, help="The default of `--tier`.").tag(config=True)
    max_tokens = Int(None, allow_none=True, min=1, help="The default of `--max-tokens`.").tag(config=True)
    seed = Int(None, allow_none=True, help="The default of `--seed`.").tag(config=True)
    base_url = Unicode("", help="The address of an Interactions server, in place of Google's.").tag(
        config=True
    )
    timeout = Float(
        300.0,
        min=0.1,
        help="Seconds of silence after which a stream has stalled. `flex` allows four times as long.",
    ).tag(config=True)
    retries = Int(5, min=0, help="How often a 429 or 503 is retried.").tag(config=True)
    budget = Float(
        10.0, allow_none=True, min=0, help="Dollars that this kernel may spend. `None` is no limit."
    ).tag(config=True)
    max_rounds = Int(20, min=1, help="Rounds of tool calls that one turn may make.").tag(config=True)
    shell_timeout = Float(300.0, min=0.1, help="Seconds that an agent's shell command may run.").tag(
        config=True
    )
    job_timeout = Float(
        5400.0,
        min=0.1,
        help="Seconds without progress after which a job is stuck, and is no longer followed.",
    ).tag(config=True)
    managed_agents = Dict(
        Unicode(),
        help='Short names for managed agents, over the built-in ones: `{"antigravity": "NEWER-ID"}`.',
    ).tag(config=True)
    offline = Bool(False, help="Replay only: a request with no stored answer is an error.").tag(config=True)
    journal_dir = Unicode(
        "", help="The journal's folder. Empty means `.jupyter_interactions` beside the notebook."
    ).tag(config=True)
    notebook = Unicode(
        "",
        help="For a kernel that is not told its notebook, as under nbclient: the file whose saved answers replay.",
    ).tag(config=True)
    local_model = Unicode(
        "unsloth/Qwen3-4B-Instruct-2507-GGUF:Q4_K_M",
        help="A GGUF file, or a Hugging Face id with an optional `:QUANT`. With `local_url`, that server's "
        "name for the model.",
    ).tag(config=True)
    local_url = Unicode(
        "", help="A chat-completions endpoint for `-m local`, such as Ollama's `http://localhost:11434/v1`."
    ).tag(config=True)
    script = Unicode(
        "",
        help="The JSON script that `-m scripted` answers from. While there is no key, it answers in Gemini's place.",
    ).tag(config=True)
    without_key = Enum(
        ("local", "scripted"),
        None,
        allow_none=True,
        help="Who answers in Gemini's place while there is no key.",
    ).tag(config=True)

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for name, trait in self.traits(config=True).items():
            variable = PREFIX + name.upper()
            text = os.environ.get(variable)
            if not text or name in kwargs or name in self.config.get("Interactions", {}):
                continue
            try:
                setattr(self, name, json.loads(text) if isinstance(trait, Dict) else trait.from_string(text))
            except (ValueError, TraitError):
                raise SetupError(f"{variable} is {text!r}, but must be {trait.info()}.") from None

    @validate("budget", "timeout", "shell_timeout", "job_timeout")
    def _refuse_nan(self, proposal: Any) -> Any:
        """Every comparison with NaN is false, so it would pass for any limit."""
        if proposal["value"] is not None and math.isnan(proposal["value"]):
            raise TraitError(f"Interactions.{proposal['trait'].name} must be a number, and nan is not one.")
        return proposal["value"]

    def journal_folder(self, notebook_folder: Path) -> Path:
        return notebook_folder / path_of(self.journal_dir or ".jupyter_interactions")


def data_folder() -> Path:
    """The user's own folder, for what must not come from someone else or go with a project."""
    from platformdirs import user_data_path

    return user_data_path("jupyter-interactions")


def path_of(text: str | Path) -> Path:
    """With `~` expanded. A name such as `~$draft.docx` stays as it is, where `Path.expanduser` would raise."""
    return Path(os.path.expanduser(text))  # noqa: PTH111
