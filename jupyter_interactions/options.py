"""The one option table. The magics' parser, their help, completion and `ask()` all read it."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from enum import Enum
from itertools import product
from math import prod
from typing import Any, Literal, NamedTuple, get_args

from .errors import InputError, did_you_mean
from .settings import THINKING, TIERS
from .steps import clip

AnswerFormat = Literal["markdown", "text", "code", "json"]
VARIABLE = ("model", "system", "think", "prompt")
"""What a comparison can vary. Each is a column of its table, as is `RUN`."""
RUN = "run"
MOST_VARIANTS = 100
MOST_NEEDED = ("model", "out", "schema", "map", "fresh")
"""The options that the help, the reference and the README give first."""


class Group(Enum):
    """The task that an option is for. The help and the reference have these headings, in this order."""

    MODEL = "Choose or compare models"
    ANSWER = "Get a value or code"
    CONVERSATION = "Choose the conversation"
    ROWS = "Ask about each row of a table"
    TOOLS = "Use tools and agents"
    JOBS = "Run a job"
    REQUEST = "Control what is sent"


@dataclass(frozen=True)
class Option:
    """How one option is written, and which values it takes."""

    group: Group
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


def _option(group: Group, flags: str, metavar: str, help: str, kind: type = str, **more: Any) -> Any:
    option = Option(group, tuple(flags.split()), metavar, help, kind, **more)
    return field(default={bool: False, list: ()}.get(kind), metadata={"option": option})


def _switch(group: Group, flags: str, help: str) -> Any:
    return _option(group, flags, "", help, bool)


@dataclass(frozen=True, kw_only=True)
class Options:
    """The options of one prompt, checked."""

    model: str | None = _option(
        Group.MODEL, "-m --model", "ID", "The model. `local` is the local model. Repeat it to compare."
    )
    system: str | None = _option(
        Group.MODEL,
        "-s --system",
        "TEXT",
        "A system instruction, for this turn and those that continue it. Repeat it to compare.",
    )
    think: str | None = _option(
        Group.MODEL, "--think", "LEVEL", "How long the model thinks. Repeat it to compare.", choices=THINKING
    )
    repeat: int | None = _option(
        Group.MODEL, "--repeat", "N", "Ask this many times, to compare the answers.", int, minimum=1
    )
    seed: int | None = _option(Group.MODEL, "--seed", "N", "Seed for sampling.", int)

    out: str | None = _option(Group.ANSWER, "-o --out", "NAME", "Put the answer in a variable.")
    schema: Any = _option(
        Group.ANSWER,
        "--schema",
        "TYPE",
        "Answer with a value of this Python type, such as `list[str]` or a Pydantic model.",
        object,
    )
    format: AnswerFormat | None = _option(
        Group.ANSWER,
        "-f --format",
        "FORMAT",
        "The answer's form; `code` offers a new cell and never runs it.",
        choices=get_args(AnswerFormat),
    )
    fix: bool = _switch(Group.ANSWER, "--fix", "Explain the last error, and offer a corrected cell.")
    max_tokens: int | None = _option(
        Group.ANSWER, "--max-tokens", "N", "Limit the answer's length.", int, minimum=1
    )
    quiet: bool = _switch(Group.ANSWER, "-q --quiet", "Show no output.")

    chain: str | None = _option(
        Group.CONVERSATION, "-c --chain", "NAME", "Ask in the conversation of that name, for this turn only."
    )
    new: bool = _switch(Group.CONVERSATION, "--new", "Start the conversation afresh here.")
    alone: bool = _switch(
        Group.CONVERSATION, "--alone", "Ask with no history. Later prompts do not see this turn."
    )
    after: Any = _option(
        Group.CONVERSATION, "--after", "NAME", "Continue from a job or an earlier turn.", object
    )

    map: Any = _option(
        Group.ROWS, "--map", "EXPR", "Ask the prompt once for each row of a table, or item of a list.", object
    )
    limit: int | None = _option(
        Group.ROWS, "--limit", "N", "With `--map`: only the first rows.", int, minimum=1
    )
    sample: int | None = _option(
        Group.ROWS,
        "--sample",
        "N",
        "With `--map`: only this many random rows, the same each time.",
        int,
        minimum=1,
    )
    gold: Sequence[str] = _option(
        Group.ROWS,
        "--gold",
        "[FIELD=]COLUMN",
        "With `--map`: score the answers against your own labels. Repeatable.",
        list,
    )
    pack: int | None = _option(
        Group.ROWS, "--pack", "N", "With `--map`: this many rows in each request.", int, minimum=1
    )
    concurrency: int | None = _option(
        Group.ROWS, "--concurrency", "N", "With `--map`: the most requests at once.", int, minimum=1
    )
    rpm: int | None = _option(
        Group.ROWS, "--rpm", "N", "With `--map`: the most requests in a minute.", int, minimum=1
    )

    tools: Sequence[Any] = _option(
        Group.TOOLS,
        "-t --tool",
        "NAME",
        "A Python function, or a built-in tool such as `google_search`. Repeatable.",
        list,
    )
    skills: Sequence[str] = _option(Group.TOOLS, "--skill", "NAME", "Activate a skill. Repeatable.", list)
    agent: str | None = _option(
        Group.TOOLS, "--agent", "NAME", "Run that agent, as `%agent @NAME` does; `main` is `%agent`."
    )
    yes: bool = _switch(Group.TOOLS, "-y --yes", "Approve this cell's tool calls in advance.")

    background: bool = _switch(
        Group.JOBS, "-b --background", "Run as a job, so that you can run other cells meanwhile."
    )
    plan: bool = _switch(Group.JOBS, "--plan", "Deep Research: return the plan first, to revise or accept.")
    repo: str | None = _option(
        Group.JOBS, "--repo", "URL", "Mount a repository in a managed agent's sandbox."
    )
    network: str | None = _option(
        Group.JOBS, "--network", "none|DOMAIN,…", "Limit what the sandbox can reach."
    )

    fresh: bool = _switch(Group.REQUEST, "--fresh", "Ask again, even though an answer is stored.")
    dry_run: bool = _switch(Group.REQUEST, "--dry-run", "Show exactly what would be sent; send nothing.")
    raw: bool = _switch(Group.REQUEST, "--raw", "Send `@name` and `{name}` as they are typed.")
    no_store: bool = _switch(
        Group.REQUEST,
        "--no-store",
        "Tell the service not to store this prompt, or those after it in its conversation.",
    )
    tier: str | None = _option(
        Group.REQUEST,
        "--tier",
        "TIER",
        "Billing tier. `batch` runs `--map` as a job at Google.",
        choices=(*TIERS, "batch"),
    )
    set: Sequence[Any] = _option(
        Group.REQUEST,
        "--set",
        "PATH=VALUE",
        "Set a field of the request that no option names. Repeatable.",
        list,
    )

    objects: Sequence[Any] = ()
    """What follows the prompt in Python. It is no option, so it is not in the table."""
    expands_system: bool = False
    """Whether `system` was typed, and so may hold references. In Python it may be anyone's text."""
    varied: Mapping[str, Sequence[str]] = field(default_factory=dict)
    """The values of each option that has several. The option itself then holds the first."""
    is_variant: bool = False
    """Whether these are the options of one answer in a comparison."""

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
        if self.compares:
            self._check_comparison(given)
        if self.tier == "batch":
            _check_batch(given)
        if "schema" in given and self.format not in (None, "json"):
            raise InputError(
                f"--schema asks for JSON, so it cannot be combined with -f {self.format}. Remove one."
            )
        if self.model and self.model != "local" and did_you_mean(self.model.lower(), ["local"]):
            raise InputError(f"There is no model {self.model}. Did you mean local?\nNothing was sent.")
        if self.out is not None and not self.out.isidentifier():
            raise InputError(f"--out needs a variable's name, such as `answer`; not {self.out!r}.")

    def _check_comparison(self, given: Collection[str]) -> None:
        count = prod(map(len, self.varied.values())) * (self.repeat or 1)
        if count > MOST_VARIANTS:
            raise InputError(
                f"That would compare {count:,} variants and runs, and the limit is {MOST_VARIANTS}.\n"
                "Compare fewer; for many samples, --map over range(N) with {item} in the prompt."
            )
        if "map" in given:
            return
        if self.new:
            raise InputError(
                "A comparison leaves the chain where it is, so it cannot restart it.\nUse --alone in place of --new."
            )
        if self.fix or self.agent == "main":
            raise InputError(
                "%agent and --fix change the notebook, so they give one answer and cannot compare.\nCompare with %%gemini."
            )

    @property
    def compares(self) -> bool:
        return bool(self.varied) or (self.repeat or 1) > 1

    def variants(self, prompt: str) -> list["Variant"]:
        """Every combination, in every run. With nothing varied there is one, which has no labels."""
        if not self.compares:
            return [Variant({}, prompt, self)]
        names = [name for name in VARIABLE if name in self.varied]
        found = []
        for values in product(*(self.varied[name] for name in names)):
            labels: dict[str, Any] = dict(zip(names, values, strict=True))
            chosen = {name: value for name, value in labels.items() if name != "prompt"}
            options = replace(self, **chosen, varied={}, repeat=None, is_variant=True)
            for run in range(1, (self.repeat or 1) + 1):
                found.append(Variant(labels | {RUN: run}, labels.get("prompt", prompt), options))
        return found

    def has(self, name: str) -> bool:
        value = getattr(self, name)
        return not (value is None or value is False or (TABLE[name].kind is list and not value))

    @classmethod
    def of(cls, given: dict[str, Any], objects: Sequence[Any] = (), prompts: Sequence[str] = ()) -> "Options":
        """Options from keyword arguments, or from a parsed line. `prompts` are several to compare."""
        checked: dict[str, Any] = {}
        for keyword, value in given.items():
            name = {"tool": "tools", "skill": "skills"}.get(keyword, keyword)
            if name not in TABLE:
                raise InputError(f"There is no option {name!r}.{did_you_mean(name, TABLE)}")
            if value is None:
                continue
            if name == "gold" and isinstance(value, Mapping):
                value = [f"{answer}={column}" for answer, column in value.items()]
            if TABLE[name].kind is list and not isinstance(value, list | tuple):
                value = [value]
            add_option(checked, name, value)
        varied = {name: checked[name] for name in VARIABLE if isinstance(checked.get(name), list)}
        checked |= {name: values[0] for name, values in varied.items()}
        if len(set(prompts)) > 1:
            varied["prompt"] = list(dict.fromkeys(prompts))
        return cls(**checked, objects=objects, varied=varied)


