"""The static record: steps folded, the answer, its sources and one footer line."""

from collections import Counter

from ..journal.carried import MOST_UNSHOWN
from ..steps import Json, output_blocks, plural, size_label
from ..turn.costs import Spend
from ..turn.state import TurnState
from . import markup, media
from .answer import Answer
from .messages import OutputMetadata
from .progress import rows_metadata
from .suggestions import suggestions
from .timeline import Row, rows_of, static_rows
from .variants import model_name

_ENDINGS = {
    "incomplete": "Cut short: the answer reached a limit, so it is not complete.",
    "interrupted": "Interrupted: this is a partial answer, and not part of the conversation.",
    "failed": "Failed: whatever is shown is partial, and not part of the conversation.",
    "cancelled": "Cancelled: whatever is shown is partial.",
    "detached": "No longer followed here. Run the cell again to reattach to the job.",
}

TOO_LARGE = (
    f"These answers are over {size_label(MOST_UNSHOWN)}, so the notebook's file does not hold them. "
    "To share them, put `%chain record FILE` above, and run this again, free."
)


def metadata(state: TurnState) -> OutputMetadata:
    """For the last output of a record."""
    about = rows_metadata(state)
    if answers := state.carried and state.carried.to_json():
        about["answers"] = answers
    return about


def who(state: TurnState) -> str:
    return ", ".join(dict.fromkeys(model_name(*answerer) for answerer in state.answered_by()))


def tokens(spend: Spend) -> str:
    usage = spend.usage
    text = f"{usage.input:,} in"
    if usage.cached:
        text += f" ({usage.cached:,} cached)"
    if usage.thought:
        text += f", {usage.thought:,} thought"
    text += f", {usage.output:,} out"
    if spend.estimated:
        return f"about {text}"
    return text


def footer(state: TurnState) -> str:
    paid, replayed = state.totals()
    both = paid + replayed
    parts = [who(state)]
    if both.requests:
        parts.append(tokens(both))
    if paid.requests:
        parts.append(_cost(state, paid))
    if replayed.requests:
        parts.append(_replay_note(state, replayed.requests, both.requests))
    parts.append(_not_repeated_note(state))
    if paid.requests or not replayed.requests:
        parts.append(markup.duration(state.seconds))
    if state.private:
        parts.append("not stored by the service")
    parts.append(state.label)
    return markup.join_nonempty(" · ", parts)


def _variant_footer(state: TurnState) -> str:
    """What it first cost and took, so that a replay compares as the first run did."""
    paid, replayed = state.totals()
    both = paid + replayed
    if not both.requests:
        return who(state)
    return " · ".join([who(state), tokens(both), _cost(state, both), markup.duration(both.seconds)])


def _cost(state: TurnState, paid: Spend) -> str:
    if paid.dollars and all(source == "scripted" for _, source in state.answered_by()):
        return f"{paid.label()} simulated"
    return paid.label()


def _replay_note(state: TurnState, replayed: int, requests: int) -> str:
    then = markup.moment(max(member.replayed_from for member in state.family()))
    if state.has_notebooks_answer:
        then = f"the notebook ({then})"
    if replayed == requests:
        return f"replayed from {then}, free"
    return f"{replayed:,} of {requests:,} requests replayed from {then}"


def _not_repeated_note(state: TurnState) -> str:
    times: list[float] = []
    for member in state.family():
        times.extend(member.not_repeated.values())
    if not times:
        return ""
    return f"{plural(len(times), 'action')} done on {markup.moment(max(times))}, not repeated"


def head(state: TurnState) -> Json:
    """What was attached, and the steps. Empty if there is neither."""
    html = ""
    text = []
    if state.attachments:
        attached = "Attached " + " · ".join(f"{name} ({size})" for name, size in state.attachments)
        html += markup.line_divs([attached])
        text.append(attached)
    if rows := rows_of(state):
        summary = _steps_summary(rows)
        html += markup.folded(markup.escape(summary), markup.div(markup.RULE, static_rows(rows)))
        text.append(summary)
    if state.printed:
        html += markup.folded("Printed by its tools", markup.pre("".join(state.printed), 20_000))
    for member in [] if state.variants else state.family():
        for heading, code in member.shown_code:
            html += f"<div>{markup.escape(heading)}</div>{markup.pre(code, len(code))}"
            text += [heading, code.rstrip()]
    html = markup.div(markup.QUIET + ";margin-bottom:0.5em", html)
    if state.stale:
        changed = ", ".join(dict.fromkeys(state.stale))
        text.append(
            f"Stale: {changed} changed after this answer. Its cells still run; Regenerate or --fresh asks again."
        )
        html += markup.div(markup.WARNING, markup.escape(text[-1]))
    return _bundle(html, text)


