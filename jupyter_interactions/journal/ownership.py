"""Which notebook a stored turn belongs to."""

import json
import secrets
from dataclasses import dataclass

_UNNAMED = "kernel:"


def name_for_unnamed() -> str:
    """A kernel that is not told its notebook's name goes by one that no other kernel has."""
    return _UNNAMED + secrets.token_hex(8)


def is_unnamed(notebook: str) -> bool:
    """Journal 1 filed all such kernels under the empty name."""
    return not notebook or notebook.startswith(_UNNAMED)


ROWS = "rows"
"""The chain's name under which `--map` keeps its answers, apart from any conversation."""


@dataclass(frozen=True)
class Owner:
    """The notebook and chain for which something was stored."""

    notebook: str
    chain: str

    @classmethod
    def parse(cls, text: str) -> "Owner":
        return cls(*json.loads(text))

    @staticmethod
    def start_for(notebook: str) -> str:
        """How the text of each of a notebook's owners starts."""
        return json.dumps([notebook]).removesuffix("]")

    def __str__(self) -> str:
        return json.dumps([self.notebook, self.chain])
