"""What the turn loop is given: what to ask, the kernel's shared services, and a way to reach the user."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol

from ..api.endpoint import Endpoint
from ..api.throttle import Throttle
from ..settings import Interactions
from ..steps import Json, digest
from .exchange import Exchange
from .pending import Ticket
from .spending import Ledger
from .transcript import Transcript
from .uploads import Uploads

if TYPE_CHECKING:
    from ..api.client import Client
    from .memory import Memory


@dataclass(frozen=True)
class Question:
    who: str
    title: str
    detail: str = ""
    language: str = ""
    prompt: str = "Allow? [y]es, [n]o, [a]lways in this kernel: "


class Host(Protocol):
    """The kernel's thread, as the engine sees it."""

    async def call(self, function: Callable[[], Any]) -> Any:
        """Run the user's code there. An awaitable result is awaited."""

    async def ask(self, question: Question) -> str | None:
        """The user's reply, or None if nobody is there."""


@dataclass
class Scope:
    settings: Interactions
    ledger: Ledger
    memory: "Memory"
    uploads: Uploads
    connect: Callable[[Endpoint, Host], Awaitable["Client"]]
    host: Host
    ordinals: Counter[str]
    """How often each request was made in this run of the cell."""
    approved: bool = False
    """`--yes`."""
    asking: asyncio.Lock = field(default_factory=asyncio.Lock)
    """Questions from parallel calls queue here."""
    throttle: Throttle | None = None
    ticket: Ticket | None = None
    """Set in a job, whose requests run on the service."""

    async def client(self, endpoint: Endpoint) -> "Client":
        return await self.connect(endpoint, self.host)


@dataclass
class Call:
    """One call of a tool."""

    id: str
    arguments: Json
    scope: Scope
    recipe: "Recipe"
    transcript: Transcript
    replayed: bool
    """Whether the model's call came from the journal."""


class ToolError(Exception):
    """A tool failed. The model gets `result`, or else the message, as an error result."""

    def __init__(self, message: str, result: list[Json] | None = None) -> None:
        super().__init__(message)
        self.result = result


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Json
    run: Callable[[Call], Awaitable[str | list[Json]]]
    sequential: bool = False
    """Whether a call waits for the calls before it in its round, and those after it wait for it."""

    def declaration(self) -> Json:
        return {
            "type": "function",
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters,
        }


@dataclass(frozen=True)
class Recipe:
    """All of a turn's request but its input and parent. It is sent again in every round."""

    endpoint: Endpoint
    settings: Json
    tools: dict[str, Tool] = field(default_factory=dict)
    parse: Callable[[str], Any] | None = None
    """Text to value. Raises `ValueError` with a message for the model."""
    max_rounds: int = 20
    private: bool = False
    fresh: bool = False
    who: str = "The model"
    first_tool: str = ""
    files: dict[str, bytes | Path] = field(default_factory=dict)
    """For a managed agent's sandbox, by path."""
    likely_cost: float = 0.0
    """Dollars that a managed agent's run holds of the budget until its own cost is known."""

    @property
    def model(self) -> str:
        return str(self.settings.get("model") or self.settings["agent"])

    @cached_property
    def fingerprint(self) -> str:
        return digest(self.endpoint.identity, self.settings, self.private)

    def bare(self) -> "Recipe":
        """For a helper's own conversation: the same model, billing and privacy, and nothing else."""
        config = {
            k: v
            for k, v in self.settings.get("generation_config", {}).items()
            if k in ("seed", "thinking_summaries")
        }
        settings: Json = {
            name: self.settings[name] for name in ("model", "service_tier") if name in self.settings
        }
        settings |= {"generation_config": config} if config else {}
        return Recipe(self.endpoint, settings, private=self.private, fresh=self.fresh, who=self.who)

    def opening(self) -> "Recipe":
        """For a turn's first request, which must call `first_tool`."""
        if not self.first_tool:
            return self
        choice = {"tool_choice": {"allowed_tools": {"mode": "any", "tools": [self.first_tool]}}}
        config = self.settings.get("generation_config", {}) | choice
        return replace(self, settings=self.settings | {"generation_config": config})

    def request_hash(self, previous: Exchange | None, input: list[Json]) -> str:
        return digest(self.fingerprint, previous and previous.id, input)

    def draft(self, previous: Exchange | None, input: list[Json], key: str) -> Exchange:
        return Exchange(previous, input, self.endpoint.identity, self.settings, key)


def next_key(ordinals: Counter[str], request_hash: str) -> str:
    """Identical requests in one run of a cell get distinct keys, so a sampling loop gets distinct answers."""
    ordinals[request_hash] += 1
    return f"{request_hash}.{ordinals[request_hash]}"
