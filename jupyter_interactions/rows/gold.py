"""`--gold`: the user's own labels, and the answers' scores against them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import InputError, did_you_mean
from ..scoring.scores import Run, check_labels, scores_of
from ..turn.progress import Scored
from .fields import Fields
from .runner import RowRunner
from .table import Rows

EXAMPLES = 10


@dataclass(frozen=True)
class Gold:
    """One column of labels, and the answer's field that it scores."""

    field: str
    column: str
    labels: list[Any]

    @classmethod
    def of(cls, written: Any, rows: Rows, fields: Fields) -> "Gold":
        """From `COLUMN` or `FIELD=COLUMN`. Labels that could never be scored are refused."""
        field, column = "", str(written)
        if "=" in column and column not in (*rows.columns, *rows.index_names):
            field, _, column = column.partition("=")
        labels = labels_in(rows, column)
        field = field or _only_field(column, fields)
        if field not in fields.kinds:
            raise InputError(
                f"--gold names the field {field}, which the answer does not have.{did_you_mean(field, fields.kinds)}\n"
                f"It has: {', '.join(fields.kinds)}."
            )
        if fields.kinds[field] is None and not fields.choices[field]:
            raise InputError(
                f"The field {field} is not a single label, so it cannot be scored.\nGive it a type such as Literal or bool."
            )
        check_labels(labels, column, fields.choices[field])
        return cls(field, column, labels)

    def score(self, runners: Sequence[RowRunner]) -> Scored:
        runs = [
            Run(
                runner.results.tally.variant,
                self.labels,
                runner.results.column(self.field),
                [bool(error) for error in runner.results.errors()],
            )
            for runner in runners
        ]
        scores = scores_of(runs, self.field, self.column, runners[0].results.fields.choices[self.field])
        examples = [
            [
                [runner.requests.template.label(row, 300), run.labels[row], run.answers[row]]
                for row in score.disagreements[:EXAMPLES]
            ]
            for runner, run, score in zip(runners, runs, scores.runs, strict=True)
        ]
        return Scored(scores, examples)


def labels_in(rows: Rows, column: str) -> list[Any]:
    known = [*rows.columns, *rows.index_names]
    if column not in known:
        raise InputError(
            f"The table has no column {column}.{did_you_mean(str(column), known)}\nIt has: {', '.join(known[:30]) or 'none'}."
        )
    return rows.column(column)


def _only_field(column: str, fields: Fields) -> str:
    """The field of the same name; else the only one, or the only one with fixed choices."""
    with_choices = [name for name, choices in fields.choices.items() if choices]
    for candidates in (fields.kinds.keys() & {column}, fields.kinds, with_choices):
        if len(candidates) == 1:
            return next(iter(candidates))
    raise InputError(
        f"The answer has several fields that {column} could label: {', '.join(with_choices or fields.kinds)}.\n"
        f"Name one: --gold FIELD={column}"
    )