def _steps_summary(rows: list[Row]) -> str:
    names = []
    for name, count in Counter(row.name for row in rows).most_common(5):
        if count > 1:
            names.append(f"{name} ×{count}")
        else:
            names.append(name)
    summary = f"{plural(len(rows), 'step')}: {', '.join(names)}"
    failed = [row for row in rows if row.state == "error"]
    if failed:
        summary += f" · {len(failed)} failed"
    return summary


def foot(state: TurnState, answer: Answer, *, with_error: bool = False) -> Json:
    """The answer's sources, any warnings, and the footer."""
    sources = answer.sources.found.values()
    source_links = [f"[{source.number}] {markup.link(source.title, source.url)}" for source in sources]
    search_links = [markup.link(label, url) for label, url in suggestions(state.steps).items()]
    links = _links_div("Sources", source_links) + _links_div("Google Search", search_links)
    warnings = _warnings(state, with_error)
    line = _variant_footer(state) if state.heading else footer(state)
    html = (
        markup.div(markup.QUIET, links)
        + markup.div(markup.WARNING, markup.line_divs(warnings))
        + markup.div(markup.QUIET + ";margin-top:0.3em", markup.escape(line))
    )
    return _bundle(html, [*answer.sources.lines(), *warnings, line])


def _links_div(heading: str, links: list[str]) -> str:
    if not links:
        return ""
    return f"<div>{heading}: {' · '.join(links)}</div>"


def _warnings(state: TurnState, with_error: bool) -> list[str]:
    warnings = []
    if state.status in _ENDINGS and state.progress:
        warnings.append(f"Stopped ({state.status}). Run the cell again: only the missing rows are asked.")
    elif state.status in _ENDINGS and state.variants:
        warnings.append(f"Stopped ({state.status}). Run the cell again: only the missing answers are asked.")
    elif state.status in _ENDINGS:
        warnings.append(_ENDINGS[state.status])
    if state.status == "completed" and state.exchanges and not any(output_blocks(state.answer)):
        warnings.append("The model's answer is empty.")
    if with_error:
        warnings += state.error.splitlines()
    if state.carried and state.carried.is_too_large and not state.carried.is_recorded:
        warnings.append(TOO_LARGE)
    notices = []
    for member in [state] if state.variants else state.family():
        notices += member.notices
    return warnings + list(dict.fromkeys(notices))  # each notice once


def _bundle(html: str, text: list[str]) -> Json:
    if not html:
        return {}
    return {"text/markdown": html, "text/plain": markup.plain("\n".join(text))}


def join(*bundles: Json) -> Json:
    """Several parts as one output."""
    parts = [bundle for bundle in bundles if bundle]
    return {
        "text/markdown": "\n\n".join(_as_markdown(bundle) for bundle in parts),
        "text/plain": "\n\n".join(bundle["text/plain"].strip("\n") for bundle in parts),
    }


def _as_markdown(bundle: Json) -> str:
    for mime_type, data in bundle.items():
        if mime_type.startswith("image/"):
            return media.to_html({"type": "image", "mime_type": mime_type, "data": data})
    return str(bundle.get("text/markdown") or bundle.get("text/html", ""))


def lines(part: Json) -> int:
    if not part:
        return 0
    text: str = part["text/plain"]
    return text.count("\n") + 1


def worth_showing(state: TurnState) -> bool:
    """A turn that failed before any step needs only its error."""
    begun = (state.progress and state.progress.done) or any(own.exchanges for own in state.variants)
    return state.status != "failed" or bool(begun or rows_of(state) or state.text or state.notices)
