"""Agreement and corrected shares, with 95% intervals, from counts alone."""

from collections import Counter
from collections.abc import Mapping
from math import sqrt
from statistics import NormalDist
from typing import NamedTuple

Z = NormalDist().inv_cdf(0.975)
Confusion = Mapping[tuple[str, str], int]
"""The number of rows with each label and answer."""


class Estimate(NamedTuple):
    """A figure with its 95% interval."""

    value: float
    low: float
    high: float


def proportion(count: float, total: int) -> Estimate:
    """With Wilson's interval, which also holds near 0 and 1."""
    share, spread = count / total, Z**2 / total
    centre = (share + spread / 2) / (1 + spread)
    half = sqrt(spread * share * (1 - share) + spread**2 / 4) / (1 + spread)
    return Estimate(share, max(0.0, min(share, centre - half)), min(1.0, max(share, centre + half)))


def accuracy(confusion: Confusion) -> Estimate | None:
    if not confusion:
        return None
    agreed = sum(count for (label, answer), count in confusion.items() if label == answer)
    return proportion(agreed, sum(confusion.values()))


def kappa(confusion: Confusion) -> Estimate | None:
    """Cohen's, with the variance of Fleiss, Cohen and Everitt (1969). None where there is only one class."""
    observed = accuracy(confusion)
    labels, answers = Counter[str](), Counter[str]()
    for (label, answer), count in confusion.items():
        labels[label] += count
        answers[answer] += count
    if observed is None or len(labels | answers) == 1:
        return None
    total = labels.total()
    chance = sum(labels[name] * answers[name] for name in labels) / total**2
    value, low, high = ((figure - chance) / (1 - chance) for figure in observed)
    squares = sum(
        count / total * ((label == answer) - (answers[label] + labels[answer]) / total * (1 - value)) ** 2
        for (label, answer), count in confusion.items()
    )
    variance = (squares - (value - chance * (1 - value)) ** 2) / (total * (1 - chance) ** 2)
    if variance > 1e-12:  # else, as with perfect agreement, the accuracy's interval stands
        low, high = value - Z * sqrt(variance), value + Z * sqrt(variance)
    return Estimate(value, max(-1.0, low), min(1.0, high))


class ClassCounts(NamedTuple):
    """The rows of one class."""

    labelled: int
    """All rows that have a label."""
    by_label: int
    by_answer: int
    """Among the labelled rows, as is `by_both`."""
    by_both: int
    unlabelled: int
    unlabelled_by_answer: int


def corrected_share(counts: ClassCounts) -> Estimate:
    """Prediction-powered inference with power tuning: Angelopoulos, Duchi and Zrnic (2023), "PPI++"."""
    few, many = counts.labelled, counts.unlabelled
    if not many or counts.by_label in (0, few):  # the answers can then add nothing
        return proportion(counts.by_label, few)
    label, answer, rest = counts.by_label / few, counts.by_answer / few, counts.unlabelled_by_answer / many
    covariance = counts.by_both / few - label * answer
    overall = (counts.by_answer + counts.unlabelled_by_answer) / (few + many)
    spread = overall * (1 - overall) * (few + many) / (few + many - 1)
    weight = 0.0
    if spread:
        weight = min(1.0, max(0.0, covariance / ((1 + few / many) * spread)))
    value = label + weight * (rest - answer)
    of_errors = label * (1 - label) - 2 * weight * covariance + weight**2 * answer * (1 - answer)
    half = Z * sqrt(max(0.0, of_errors) / few + weight**2 * rest * (1 - rest) / many)
    return Estimate(*(min(1.0, max(0.0, figure)) for figure in (value, value - half, value + half)))
