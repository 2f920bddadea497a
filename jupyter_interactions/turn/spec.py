"""What a turn asks for."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ..api.endpoint import Endpoint
from ..journal.exchange import Exchange
from ..steps import Json, StepDict


@dataclass(frozen=True)
class Parser:
    """Turns an answer's text into its value."""

    parse: Callable[[str], Any]
    """Raises `ValueError` with a message for the model."""
    runs_user_code: bool = False
    """If so, it is called on the kernel's thread."""


@dataclass(frozen=True)
class RequestSpec:
    """All of a turn's request but its input and parent. It is sent again in every round."""

    endpoint: Endpoint
    settings: Json
    """The request's body: the model, system instruction, declared tools and so on."""
    parser: Parser | None = None
    max_rounds: int = 20
    private: bool = False
    """`--no-store`."""
    fresh: bool = False
    who: str = "The model"
    """Who the user is told asks for approval."""
    first_tool: str | None = None
    """A tool that the first request must call."""
    first_hash: str | None = None
    """Names the first request in place of its own hash, for rows, which are looked up before they are built."""
    files: dict[str, bytes | Path] = field(default_factory=dict)
    """For a managed agent's sandbox, by path."""
    attached: dict[str, tuple[str, str]] = field(default_factory=dict)
    """For each attached file or variable, by the first line of its block: its name and its fingerprint."""
    own_tools: frozenset[str] = frozenset()
    """The declared functions that are ours, and not the user's or an MCP server's."""
    portable_system: str | None = None
    """For an agent: its system instruction without what this folder and the user's `.gemini` add to it."""

    @property
    def model(self) -> str:
        """The model's id, or the managed agent's."""
        return str(self.settings.get("model") or self.settings["agent"])

    @property
    def is_managed_agent(self) -> bool:
        return "agent" in self.settings

    @property
    def may_upload(self) -> bool:
        return not (self.private or self.endpoint.kind == "vertex")

    @property
    def tier(self) -> str | None:
        return self.settings.get("service_tier")

    @property
    def generation_config(self) -> Json:
        return dict(self.settings.get("generation_config", {}))

    def with_settings(self, **settings: Any) -> "RequestSpec":
        return replace(self, settings=self.settings | settings)

    def bare(self) -> "RequestSpec":
        """For a subagent's own conversation: the same model, billing and privacy, and nothing else."""
        settings: Json = {
            name: self.settings[name] for name in ("model", "service_tier") if name in self.settings
        }
        config = {
            name: value
            for name, value in self.generation_config.items()
            if name in ("seed", "thinking_summaries")
        }
        if config:
            settings["generation_config"] = config
        return RequestSpec(self.endpoint, settings, private=self.private, fresh=self.fresh, who=self.who)

    def opening(self) -> "RequestSpec":
        """For a turn's first request."""
        if self.first_tool is None:
            return self
        choice = {"allowed_tools": {"mode": "any", "tools": [self.first_tool]}}
        return self.with_settings(generation_config=self.generation_config | {"tool_choice": choice})

    def draft(self, previous: Exchange | None, input: list[StepDict], key: str | None) -> Exchange:
        return Exchange(previous, input, self.endpoint.identity, self.settings, key)


def content_size(content: bytes | Path) -> int:
    """The bytes of one of `RequestSpec.files`."""
    if isinstance(content, bytes):
        return len(content)
    return content.stat().st_size
