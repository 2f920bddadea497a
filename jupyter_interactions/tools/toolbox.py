"""The tools of one turn, and the combinations that the service refuses."""

from dataclasses import dataclass, field, replace

from ..api.models import facts_of
from ..errors import InputError
from ..steps import Json
from ..turn.context import RequestSpec, Tool

GOOGLE_TOOLS = ("google_search", "url_context", "code_execution", "google_maps", "file_search")


@dataclass
class Toolbox:
    functions: dict[str, Tool] = field(default_factory=dict)
    google: dict[str, Json] = field(default_factory=dict)

    def add(self, *tools: Tool) -> None:
        self.functions |= {tool.name: tool for tool in tools}

    def plus(self, *tools: Tool) -> "Toolbox":
        """A copy with these too. A tool that it already has keeps its name."""
        return Toolbox({tool.name: tool for tool in tools} | self.functions, self.google)

    def add_google(self, word: str) -> None:
        name, _, store = word.partition(":")
        if bool(store) != (name == "file_search"):
            raise InputError(f"Write this tool as: -t {name}{':STORE' * (not store)}")
        declaration = self.google.setdefault(name, {"type": name})
        if store:
            full = store if "/" in store else f"fileSearchStores/{store}"
            declaration.setdefault("file_search_store_names", []).append(full)

    def equip(self, spec: RequestSpec) -> RequestSpec:
        """The recipe with these tools declared."""
        declarations = [*self.google.values(), *(tool.declaration() for tool in self.functions.values())]
        if not declarations:
            return spec
        settings: Json = {**spec.settings, "tools": declarations}
        first = next(iter(self.google), "")
        if "file_search" in self.google and (clash := self.google.keys() & {"google_search", "url_context"}):
            raise InputError(
                f"Gemini refuses file_search together with {min(clash)}.\nUse them in separate turns."
            )
        if first and spec.endpoint.kind == "local":
            raise InputError(
                f"The local model does not support {first}, which runs at Google.\nRemove it, or use Gemini."
            )
        if first and self.functions and "model" in settings:
            if not facts_of(spec.model).mixes_tools:
                raise InputError(
                    f"{spec.model} refuses {first} together with functions.\nUse Gemini 3 or later, or separate turns."
                )
            settings["generation_config"] = settings.get("generation_config", {}) | {
                "tool_choice": "validated"
            }
        return replace(spec, settings=settings, tools=self.functions)
