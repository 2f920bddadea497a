"""The one option table. The magics' parser, their help, completion and `ask()` all read it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypedDict, get_args

from .errors import InputError, did_you_mean
from .settings import THINKING, TIERS
from .steps import clip

AnswerFormat = Literal["markdown", "text", "code", "json"]


@dataclass(frozen=True)
class Option:
    """How one option is written, and which values it takes."""

    flags: tuple[str, ...]
    metavar: str
    help: str
    kind: type = str
    choices: tuple[str, ...] = ()
    minimum: int | None = None

    def check(self, value: Any) -> None:
        flag = self.flags[-1]
        if self.choices and value not in self.choices:
            raise InputError(f"{flag} takes {', '.join(self.choices)}; not {value!r}.")
        if self.kind is int and (not isinstance(value, int) or isinstance(value, bool)):
            raise InputError(f"{flag} takes a whole number, not {value!r}.")
        if self.kind is str and not isinstance(value, str):
            raise InputError(f"{flag} takes text, not {type(value).__name__}.")
        if self.minimum is not None and value < self.minimum:
            raise InputError(f"{flag} must be at least {self.minimum}.")


def _option(flags: str, metavar: str, help: str, kind: type = str, **more: Any) -> Any:
    option = Option(tuple(flags.split()), metavar, help, kind, **more)
    return field(default={bool: False, list: ()}.get(kind), metadata={"option": option})


def _switch(flags: str, help: str) -> Any:
    return _option(flags, "", help, bool)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of one prompt, checked."""

    model: str | None = _option("-m --model", "ID", "The model. `local` is the local model.")
    system: str | None = _option(
        "-s --system", "TEXT", "System instruction; holds for the turns that descend from this one."
    )
    think: str | None = _option("--think", "LEVEL", "How long the model thinks.", choices=THINKING)
    tier: str | None = _option("--tier", "TIER", "Billing tier.", choices=TIERS)
    max_tokens: int | None = _option("--max-tokens", "N", "Limit the answer's length.", int, minimum=1)
    seed: int | None = _option("--seed", "N", "Seed for sampling.", int)
    set: Sequence[Any] = _option(
        "--set", "PATH=VALUE", "Set a field of the request that no option names. Repeatable.", list
    )
    chain: str | None = _option("-c --chain", "NAME", "Use that chain for this turn.")
    new: bool = _switch("--new", "Start the conversation afresh here.")
    alone: bool = _switch("--alone", "No history, and leaves the chain where it is.")
    after: Any = _option("--after", "NAME", "Continue from a job or an earlier turn.", object)
    fresh: bool = _switch("--fresh", "Ask again even though the journal has an answer.")
    no_store: bool = _switch(
        "--no-store", "Keep this prompt, and those after it on its chain, off the server's store."
    )
    out: str | None = _option("-o --out", "NAME", "Bind the value to a variable.")
    schema: Any = _option(
        "--schema", "TYPE", "Answer with a value of any type that Pydantic can validate.", object
    )
    format: AnswerFormat | None = _option(
        "-f --format",
        "FORMAT",
        "The answer's form; `code` offers a new cell and never runs it.",
        choices=get_args(AnswerFormat),
    )
    tools: Sequence[Any] = _option(
        "-t --tool",
        "NAME",
        "A Python function, or a built-in tool such as `google_search`. Repeatable.",
        list,
    )
    skills: Sequence[str] = _option("--skill", "NAME", "Activate a skill. Repeatable.", list)
    agent: str | None = _option(
        "--agent", "NAME", "Run that agent, as `%agent @NAME` does; `main` is `%agent`."
    )
    yes: bool = _switch("-y --yes", "Approve this cell's tool calls in advance.")
    background: bool = _switch("-b --background", "Run as a job.")
    plan: bool = _switch("--plan", "Deep Research: return the plan first, to revise or accept.")
    repo: str | None = _option("--repo", "URL", "Mount a repository in a managed agent's sandbox.")
    network: str | None = _option("--network", "none|DOMAIN,…", "Limit what the sandbox can reach.")
    map: Any = _option("--map", "EXPR", "One isolated request for each row or item.", object)
    limit: int | None = _option("--limit", "N", "With `--map`: only the first rows.", int, minimum=1)
    pack: int | None = _option("--pack", "N", "With `--map`: this many rows in each request.", int, minimum=1)
    concurrency: int | None = _option(
        "--concurrency", "N", "With `--map`: the most requests at once.", int, minimum=1
    )
    rpm: int | None = _option("--rpm", "N", "With `--map`: the most requests in a minute.", int, minimum=1)
    fix: bool = _switch("--fix", "Explain the last error, and offer a corrected cell.")
    raw: bool = _switch("--raw", "No `@` or `{}` expansion.")
    dry_run: bool = _switch("--dry-run", "Show exactly what would be sent; send nothing.")
    quiet: bool = _switch("-q --quiet", "No output.")
    objects: Sequence[Any] = ()
    """What follows the prompt in Python. It is no option, so it is not in the table."""
    expands_system: bool = False
    """Whether `system` was typed, and so may hold references. In Python it may be anyone's text."""

    def __post_init__(self) -> None:
        given = {name for name in TABLE if self.has(name)}
        for name in given:
            TABLE[name].check(getattr(self, name))
        for first, second, reason in _CONFLICTS:
            if first in given and second in given:
                flags = f"{TABLE[first].flags[-1]} and {TABLE[second].flags[-1]}"
                raise InputError(f"{flags} cannot be combined: {reason}. Remove one.")
        for name, needed in _NEEDS:
            if name in given and needed not in given:
                raise InputError(f"{TABLE[name].flags[-1]} works only with {TABLE[needed].flags[-1]}.")
        if "schema" in given and self.format not in (None, "json"):
            raise InputError(
                f"--schema asks for JSON, so it cannot be combined with -f {self.format}. Remove one."
            )
        if self.model and self.model != "local" and did_you_mean(self.model.lower(), ["local"]):
            raise InputError(f"There is no model {self.model}. Did you mean local?\nNothing was sent.")
        if self.out is not None and not self.out.isidentifier():
            raise InputError(f"--out needs a variable's name, such as `answer`; not {self.out!r}.")

    def has(self, name: str) -> bool:
        value = getattr(self, name)
        return not (value is None or value is False or (TABLE[name].kind is list and not value))

    @classmethod
    def of(cls, given: dict[str, Any], objects: Sequence[Any] = ()) -> "Options":
        """Options from keyword arguments."""
        checked: dict[str, Any] = {}
        for keyword, value in given.items():
            name = {"tool": "tools", "skill": "skills"}.get(keyword, keyword)
            if name not in TABLE:
                raise InputError(f"There is no option {name!r}.{did_you_mean(name, TABLE)}")
            if value is None:
                continue
            if TABLE[name].kind is list and not isinstance(value, list | tuple):
                value = [value]
            add_option(checked, name, value)
        return cls(**checked, objects=objects)


