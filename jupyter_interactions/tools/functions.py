"""Any Python callable as a tool, from its signature and docstring."""

import functools
import inspect
import json
import re
from collections.abc import Awaitable, Callable
from typing import Any

from ..errors import InputError, InteractionsError, ToolError
from ..masking import mask
from ..prompts.objects import encode
from ..prompts.typed import explain, portable
from ..steps import Json, clip, text_block, text_in
from ..turn.tool import Call, OnReplay, Tool

LARGEST_RESULT = 200_000


def as_result(value: Any) -> str | list[Json]:
    """A tool's value, encoded as an attachment is."""
    if isinstance(value, str):
        return bounded(value, LARGEST_RESULT)
    try:
        blocks = encode("result", value).blocks
    except InteractionsError as error:
        raise ToolError(str(error)) from None
    if any(block["type"] not in ("text", "image") or "sha256" in block for block in blocks):
        raise ToolError("A tool's result can hold only text and images of up to 10 MB.")
    if all(block["type"] == "text" for block in blocks):
        return text_in(blocks)
    return blocks


def bounded(text: str, limit: int) -> str:
    text = mask(text)  # before a cut can split a key
    if len(text) <= limit:
        return text
    return f"{text[: limit * 3 // 4]}\n… {len(text) - limit:,} characters were left out here …\n{text[-limit // 4 :]}"


def with_blocks(text: str, images: list[Json]) -> str | list[Json]:
    if not images:
        return text
    return [text_block(text or "(no text)"), *images]


class Signature:
    """A callable's parameters as a JSON schema, and a model's arguments back as Python values."""

    def __init__(self, name: str, function: Callable[..., Any], skip: int = 0) -> None:
        import pydantic

        try:
            parameters = list(inspect.signature(function, eval_str=True).parameters.values())[skip:]
        except (ValueError, TypeError, NameError) as error:
            raise InputError(
                f"{name} cannot be a tool: {error}.\nWrap it in a function with type hints."
            ) from None
        fields: dict[str, Any] = {}
        self._parameters: dict[str, inspect.Parameter] = {}
        for parameter in parameters:
            if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
                continue
            required = parameter.default is parameter.empty
            kind: Any = Any
            if parameter.annotation is not parameter.empty:
                kind = portable(parameter.annotation)
            try:
                pydantic.TypeAdapter(kind).json_schema()
            except Exception:  # Pydantic raises many kinds for what it cannot describe
                if not required:
                    continue
                raise InputError(
                    f"{name} cannot be a tool: a model cannot write its parameter {parameter}.\n"
                    "Wrap it in a function that takes text, numbers, lists or records."
                ) from None
            field = f"field{len(fields)}"  # a parameter's own name could clash with Pydantic's
            if required:
                fields[field] = (kind, pydantic.Field(alias=parameter.name))
            else:
                fields[field] = (kind, pydantic.Field(alias=parameter.name, default_factory=lambda: None))
            self._parameters[field] = parameter
        self._model = pydantic.create_model(name, __config__=pydantic.ConfigDict(extra="forbid"), **fields)
        self.schema: Json = self._model.model_json_schema()
        for noise in ("title", "additionalProperties"):
            self.schema.pop(noise, None)
        for parameter in self._parameters.values():
            described = self.schema["properties"][parameter.name]
            described.pop("title", None)
            if isinstance(parameter.default, str | int | float):
                described["default"] = parameter.default

    def bind(self, arguments: Json) -> tuple[list[Any], dict[str, Any]]:
        import pydantic

        try:
            valid = self._model.model_validate_json(json.dumps(arguments))
        except pydantic.ValidationError as error:
            raise ToolError(f"The arguments are not valid: {explain(error)}") from None
        positional, named = [], {}
        for field, parameter in self._parameters.items():
            given = field in valid.model_fields_set
            by_position = parameter.kind is parameter.POSITIONAL_ONLY
            if given and by_position:
                positional.append(getattr(valid, field))
            elif given:
                named[parameter.name] = getattr(valid, field)
            elif by_position:
                positional.append(parameter.default)
        return positional, named


def function_tool(function: Callable[..., Any], name: str = "") -> Tool:
    """A tool that runs the user's function on the kernel's thread."""
    inner = function
    if isinstance(function, functools.partial):
        inner = function.func
    if not name.isidentifier():
        name = getattr(inner, "__name__", type(inner).__name__).strip("<>")
    name = re.sub(r"[^A-Za-z0-9_]", "_", name)[:64]
    signature = Signature(name, function)

    async def run(call: Call) -> str | list[Json]:
        positional, named = signature.bind(call.arguments)

        async def awaited(pending: Awaitable[Any]) -> Any:
            try:
                return as_result(await pending)
            except (Exception, SystemExit) as error:
                raise _failure(error) from None

        def invoke() -> Any:
            try:
                value = function(*positional, **named)
                if inspect.isawaitable(value):
                    return awaited(value)
                return as_result(value)
            except (Exception, SystemExit) as error:
                raise _failure(error) from None

        result: str | list[Json] = await call.context.caller.call(invoke)
        return result

    return Tool(name, inspect.getdoc(inner) or name.replace("_", " "), signature.schema, run)


def own_tool(
    method: Callable[..., Awaitable[str | list[Json]]],
    *,
    sequential: bool = False,
    on_replay: OnReplay = "run again",
) -> Tool:
    """One of our tools, from an async method whose first parameter is the call."""
    signature = _own_signature(getattr(method, "__func__", method), inspect.ismethod(method))

    async def run(call: Call) -> str | list[Json]:
        try:
            return await method(call, **signature.bind(call.arguments)[1])
        except InputError as error:
            raise ToolError(str(error).partition("\n")[0]) from None
        except OSError as error:
            raise ToolError(f"The system refused: {error.strerror or error}.") from None
        except ValueError as error:  # a path or command that the system cannot spell
            raise _failure(error) from None

    return Tool(
        method.__name__,
        inspect.getdoc(method) or "",
        signature.schema,
        run,
        sequential,
        on_replay,
        is_own=True,
    )


@functools.cache
def _own_signature(function: Callable[..., Any], is_method: bool) -> Signature:
    """Without the call, nor a method's `self`."""
    return Signature(function.__name__, function, skip=2 if is_method else 1)


def _failure(error: BaseException) -> ToolError:
    if isinstance(error, ToolError):
        return error
    return ToolError(f"{type(error).__name__}: {clip(str(error), 2000)}")
