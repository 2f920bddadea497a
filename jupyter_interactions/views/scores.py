"""Scores as tables: agreement, corrected shares, and for each run its confusion matrix and disagreements."""

from collections.abc import Sequence
from typing import Any

from ..options import RUN
from ..scoring.scores import RunScore, Scores
from ..scoring.statistics import Estimate
from ..steps import Json, plural
from ..turn.costs import dollars
from ..turn.progress import Scored, Tally
from . import markup
from .variants import variant_name

MOST_CLASSES = 12
SHARES_NEED = (
    "The correction is prediction-powered inference. It holds only if the labelled rows are a random sample of all "
    "rows, and not the rows that the prompt was tuned on."
)


def score_bundle(scored: Scored, tallies: Sequence[Tally]) -> Json:
    """`tallies` has one for each run, or none if the costs are not known."""
    scores = scored.scores
    parts = [
        _heading(f"Agreement of {scores.answer} with {scores.gold}, with 95% intervals"),
        _agreement(scores, tallies),
    ]
    if scores.notes:
        parts.append(markup.lines_bundle(markup.WARNING, scores.notes))
    if any(run.unlabelled for run in scores.runs):
        parts += [_heading("Share of each class"), _shares(scores)]
    for number, run in enumerate(scores.runs):
        parts.append(_details(scores, run, scored.examples[number] if scored.examples else []))
    return _joined(parts)


def _joined(parts: Sequence[Json]) -> Json:
    return {
        "text/html": "".join(part["text/html"] for part in parts),
        "text/plain": "\n".join(part["text/plain"] for part in parts),
    }


def _heading(text: str) -> Json:
    return {
        "text/html": markup.div("font-weight:bold;margin-top:1em", markup.escape(text)),
        "text/plain": markup.plain(f"\n{text}"),
    }


def _varied(scores: Scores) -> list[str]:
    """The columns that tell the runs apart."""
    has_runs = len({run.variant.get(RUN) for run in scores.runs}) > 1
    return [name for name in scores.runs[0].variant if name != RUN or has_runs]


def _figure(estimate: Estimate | None, form: str) -> str:
    if estimate is None:
        return "undefined"
    return f"{estimate.value:{form}} ({estimate.low:{form}} to {estimate.high:{form}})"


def _percent(share: float | None) -> str:
    return "" if share is None else f"{share:.1%}"


def _agreement(scores: Scores, tallies: Sequence[Tally]) -> Json:
    runs = scores.runs
    columns: dict[str, list[Any]] = {name: [run.variant[name] for run in runs] for name in _varied(scores)}
    columns["Rows scored"] = [f"{run.count:,}" for run in runs]
    columns["Accuracy"] = [_figure(run.accuracy, ".1%") for run in runs]
    columns["Cohen's κ"] = [_figure(run.kappa, ".3f") for run in runs]
    if any(run.between_runs is not None for run in runs):
        columns["Runs agree"] = [_percent(run.between_runs) for run in runs]
    columns["Failed"] = [f"{run.failed:,}" for run in runs]
    if tallies:
        costs = [tally.cost_of_1000 for tally in tallies]
        columns["Cost of 1,000 rows"] = ["unknown" if cost is None else dollars(cost) for cost in costs]
    note = ""
    if unanswered := sum(run.unanswered for run in runs):
        note = f"Not scored, for lack of an answer: {plural(unanswered, 'labelled row')}."
    return markup.table_bundle(list(columns), list(zip(*columns.values(), strict=True)), note)


def _shares(scores: Scores) -> Json:
    varied, rows = _varied(scores), []
    for run in scores.runs:
        commonest = sorted(run.shares, key=lambda share: -share.corrected.value)[:MOST_CLASSES]
        for share in filter(commonest.__contains__, run.shares):
            figures = [_percent(share.by_model), _figure(share.corrected, ".1%")]
            rows.append([*(run.variant[name] for name in varied), str(share.label), *figures])
    header = [*varied, "Class", "By the model", "Corrected by your labels"]
    return markup.table_bundle(header, rows, _classes_left_out(scores), SHARES_NEED)


def _classes_left_out(scores: Scores) -> str:
    if len(scores.classes) <= MOST_CLASSES:
        return ""
    return f"Only the commonest {MOST_CLASSES} of {len(scores.classes):,} classes are shown."


def _details(scores: Scores, run: RunScore, examples: list[list[Any]]) -> Json:
    sizes = dict.fromkeys(scores.classes, 0)
    for pair, count in run.confusion.items():
        for key in pair:
            sizes[key] += count
    commonest = set(sorted(sizes, key=sizes.__getitem__, reverse=True)[:MOST_CLASSES])
    keys = [key for key in sizes if key in commonest]
    names = [str(scores.classes[key]) for key in keys]
    matrix = [
        [name, *(run.confusion[label, answer] for answer in keys)]
        for name, label in zip(names, keys, strict=True)
    ]
    parts = [
        markup.table_bundle(
            [f"{scores.gold} ↓  {scores.answer} →", *names], matrix, _classes_left_out(scores)
        )
    ]
    if examples:
        more = "score(…).disagreements has them all." * (len(run.disagreements) > len(examples))
        parts.append(markup.table_bundle(["Row", scores.gold, scores.answer], examples, more))
    name = variant_name({name: run.variant[name] for name in _varied(scores)})
    title = markup.join_nonempty(
        ": ", [name, f"Confusion matrix, and {plural(len(run.disagreements), 'disagreement')}"]
    )
    body = _joined(parts)
    if len(scores.runs) == 1:
        return _joined([_heading(title), body])
    return {
        "text/html": markup.folded(markup.escape(title), body["text/html"]),
        "text/plain": f"{_heading(title)['text/plain']}\n{body['text/plain']}",
    }