def add_option(given: dict[str, Any], name: str, value: Any) -> None:
    """A repeatable option gains these values. Any other is refused if it has another value already."""
    if TABLE[name].kind is list:
        given[name] = [*given.get(name, ()), *value]
    elif name in given and given[name] != value:
        values = f"{clip(str(given[name]), 30)} and {clip(str(value), 30)}"
        raise InputError(f"{TABLE[name].flags[-1]} is given twice, as {values}.\nRemove one.")
    else:
        given[name] = value


class Keywords(TypedDict, total=False):
    """The options as `ask()` takes them, for editors and type checkers; all but those that can make it give a job."""

    model: str | None
    system: str | None
    think: str | None
    tier: str | None
    max_tokens: int | None
    seed: int | None
    set: str | Sequence[str] | Mapping[str, Any]
    chain: str | None
    new: bool
    alone: bool
    after: Any
    fresh: bool
    no_store: bool
    out: str | None
    schema: Any
    format: AnswerFormat | None
    tools: Any
    tool: Any
    skills: str | Sequence[str]
    skill: str | Sequence[str]
    yes: bool
    plan: bool
    repo: str | None
    network: str | None
    map: Any
    limit: int | None
    pack: int | None
    concurrency: int | None
    rpm: int | None
    fix: bool
    raw: bool
    dry_run: bool
    quiet: bool


TABLE: dict[str, Option] = {item.name: item.metadata["option"] for item in fields(Options) if item.metadata}

_CONFLICTS: Sequence[tuple[str, str, str]] = (
    ("new", "after", "each says where the turn starts"),
    ("alone", "after", "each says where the turn starts"),
    ("alone", "new", "--alone leaves the chain where it is, and --new restarts it"),
    ("map", "fix", "--fix is about one error"),
    ("map", "raw", "--raw would leave the columns unfilled"),
    ("no_store", "background", "the service must store a job"),
)
_NEEDS = [(name, "map") for name in ("limit", "pack", "concurrency", "rpm")]
