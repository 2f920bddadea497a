"""Google's managed agents: their names, and what each accepts."""

import hashlib
import re
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath

from ..api.models import MANAGED_AGENTS, is_deep_research, is_googles_agent, usual_cost
from ..errors import InputError
from ..options import TABLE, Options
from ..prompts.attachment import Attachment
from ..settings import Interactions
from ..steps import Json, size_label
from ..tools.toolbox import Toolbox
from ..turn.context import RequestSpec
from ..turn.uploads import file_hash

SANDBOX_TOOLS = ("code_execution", "google_search", "url_context")
"""What a sandbox agent has when no tool is declared."""
_DOMAIN = re.compile(r"\*|(\*\.)?[\w-]+(\.[\w-]+)+")


@dataclass(frozen=True)
class ManagedAgent:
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
        refused += ["repo", "network", "max_tokens"] if self.researches else ["plan"]
        flags = [TABLE[name].flags[-1] for name in refused if options.has(name)]
        if flags := flags + ["-f json"] * (options.format == "json"):
            raise InputError(
                f"@{self.name} does not support {flags[0]}.\n"
                "Remove it. To work on the answer, continue with `%%gemini --after JOB`."
            )

    def spec(
        self, base: RequestSpec, options: Options, toolbox: Toolbox, files: dict[str, bytes | Path]
    ) -> RequestSpec:
        """The model's recipe, made over for this agent."""
        if base.endpoint.kind == "local":
            raise InputError(
                f"The local model does not support @{self.name}, which runs at Google.\n"
                "Add `-m gemini-flash-latest` to send it there, or use a subagent."
            )
        settings: Json = {"agent": self.id} | ({"service_tier": options.tier} if options.tier else {})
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
            model = None if base.endpoint.embedded else options.model
            chosen = {"model": model, "max_total_tokens": options.max_tokens}
            if chosen := {name: value for name, value in chosen.items() if value}:
                settings["agent_config"] = {"type": "antigravity", **chosen}
            if system := options.system if self.custom else base.settings.get("system_instruction"):
                settings["system_instruction"] = system
            settings["environment"] = _environment(options, files)
            for name in SANDBOX_TOOLS if toolbox.functions and not toolbox.google else ():
                toolbox.add_google(name)
        cost = usual_cost(self.id)
        return toolbox.equip(
            replace(base, settings=settings, files=files, likely_cost=cost, who=f"@{self.name}")
        )


def managed_agents(settings: Interactions) -> dict[str, ManagedAgent]:
    return {name: ManagedAgent(name, id) for name, id in (MANAGED_AGENTS | settings.managed_agents).items()}


def sandbox_files(attachments: list[Attachment]) -> tuple[dict[str, bytes | Path], list[tuple[str, str]]]:
    """The attachments as whole files by their paths in the sandbox, and each one's name and place."""
    files: dict[str, bytes | Path] = {}
    places = []
    for item in attachments:
        if item.whole is None:  # an address, which the agent can fetch by itself
            continue
        suffix, content = item.whole()
        stem = re.sub(r"[^\w.-]+", "_", Path(item.name).name.removesuffix(suffix)).strip("_") or "file"
        names = (f"/workspace/{stem}{f'-{n}' if n > 1 else ''}{suffix}" for n in range(1, len(files) + 2))
        path = next(name for name in names if name not in files)
        files[path] = content
        size = len(content) if isinstance(content, bytes) else content.stat().st_size
        places.append((f"@{item.name}", f"as {path}, {size_label(size)}"))
    return files, places


def _environment(options: Options, files: dict[str, bytes | Path]) -> Json:
    sources = [
        {"type": "inline", "target": path, "sha256": file_hash(c) if isinstance(c, Path) else hashlib.sha256(c).hexdigest()}
        for path, c in files.items()
    ]  # fmt: skip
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
