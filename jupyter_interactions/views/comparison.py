"""A comparison's answers, side by side."""

from ..steps import Json
from ..turn.state import TurnState
from . import markup, record
from .answer import Answer

MOST_COLUMNS = 3
_CELL = "text-align:left;vertical-align:top;white-space:normal;padding:0.5em 0.8em;border:1px solid rgba(128,128,128,0.3)"


def body_of(state: TurnState, answer: Answer) -> list[Json]:
    """The outputs between an ended turn's steps and its footer."""
    if not state.variants:
        return answer.bundles()
    columns = [_column(own) for own in state.variants]
    width = 2 if len(columns) == 4 else MOST_COLUMNS
    # The blank lines let Markdown be read inside the cells.
    cells = [f'<td style="{_CELL}">\n\n{column["text/markdown"]}\n\n</td>' for column in columns]
    rows = "".join(
        f"<tr>{''.join(cells[start : start + width])}</tr>" for start in range(0, len(cells), width)
    )
    table = f'<table style="width:100%;table-layout:fixed;font-size:inherit;margin:0.4em 0">{rows}</table>'
    return [{"text/markdown": table, "text/plain": "\n\n".join(column["text/plain"] for column in columns)}]


def _column(state: TurnState) -> Json:
    heading = {
        "text/markdown": markup.div("font-weight:bold", markup.escape(state.heading)),
        "text/plain": markup.plain(f"── {state.heading}"),
    }
    answer = Answer(state)
    return record.join(
        heading, record.head(state), *answer.bundles(), record.foot(state, answer, with_error=True)
    )
