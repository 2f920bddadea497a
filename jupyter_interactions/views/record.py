"""The static record: steps folded, the answer, its sources and one footer line."""

from collections import Counter

from ..steps import Json, output_blocks, plural
from ..turn.costs import Spend
from ..turn.state import TurnState
from . import markup, media
from .answer import Answer
from .citations import suggestions
from .timeline import rows_of, static_rows

_ENDINGS = {
    "incomplete": "Cut short: the answer reached a limit, so it is not complete.",
    "interrupted": "Interrupted: this is a partial answer, and not part of the conversation.",
    "failed": "Failed: whatever is shown is partial, and not part of the conversation.",
    "cancelled": "Cancelled: whatever is shown is partial.",
    "detached": "No longer followed here. Run the cell again to reattach to the job.",
}


def who(state: TurnState) -> str:
    source = state.source
    if source == "scripted":
        return "scripted answer, not Gemini"
    if source.startswith("local"):
        return f"local model {source.removeprefix('local ')}"
    return f"{state.model} {source}".strip()


def tokens(spend: Spend) -> str:
    usage = spend.usage
    counts = [f"{usage.input:,} in" + (f" ({usage.cached:,} cached)" if usage.cached else "")]
    counts += [f"{usage.thought:,} thought"] if usage.thought else []
    return ("about " if spend.estimated else "") + ", ".join([*counts, f"{usage.output:,} out"])


def footer(state: TurnState) -> str:
    paid, replayed = state.totals()
    both = Spend()
    both.merge(paid)
    both.merge(replayed)
    parts = [who(state), tokens(both) if both.requests else ""]
    if paid.requests:
        parts.append(paid.label() + (" simulated" if state.source == "scripted" and paid.dollars else ""))
    if replayed.requests:
        then = max(member.replayed_from for member in state.family())
        share = f"{replayed.requests:,} of {both.requests:,} requests " if paid.requests else ""
        parts.append(f"{share}replayed from {markup.moment(then)}" + ("" if share else ", free"))
    if times := [done for member in state.family() for done in member.not_repeated.values()]:
        parts.append(f"{plural(len(times), 'action')} done on {markup.moment(max(times))}, not repeated")
    if paid.requests or not replayed.requests:
        parts.append(markup.duration(state.seconds))
    return " · ".join(filter(None, [*parts, "not stored by the service" * state.private, state.label]))


def head(state: TurnState) -> Json:
    """What was attached, and the steps. Empty if there is neither."""
    html, text = "", []
    if state.attachments:
        text.append("Attached " + " · ".join(f"{name} ({size})" for name, size in state.attachments))
        html += f"<div>{markup.escape(text[0])}</div>"
    if rows := rows_of(state):
        names = Counter(row.name for row in rows)
        kinds = ", ".join(name + (f" ×{count}" if count > 1 else "") for name, count in names.most_common(5))
        errors = sum(row.state == "error" for row in rows)
        summary = f"{plural(len(rows), 'step')}: {kinds}" + (f" · {errors} failed" if errors else "")
        html += markup.folded(markup.escape(summary), markup.div(markup.RULE, static_rows(rows)))
        text.append(summary)
    if state.printed:
        html += markup.folded("Printed by its tools", markup.pre("".join(state.printed), 20_000))
    for code, ran in (item for member in state.family() for item in member.replayed_code):
        heading = "Ran in this kernel:" if ran else "Had already run in this kernel:"
        html += f"<div>{heading}</div>{markup.pre(code, len(code))}"
        text += [heading, code.rstrip()]
    return _bundle(markup.div(markup.QUIET + ";margin-bottom:0.5em", html), text)


def foot(state: TurnState, answer: Answer, *, with_error: bool = False) -> Json:
    quiet, text = "", []
    if sources := list(answer.sources.found.values()):
        quiet += (
            "<div>Sources: "
            + " · ".join(f"[{n}] {markup.link(*s)}" for n, s in enumerate(sources, 1))
            + "</div>"
        )
        text += [f"[{number}] {title} {url or ''}".rstrip() for number, (title, url) in enumerate(sources, 1)]
    if searches := suggestions(state.steps):
        quiet += (
            "<div>Google Search: " + " · ".join(markup.link(*item) for item in searches.items()) + "</div>"
        )
    warnings = [_ENDINGS[state.status]] if state.status in _ENDINGS else []
    if state.progress and warnings:
        warnings = [f"Stopped ({state.status}). Run the cell again: only the missing rows are asked."]
    if state.status == "completed" and state.exchanges and not any(output_blocks(state.answer)):
        warnings.append("The model's answer is empty.")
    warnings += state.error.splitlines() * with_error
    warnings += list({notice: 0 for member in state.family() for notice in member.notices})
    html = markup.div(markup.QUIET, quiet)
    html += markup.div(markup.WARNING, "".join(f"<div>{markup.escape(line)}</div>" for line in warnings))
    line = footer(state)
    return _bundle(
        html + markup.div(markup.QUIET + ";margin-top:0.3em", markup.escape(line)), [*text, *warnings, line]
    )


def _bundle(html: str, text: list[str]) -> Json:
    return {"text/markdown": html, "text/plain": markup.plain("\n".join(text))} if html else {}


def join(*bundles: Json) -> Json:
    """Several parts as one output."""

    def markdown(bundle: Json) -> str:
        if kind := next((name for name in bundle if name.startswith("image/")), None):
            return media.to_html({"type": "image", "mime_type": kind, "data": bundle[kind]})
        return str(bundle.get("text/markdown") or bundle.get("text/html", ""))

    parts = [bundle for bundle in bundles if bundle]
    return {
        "text/markdown": "\n\n".join(map(markdown, parts)),
        "text/plain": "\n\n".join(bundle["text/plain"].strip("\n") for bundle in parts),
    }


def lines(part: Json) -> int:
    return int(part["text/plain"].count("\n")) + 1 if part else 0


def worth_showing(state: TurnState) -> bool:
    """A turn that failed before any step needs only its error."""
    begun = state.progress and state.progress.done
    return state.status != "failed" or bool(begun or rows_of(state) or state.text or state.notices)
