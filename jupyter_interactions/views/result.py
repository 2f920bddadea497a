"""What `ask()` returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from pathlib import Path
from typing import Any

from ..journal.exchange import Exchange
from ..options import AnswerFormat
from ..steps import MEDIA, Media, Step, StepDict, Usage, answer_text, clip, model_output, output_blocks
from ..turn.citations import Citation, CitedAnswer, Sources
from ..turn.state import Status, TurnState
from .wire import Wire


@dataclass(frozen=True, repr=False, eq=False)
class Turn:
    """A finished turn: its answer, its steps and what it cost."""

    text: str
    value: Any
    """What `-o` binds: the text, or the schema's type."""
    steps: list[Step]
    usage: Usage
    id: str
    """The turn's id in the journal, which `--after` takes. Empty for a dry run."""
    interaction_id: str | None
    """The server's id, if it stores the turn."""
    status: Status
    """`completed`, or `incomplete` if the answer was cut short."""
    model: str
    source: str
    """Empty for Google; else `scripted`, `local NAME` or `via HOST`."""
    cost: float | None
    """Estimated dollars spent on this run; None if unknown."""
    replayed: bool
    first_cost: float | None
    """What the answer cost when it was first given, also if this run replayed it."""
    seconds: float
    """How long its requests then took, added up."""
    variants: list["Turn"]
    """The answers of a comparison, whose values make this turn's `value`."""
    media: list[Media]
    _answer: list[StepDict]
    """The steps of its last request, which hold the answer."""
    _format: AnswerFormat
    _exchanges: list[Exchange]

    @classmethod
    def of(cls, state: TurnState, id: str | None, variant_ids: Sequence[str] = ()) -> "Turn":
        paid, replayed = state.totals()
        steps = state.steps
        interaction_id = None
        if state.exchanges:
            interaction_id = state.exchanges[-1].interaction_id
        answer = state.answer
        if state.variants:
            answer = [
                step for own in state.variants for step in (model_output(f"### {own.heading}"), *own.answer)
            ]
        return cls(
            text=answer_text(answer),
            value=state.value,
            steps=[Step(step) for step in steps],
            usage=paid.usage + replayed.usage,
            id=id or "",
            interaction_id=interaction_id,
            status=state.status,
            model=state.model,
            source=state.source,
            cost=paid.cost,
            replayed=bool(replayed.requests) and not paid.requests,
            first_cost=(paid + replayed).cost,
            seconds=round(paid.seconds + replayed.seconds, 3),
            variants=[cls.of(own, own_id) for own, own_id in zip_longest(state.variants, variant_ids)],
            media=[Media.from_block(block) for block in output_blocks(steps) if block.get("type") in MEDIA],
            _answer=answer,
            _format=state.format,
            _exchanges=state.all_exchanges(),
        )

    @property
    def images(self) -> list[Media]:
        return [item for item in self.media if item.kind == "image"]

    @property
    def citations(self) -> list[Citation]:
        """The answer's sources, numbered as they are under it."""
        return list(Sources.of(self._answer).found.values())

    @property
    def wire(self) -> Wire:
        """Its requests and replies as they were sent and received, with the key masked and long data cut."""
        return Wire.of(self._exchanges)

    def save(self, path: str | Path) -> Path:
        """Write the answer as Markdown, with its sources as footnotes and its images in files beside it."""
        from .documents import save_answer  # late: only saving needs it

        return save_answer(path, self._answer, self._format)

    def _attached_(self) -> Any:
        return CitedAnswer.or_value(self.value, self._answer)

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<Turn {self.id}: {clip(self.text, 40)!r}>"
