"""How a run over rows stands, and how it ended."""

from ..steps import Json, plural
from ..turn.state import Progress, TurnState
from . import markup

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


def outcome_bundle(state: TurnState, progress: Progress) -> Json:
    table = _preview_bundle(progress)
    if not progress.failed:
        return {"text/markdown": table["text/html"], "text/plain": table["text/plain"]}
    headline = f"{progress.failed:,} of {plural(progress.total, 'row')} failed. Run the cell again to retry only those."
    errors = [f"{count:,} × {error}" for error, count in progress.errors.most_common(3)]
    html = f"<div style=font-weight:bold>{markup.escape(headline)}</div>" + markup.line_divs(errors)
    warning = markup.div(markup.WARNING.replace("#e8a33d", RED), html)
    lines = [markup.plain(line) for line in (headline, *errors)]
    return {
        "text/markdown": warning + table["text/html"],
        "text/plain": "\n".join([*lines, table["text/plain"]]),
    }


def _preview_bundle(progress: Progress) -> Json:
    answered = f"{progress.done - progress.failed:,} of {plural(progress.total, 'row')} answered"
    if not progress.preview:
        return markup.table_bundle([], [], f"{answered}, and kept for the next run.")
    header, *rows = progress.preview
    return markup.table_bundle(header, rows, f"{answered}.")
