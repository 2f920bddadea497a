"""How a run over rows stands, and how it ended."""

from ..steps import Json, plural
from ..turn.state import Progress, TurnState
from . import markup

RED = "#d9534f"


def progress_line(state: TurnState, progress: Progress) -> str:
    rate, paid = progress.rate, state.totals()[0]
    parts = [
        f"{progress.done:,} of {plural(progress.total, 'row')}",
        f"{progress.failed:,} failed" * bool(progress.failed),
    ]
    if rate:
        parts += [f"{rate:,.1f} a second" if rate >= 1 else f"{rate * 60:.1f} a minute"]
        parts += [f"{markup.duration((progress.total - progress.done) / rate)} left"]
    return " · ".join(filter(None, [*parts, paid.label() * bool(paid.requests)]))


def progress_html(state: TurnState, progress: Progress) -> str:
    bar = f'<progress aria-label="Rows done" value="{progress.done}" max="{progress.total}" style="width:100%"></progress>'
    colour = f"color:{RED};font-weight:bold" if progress.failed else ""
    latest = "".join(
        markup.div(
            markup.ONE_LINE + f";color:{RED}" * failed,
            f"{markup.escape(label)} → <strong>{markup.escape(result)}</strong>",
        )
        for label, result, failed in list(progress.latest)
    )
    return (
        bar
        + markup.div(colour, markup.escape(progress_line(state, progress)))
        + markup.div(markup.RULE, latest)
    )


def outcome_bundle(state: TurnState, progress: Progress) -> Json:
    lines = []
    if progress.failed:
        lines.append(
            f"{progress.failed:,} of {plural(progress.total, 'row')} failed. Run the cell again to retry only those."
        )
        lines += [f"{count:,} × {error}" for error, count in progress.errors.most_common(3)]
    header, *rows = progress.preview or [[]]
    kept = f"{progress.done - progress.failed:,} of {plural(progress.total, 'row')} answered"
    table = markup.table_bundle(
        header, rows, kept + ("." if progress.preview else ", and kept for the next run.")
    )
    bold = "".join(
        f"<div{' style=font-weight:bold' * (not n)}>{markup.escape(line)}</div>"
        for n, line in enumerate(lines)
    )
    warning = markup.div(markup.WARNING.replace("#e8a33d", RED), bold)
    return {
        "text/markdown": warning + table["text/html"],
        "text/plain": "\n".join([*map(markup.plain, lines), table["text/plain"]]),
    }