class Variant(NamedTuple):
    """One combination of a comparison, in one of its runs."""

    labels: dict[str, Any]
    """Its value of each thing that varies, as it was written, and its run."""
    prompt: str
    options: Options


def _check_batch(given: Collection[str]) -> None:
    if "map" not in given:
        raise InputError(
            "--tier batch works only with --map.\nFor one prompt at half price, use --tier flex."
        )
    for name in ("tools", "skills", "agent", "after", "pack", "no_store", "set", "concurrency", "rpm"):
        if name in given:
            raise not_in_batch(TABLE[name].flags[-1])


def not_in_batch(what: str) -> InputError:
    return InputError(
        f"--tier batch does not support {what}. Nothing was sent.\nRemove it, or use --tier flex."
    )


def add_option(given: dict[str, Any], name: str, value: Any) -> None:
    """A repeatable option gains these values. Any other is refused if it has another value already."""
    if TABLE[name].kind is list:
        given[name] = [*given.get(name, ()), *value]
    elif name in VARIABLE:
        given[name] = _one_or_several(name, given.get(name, []), value)
    elif name in given and given[name] != value:
        values = f"{clip(str(given[name]), 30)} and {clip(str(value), 30)}"
        raise InputError(f"{TABLE[name].flags[-1]} is given twice, as {values}.\nRemove one.")
    else:
        given[name] = value


