"""`score()`: any table of answers and labels, to tables of figures."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ..errors import InputError
from ..options import RUN, VARIABLE
from ..scoring.scores import Run, RunScore, Scores, check_labels, scores_of
from ..scoring.statistics import Estimate
from ..steps import Json
from ..turn.progress import Scored
from ..views.scores import score_bundle
from .fields import ERROR
from .gold import labels_in
from .table import Rows

_SHARES = ["label", "model", "estimate", "low", "high"]


@dataclass(frozen=True, repr=False, eq=False)
class Score:
    """How a table's answers agree with its labels. Each of its tables is of the input's library."""

    agreement: Any
    """A row for each variant and run: `n`, `accuracy` and `kappa` with their intervals, and the rows left out."""
    shares: Any
    """A row for each class: its share as the `model` gives it, and the `estimate` that the labels correct."""
    disagreements: Any
    """The input's rows whose answer differs from their label."""
    notes: list[str]
    _scores: Scores

    def _repr_mimebundle_(self, **_: Any) -> Json:
        return score_bundle(Scored(self._scores, []), [])

    def __repr__(self) -> str:
        return str(self._repr_mimebundle_()["text/plain"])


def score_table(table: Any, gold: str, answer: str, by: Sequence[str] | None) -> Score:
    if isinstance(table, str | dict) or not hasattr(table, "__len__"):
        raise InputError(
            f"score takes a table or a list of dicts, not a {type(table).__name__}.\nFor a job, pass job.result()."
        )
    rows = Rows(table, is_limited=False)
    labels, answers = labels_in(rows, gold), labels_in(rows, answer)
    check_labels(labels, gold, ())
    has_failed = [value is None for value in answers]
    if ERROR in rows.columns:
        has_failed = [
            is_missing and bool(error)
            for is_missing, error in zip(has_failed, rows.column(ERROR), strict=True)
        ]
    if by is None:
        by = [name for name in (*VARIABLE, RUN) if RUN in rows.columns and name in rows.columns]
    groups = _groups(rows, by)
    runs = [
        Run(
            dict(zip(by, values, strict=True)),
            *(_at(column, positions) for column in (labels, answers, has_failed)),
        )
        for values, positions in groups.items()
    ]
    are_aligned = len({run.variant.get(RUN) for run in runs}) == 1 or _are_aligned(
        rows, list(groups.values()), gold, by
    )
    scores = scores_of(runs, answer, gold, are_aligned=are_aligned)
    if not are_aligned:
        scores.notes.append(
            "The runs do not have the same rows in the same order, so they are not compared with each other."
        )
    agreement = [_agreement(run) for run in scores.runs]
    in_shares = ["model_name" if name == "model" else name for name in by]
    shares = [
        dict(
            zip(
                in_shares + _SHARES,
                [*run.variant.values(), share.label, share.by_model, *share.corrected],
                strict=True,
            )
        )
        for run in scores.runs
        for share in run.shares
    ]
    differing = [
        positions[row]
        for positions, run in zip(groups.values(), scores.runs, strict=True)
        for row in run.disagreements
    ]
    return Score(
        rows.table_of(agreement, list(agreement[0])),
        rows.table_of(shares, in_shares + _SHARES),
        rows.at(sorted(differing)).table([]),
        scores.notes,
        scores,
    )


def _groups(rows: Rows, by: Sequence[str]) -> dict[tuple[Any, ...], Sequence[int]]:
    if not by:
        return {(): range(rows.count)}
    groups: dict[tuple[Any, ...], list[int]] = defaultdict(list)
    for position, values in enumerate(zip(*(labels_in(rows, name) for name in by), strict=True)):
        groups[values].append(position)
    return dict(groups)


def _at(column: list[Any], positions: Sequence[int]) -> list[Any]:
    if len(positions) == len(column):
        return column
    return list(map(column.__getitem__, positions))


def _are_aligned(rows: Rows, groups: list[Sequence[int]], gold: str, by: Sequence[str]) -> bool:
    """The columns before those that vary are the input's, and so must be the same in every run."""
    first_varied = min(rows.columns.index(name) for name in by if name in rows.columns)
    for name in {gold, *rows.columns[:first_varied]}:
        column = rows.column(name)
        if not isinstance(next((value for value in column if value is not None), ""), str | int | float):
            continue
        first = _at(column, groups[0])
        if any(_at(column, positions) != first for positions in groups[1:]):
            return False
    return True


def _agreement(run: RunScore) -> dict[str, Any]:
    def figures(name: str, estimate: Estimate | None) -> dict[str, Any]:
        return dict(zip((name, f"{name}_low", f"{name}_high"), estimate or (None, None, None), strict=True))

    record = run.variant | {"n": run.count} | figures("accuracy", run.accuracy) | figures("kappa", run.kappa)
    if RUN in run.variant:
        record["between_runs"] = run.between_runs
    return record | {"failed": run.failed, "unanswered": run.unanswered}
