"""How a run over rows stands, and how it ended."""

from ..steps import Json, plural
from ..turn.costs import Spend, dollars
from ..turn.progress import Progress
from ..turn.state import TurnState
from . import markup
from .messages import OutputMetadata

RED = "#d9534f"


def progress_line(state: TurnState, progress: Progress) -> str:
    parts = [f"{progress.done:,} of {plural(progress.total, 'row')}"]
    if progress.failed:
        parts.append(f"{progress.failed:,} failed")
    if rate := progress.rate:
        parts.append(_rate_label(rate))
        parts.append(f"{markup.duration((progress.total - progress.done) / rate)} left")
    paid, _ = state.totals()
    if paid.requests:
        parts.append(paid.label())
    return markup.join_nonempty(" · ", parts)


def _rate_label(rows_a_second: float) -> str:
    if rows_a_second >= 1:
        return f"{rows_a_second:,.1f} a second"
    return f"{rows_a_second * 60:.1f} a minute"


def progress_html(state: TurnState, progress: Progress) -> str:
    bar = f'<progress aria-label="Rows done" value="{progress.done}" max="{progress.total}" style="width:100%"></progress>'
    style = ""
    if progress.failed:
        style = f"color:{RED};font-weight:bold"
    line = markup.div(style, markup.escape(progress_line(state, progress)))
    latest = "".join(_result_html(label, result, failed) for label, result, failed in list(progress.latest))
    return bar + line + markup.div(markup.RULE, latest)


def _result_html(label: str, result: str, failed: bool) -> str:
    style = markup.ONE_LINE
    if failed:
        style += f";color:{RED}"
    return markup.div(style, f"{markup.escape(label)} → <strong>{markup.escape(result)}</strong>")


def rows_metadata(state: TurnState) -> OutputMetadata:
    progress = state.progress
    if progress is None:
        return {}
    count, spend = (
        progress.total - progress.skipped,
        sum((tally.spend for tally in progress.tallies), Spend()),
    )
    answered = progress.done - progress.failed - progress.skipped
    cost = "an unknown amount"
    if answered and spend.cost is not None:
        cost = f"about {dollars(spend.cost * count / answered)}"
    return {"rows": {"count": count, "retry": 0 if progress.is_fresh else count - answered, "cost": cost}}


def outcome_bundle(state: TurnState, progress: Progress) -> Json:
    from .scores import score_bundle

    parts = [_failures_bundle(progress)] if progress.failed else []
    parts += [
        _preview_bundle(progress),
        *(score_bundle(scored, progress.tallies) for scored in progress.scored),
    ]
    return {
        "text/markdown": "".join(part["text/html"] for part in parts),
        "text/plain": "\n".join(part["text/plain"] for part in parts),
    }


def _failures_bundle(progress: Progress) -> Json:
    again = "Remove --fresh and run" if progress.is_fresh else "Run"
    headline = f"{progress.failed:,} of {plural(progress.total, 'row')} failed. {again} the cell again to retry only those."
    lines = [f"{count:,} × {error}" for error, count in progress.errors.most_common(3)]
    html = f"<div style=font-weight:bold>{markup.escape(headline)}</div>" + markup.line_divs(lines)
    if progress.preview:
        html += f"<div>To select them: <code>{markup.escape(progress.how_to_select_failed)}</code></div>"
        lines.append(f"To select them: {progress.how_to_select_failed}")
    return {
        "text/html": markup.div(markup.WARNING.replace("#e8a33d", RED), html),
        "text/plain": markup.plain("\n".join([headline, *lines])),
    }


def _preview_bundle(progress: Progress) -> Json:
    answered = (
        f"{progress.done - progress.failed - progress.skipped:,} of {plural(progress.total, 'row')} answered"
    )
    if not progress.preview:
        return markup.table_bundle([], [], f"{answered}, and kept for the next run.")
    header, *rows = progress.preview
    sentences = [f"{answered}."]
    if progress.skipped:
        sentences.append(f"{plural(progress.skipped, 'blank row')} skipped.")
    if len(rows) < progress.total:
        sentences.append(f"This is a preview of {len(rows)}{', failed rows first' * bool(progress.failed)}.")
    return markup.table_bundle(header, rows, " ".join(sentences))