def is_comparison(given: Mapping[str, Any]) -> bool:
    """From options as they are written, before they are checked."""
    return given.get("repeat") not in (None, 1) or any(isinstance(given.get(name), list) for name in VARIABLE)


def _one_or_several(name: str, *given: Any) -> str | list[str]:
    values: list[str] = []
    for part in given:
        values += part if isinstance(part, list | tuple) else [part]
    if not values:
        raise InputError(f"{name} is an empty list.\nGive one value, or several to compare.")
    for value in values:
        TABLE[name].check(value)
    if len(set(values)) == 1:
        return values[0]
    return list(dict.fromkeys(values))


TABLE: dict[str, Option] = {item.name: item.metadata["option"] for item in fields(Options) if item.metadata}

_CONFLICTS: Sequence[tuple[str, str, str]] = (
    ("new", "after", "each says where the turn starts"),
    ("alone", "after", "each says where the turn starts"),
    ("alone", "new", "--alone leaves the chain where it is, and --new restarts it"),
    ("map", "fix", "--fix is about one error"),
    ("map", "raw", "--raw would leave the columns unfilled"),
    ("limit", "sample", "each chooses the rows"),
    ("no_store", "background", "the service must store a job"),
)
_NEEDS = [(name, "map") for name in ("limit", "sample", "gold", "pack", "concurrency", "rpm")]
