"""The scores of one answer column, for each variant and run."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import combinations
from typing import Any, NamedTuple

from ..errors import InputError
from ..options import RUN
from .classes import Classes, distinct, listed
from .statistics import ClassCounts, Estimate, accuracy, corrected_share, kappa


class Run(NamedTuple):
    """One variant's answers in one run. The sequences have an item for each row, which is None if it is missing."""

    variant: dict[str, Any]
    labels: Sequence[Any]
    answers: Sequence[Any]
    has_failed: Sequence[bool]


class Share(NamedTuple):
    """How common one class is."""

    label: Any
    by_model: float | None
    corrected: Estimate


@dataclass
class RunScore:
    """How one run agrees with the labels."""

    variant: dict[str, Any]
    confusion: Counter[tuple[str, str]]
    failed: int
    unanswered: int
    """The labelled rows with no answer, which accuracy and kappa leave out."""
    unlabelled: int
    shares: list[Share]
    disagreements: list[int]
    """Their positions in the run."""
    between_runs: float | None = None
    """The share of rows on which two runs of its variant agree, over all pairs of runs."""

    @property
    def count(self) -> int:
        return self.confusion.total()

    @property
    def accuracy(self) -> Estimate | None:
        return accuracy(self.confusion)

    @property
    def kappa(self) -> Estimate | None:
        return kappa(self.confusion)


@dataclass
class Scores:
    """One answer column against one column of labels."""

    answer: str
    gold: str
    classes: dict[str, Any]
    """How each is written, by its key in the confusion counts."""
    runs: list[RunScore]
    notes: list[str] = field(default_factory=list)


def check_labels(labels: Sequence[Any], gold: str, choices: Sequence[Any]) -> None:
    """Before any answer is paid for."""
    classes, given = Classes(choices, are_all=bool(choices)), distinct(labels, gold)
    classes.add_labels(given, gold)
    if not any(map(classes.key, given)):
        raise InputError(
            f"The column {gold} has no label in these rows.\nLabel some of them, or choose other rows."
        )


def scores_of(
    runs: list[Run], answer: str, gold: str, choices: Sequence[Any] = (), *, are_aligned: bool = True
) -> Scores:
    """`choices` are the classes, if they are known. `are_aligned` says that all runs have their rows in one order."""
    answers = distinct((value for run in runs for value in distinct(run.answers, answer)), answer)
    labels = distinct((value for run in runs for value in distinct(run.labels, gold)), gold)
    if not choices and {type(value) for value in answers} - {type(None)} == {bool}:
        choices = (True, False)
    classes = Classes(choices or answers, are_all=bool(choices))
    notes = []
    if unknown := classes.add_labels(labels, gold):
        notes.append(
            f"No answer matches these labels in {gold}, so they count as disagreements: {listed(unknown)}."
        )
    keys = {value: classes.key(value) for value in (*answers, *labels)}
    scored = []
    by_variant: dict[str, list[tuple[RunScore, list[str]]]] = defaultdict(list)
    for run in runs:
        answer_keys = list(map(keys.__getitem__, run.answers))
        scored.append(_score(run, list(map(keys.__getitem__, run.labels)), answer_keys, classes))
        by_variant[repr(run.variant | {RUN: None})].append((scored[-1], answer_keys))
    for repeated in by_variant.values():
        between = _between_runs([answer_keys for _, answer_keys in repeated]) if are_aligned else None
        for score, _ in repeated:
            score.between_runs = between
    return Scores(answer, gold, classes.shown, scored, notes)


def _score(run: Run, labels: list[str], answers: list[str], classes: Classes) -> RunScore:
    """A failed row counts for the shares, as one that the model gave no class. A row with nothing in it does not."""
    pairs, failed = Counter[tuple[str, str]](), 0
    for (label, answer, has_failed), count in Counter(
        zip(labels, answers, run.has_failed, strict=True)
    ).items():
        failed += count * has_failed
        if label or answer or has_failed:
            pairs[label, answer] += count
    confusion = Counter({pair: count for pair, count in pairs.items() if all(pair)})
    unlabelled = sum(count for (label, _), count in pairs.items() if not label)
    differing = [
        row
        for row, (label, answer) in enumerate(zip(labels, answers, strict=True))
        if label != answer and label and answer
    ]
    unanswered = pairs.total() - unlabelled - confusion.total()
    return RunScore(
        run.variant, confusion, failed, unanswered, unlabelled, _shares(pairs, classes), differing
    )


def _shares(pairs: Counter[tuple[str, str]], classes: Classes) -> list[Share]:
    by_label, by_answer = Counter[str](), Counter[str]()
    for (label, answer), count in pairs.items():
        by_label[label] += count
        by_answer[answer] += count
    labelled, answered = pairs.total() - by_label[""], pairs.total() - by_answer[""]
    if not labelled:
        return []
    shares = []
    for key, shown in classes.shown.items():
        counts = ClassCounts(
            labelled,
            by_label[key],
            by_answer[key] - pairs["", key],
            pairs[key, key],
            by_label[""],
            pairs["", key],
        )
        shares.append(Share(shown, by_answer[key] / answered if answered else None, corrected_share(counts)))
    return shares


def _between_runs(runs: list[list[str]]) -> float | None:
    if len(runs) < 2:
        return None
    agreed = compared = 0
    for answers, count in Counter(zip(*runs, strict=True)).items():
        for first, second in combinations(filter(None, answers), 2):
            compared += count
            agreed += count * (first == second)
    return agreed / compared if compared else None
