"""Google's managed agents: their names, and what each accepts."""

import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ..api.models import EMBEDDED, MANAGED_AGENTS, is_deep_research, is_googles_agent
from ..errors import InputError
from ..journal.large_files import file_hash
from ..options import TABLE, Options
from ..prompts.attachment import Attachment
from ..settings import Interactions
from ..steps import Json, size_label
from ..tools.toolbox import Toolbox
from ..turn.spec import RequestSpec, content_size

SANDBOX_TOOLS = ("code_execution", "google_search", "url_context")
"""What a sandbox agent has when no tool is declared."""
_DOMAIN = re.compile(r"\*|(\*\.)?[\w-]+(\.[\w-]+)+")


@dataclass(frozen=True)
class ManagedAgent:
    """An agent that runs at Google: one of theirs, or one that the user published."""

    name: str
    id: str

    @property
    def researches(self) -> bool:
        return is_deep_research(self.id)

    @property
    def custom(self) -> bool:
        return not is_googles_agent(self.id)

    @property
    def description(self) -> str:
        if self.researches:
            return "Researches the web for up to an hour, and writes a report with citations."
        return "Runs commands and edits files in Google's Linux sandbox."

    def check(self, options: Options) -> None:
        """Refuse what the service would."""
        refused = ["schema", "think", "seed", "map", "skills"]
        if self.researches:
            refused += ["repo", "network", "max_tokens"]
        else:
            refused.append("plan")
        flags = [TABLE[name].flags[-1] for name in refused if options.has(name)]
        if options.compares:
            flags.append("comparisons")
        if options.format == "json":
            flags.append("-f json")
        if flags:
            raise InputError(
                f"@{self.name} does not support {flags[0]}.\n"
                "Remove it. To work on the answer, continue with `%%gemini --after JOB`."
            )

    def spec(
        self, base: RequestSpec, options: Options, toolbox: Toolbox, files: dict[str, bytes | Path]
    ) -> RequestSpec:
        """The model's spec, made over for this agent."""
        if base.model == "local":
            raise InputError(
                f"The local model does not support @{self.name}, which runs at Google.\n"
                "Add `-m gemini-flash-latest` to send it there, or use a subagent."
            )
        settings: Json = {"agent": self.id}
        if options.tier:
            settings["service_tier"] = options.tier
        if self.researches:
            if toolbox.functions:
                raise InputError(f"@{self.name} cannot call functions.\nRemove -t {min(toolbox.functions)}.")
            config = {
                "thinking_summaries": "auto",
                "visualization": "auto",
                "collaborative_planning": options.plan,
            }
            settings["agent_config"] = {"type": "deep-research"} | config
        else:
            settings |= self._sandbox_settings(base, options, files)
            if toolbox.functions and not toolbox.google:
                for name in SANDBOX_TOOLS:
                    toolbox.add_google(name)
        return toolbox.declare(replace(base, settings=settings, files=files, who=f"@{self.name}"))

    def _sandbox_settings(self, base: RequestSpec, options: Options, files: dict[str, bytes | Path]) -> Json:
        settings: Json = {}
        config: Json = {}
        if options.model and options.model not in EMBEDDED:
            config["model"] = options.model
        if options.max_tokens:
            config["max_total_tokens"] = options.max_tokens
        if config:
            settings["agent_config"] = {"type": "antigravity"} | config
        system = base.settings.get("system_instruction")
        if self.custom:
            system = options.system
        if system:
            settings["system_instruction"] = system
        return settings | {"environment": _environment(options, files)}


def managed_agents(settings: Interactions) -> dict[str, ManagedAgent]:
    return {name: ManagedAgent(name, id) for name, id in (MANAGED_AGENTS | settings.managed_agents).items()}


def sandbox_files(attachments: list[Attachment]) -> tuple[dict[str, bytes | Path], list[tuple[str, str]]]:
    """The attachments as whole files by their paths in the sandbox, and each one's name and place."""
    files: dict[str, bytes | Path] = {}
    places = []
    for item in [member for attachment in attachments for member in attachment.family()]:
        if item.whole is None:  # an address, which the agent can fetch by itself; or only a group of files
            continue
        suffix, content = item.whole()
        stem = re.sub(r"[^\w.-]+", "_", Path(item.name).name.removesuffix(suffix)).strip("_") or "file"
        path, number = f"/workspace/{stem}{suffix}", 1
        while path in files:
            number += 1
            path = f"/workspace/{stem}-{number}{suffix}"
        files[path] = content
        places.append((f"@{item.name}", f"as {path}, {size_label(content_size(content))}"))
    return files, places


def _hash(content: bytes | Path) -> str:
    if isinstance(content, Path):
        return file_hash(content)
    return hashlib.sha256(content).hexdigest()


def _environment(options: Options, files: dict[str, bytes | Path]) -> Json:
    sources = [
        {"type": "inline", "target": path, "sha256": _hash(content)} for path, content in files.items()
    ]
    if options.repo:
        if not re.fullmatch(r"https://[^\s@/]+/\S+", options.repo):
            raise InputError("--repo takes an https:// address with no password in it.\nCorrect the address.")
        name = PurePosixPath(options.repo).name.removesuffix(".git")
        sources.append({"type": "repository", "source": options.repo, "target": f"/workspace/{name}"})
    environment: Json = {"type": "remote", "sources": sources}
    if options.network == "none":
        environment["network"] = "disabled"
    elif options.network is not None:
        domains = [domain.strip() for domain in options.network.split(",")]
        if not all(map(_DOMAIN.fullmatch, domains)):
            raise InputError(
                f"--network takes `none`, or domains such as pypi.org,*.github.com; not {options.network!r}."
            )
        environment["network"] = {"allowlist": [{"domain": domain} for domain in domains]}
    return environment
