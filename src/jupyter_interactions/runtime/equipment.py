"""The tools and the answer's shape that a turn's options ask for."""

import builtins
import typing
from collections import ChainMap
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import cached_property
from typing import Any

from ..conversation.scope import Recipe, Tool
from ..errors import InputError, did_you_mean
from ..options import Options
from ..prompts import typed
from ..steps import Json, clip
from ..tools.functions import function_tool, own_tool
from ..tools.kernel import KernelTools
from ..tools.toolbox import GOOGLE_TOOLS, Toolbox
from .state import Runtime

KERNEL_TOOLS = ("list_variables", "inspect_variable", "run_python")


def evaluate(flag: str, given: Any, names: Mapping[str, Any], also: tuple[str, ...] = ()) -> Any:
    """An option's value. On a magic's line it is a Python expression that the user typed."""
    if not isinstance(given, str):
        return given
    fallback = {name: getattr(typing, name) for name in ("Literal", "Optional", "Annotated")}
    try:
        return eval(given, {}, ChainMap({}, dict(names), fallback))
    except Exception as error:
        hint = did_you_mean(given, [*names, *also, *vars(builtins)]) if isinstance(error, NameError) else ""
        cause = f"{type(error).__name__}: {clip(str(error), 120)}"
        raise InputError(
            f"{flag} {given} failed ({cause}).{hint}\nRun the cell that defines it, or correct it."
        ) from None


class Equipment:
    def __init__(self, runtime: Runtime, options: Options, names: Mapping[str, Any]) -> None:
        self.runtime = runtime
        self.options = options
        self.names = names
        self.toolbox = Toolbox()

    @cached_property
    def own(self) -> dict[str, Callable[[], Tool]]:
        """Our tools by name, each made when it is wanted."""
        runtime, names = self.runtime, self.names
        namespace: Any = (
            runtime.shell.user_ns
            if runtime.shell
            else names.maps[-1]
            if isinstance(names, ChainMap)
            else names
        )
        kernel = KernelTools(runtime.shell, namespace, runtime.approvals)
        return {
            "list_variables": lambda: own_tool(kernel.list_variables),
            "inspect_variable": lambda: own_tool(kernel.inspect_variable),
            "run_python": lambda: own_tool(kernel.run_python, sequential=True),
        }

    def add_requested(self) -> None:
        for wanted in self.options.tools:
            word = wanted if isinstance(wanted, str) and not callable(self.names.get(wanted)) else ""
            if word.partition(":")[0] in GOOGLE_TOOLS:
                self.toolbox.add_google(word)
            elif word in self.own:
                self.toolbox.add(self.own[word]())
            elif callable(function := evaluate("--tool", wanted, self.names, (*GOOGLE_TOOLS, *self.own))):
                tool = function_tool(function, wanted if isinstance(wanted, str) else "")
                if tool.name in self.toolbox.functions:
                    raise InputError(f"Two tools are named {tool.name}.\nRename one, or give it once.")
                self.toolbox.add(tool)
            else:
                raise InputError(
                    f"--tool {clip(str(wanted), 40)} is not a function.\nTo send a variable, write @name."
                )

    @cached_property
    def schema(self) -> Any:
        return evaluate("--schema", self.options.schema, self.names)

    @property
    def format(self) -> str:
        return "json" if self.options.has("schema") else self.options.format or "markdown"

    def notes(self) -> list[str]:
        """What the model is told about the answer's form."""
        return [typed.CODE_NOTE] * (self.format == "code") + [typed.FIX_NOTE] * self.options.fix

    def shape(self, recipe: Recipe) -> Recipe:
        if self.format == "code":
            return replace(recipe, parse=typed.code_in)
        if self.format != "json":
            return recipe
        schema, parse = typed.typed(self.schema) if self.options.has("schema") else (None, typed.json_in)
        return with_schema(recipe, schema, parse)


def with_schema(recipe: Recipe, schema: Json | None, parse: Callable[[str], Any]) -> Recipe:
    wanted = {"type": "text", "mime_type": "application/json"} | (
        {} if schema is None else {"schema": schema}
    )
    return replace(recipe, settings=recipe.settings | {"response_format": wanted}, parse=parse)
