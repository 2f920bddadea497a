"""`%chain` and its commands."""

import inspect
import os
from collections.abc import Callable

from ..conversation.cell_source import RESTRICTIONS, Statement
from ..conversation.node import Node, NodeKind
from ..conversation.side_lines import forget_turns_of_line
from ..errors import InputError, did_you_mean
from ..journal.contents import Contents
from ..journal.ownership import is_unnamed
from ..journal.recording import Recording
from ..line import words
from ..session.forgetting import Forgetting
from ..session.session import Session
from ..settings import path_of
from ..steps import clip, plural
from ..turn.context import TurnContext
from ..views import chain as views
from ..views.documents import Document
from ..views.exports import EXPORT_MARK, export_json, export_markdown
from ..views.output import say, show

_EXPORTS = {".md": export_markdown, ".json": export_json}


def dispatch(magic: str, commands: dict[str, Callable[..., None]], session: Session, line: str) -> None:
    """Call the command that the line names; its signature says which words it takes."""
    name, *arguments = words(line) or [""]
    if name not in commands:
        known = ", ".join(filter(None, commands))
        raise InputError(f"%{magic} has no command {name!r}.{did_you_mean(name, commands)}\nIt has: {known}.")
    signature = inspect.signature(commands[name])
    try:
        signature.bind(session, *arguments)
    except TypeError:
        wanted = [_as_written(parameter) for parameter in signature.parameters.values()]
        raise InputError(f"Write it as: %{magic} {name} {' '.join(wanted[1:])}".strip()) from None
    session.queue.apply_posted()
    forget_turns_of_line()
    commands[name](session, *arguments)


def _as_written(parameter: inspect.Parameter) -> str:
    if parameter.default is parameter.empty:
        return parameter.name.upper()
    return f"[{parameter.name.upper()}]"


def _mark(session: Session, chain: str, kind: NodeKind) -> Node:
    return session.tree.add(Node(session.tree.cell.key, chain, kind, pinned=True))


def _show(session: Session) -> None:
    tree, order = session.tree, session.tree.cell.above
    show(views.tree_bundle(views.tree_rows(tree, order, tree.chain(), tree.stale(order))))


def _new(session: Session, name: str = "") -> None:
    chain = name or session.tree.chain()
    if name:
        _mark(session, name, "use")
    session.tree.enter(chain)
    session.privacy.pass_on(Statement(lifts=frozenset(RESTRICTIONS)), chain)
    say(f"The chain {chain} starts afresh here.", {"turn": _mark(session, chain, "new").sealed_id})


def _use(session: Session, name: str) -> None:
    chains = session.tree.chains()
    if name not in chains and session.tree.head(name) is None:
        raise InputError(
            f"There is no chain {name}.{did_you_mean(name, chains)}\nStart it: %chain new {name}"
        )
    say(f"Turns from here on use the chain {name}.", {"turn": _mark(session, name, "use").sealed_id})


def _undo(session: Session) -> None:
    head = session.tree.undo(session.tree.chain())
    if head is None:
        raise InputError("There is no turn to undo on this chain.\n`%chain` shows the chains.")
    say(f"Undid “{clip(head.prompt, 60) or '%chain new'}”. Run its cell to bring it back, free.")


def _resume(session: Session) -> None:
    last = session.tree.store.latest(before=session.tree.started)
    if last is None and is_unnamed(session.tree.store.notebook):
        raise InputError(
            "This kernel was not told its notebook's name, so it finds no earlier conversation of its own.\n"
            "Run its cells instead, which is free; or continue from a turn's id with --after."
        )
    if last is None:
        raise InputError(
            "The journal holds no earlier conversation of this notebook.\nRun its cells instead."
        )
    session.privacy.pass_on(Statement(sets=frozenset(last.restrictions)), last.chain)
    turns = sum(node.kind == "turn" for node in last.path())
    say(
        f"Resumed {plural(turns, 'turn')}, up to “{clip(last.prompt, 60)}”.",
        {"turn": session.tree.resume(last).sealed_id},
    )


def _export(session: Session, file: str) -> None:
    tree, chain = session.tree, session.tree.chain()
    path, head = path_of(file), tree.conversation(chain)
    runs = [tally for node in tree.held_by_cells() if node.chain == chain for tally in node.tallies]
    if path.suffix.lower() not in _EXPORTS:
        raise InputError(f"%chain export writes Markdown or JSON, so {file} must end in .md or .json.")
    if not (runs or (head and head.tip)):
        raise InputError("This chain has no turns to export.\nRun its cells first, or `%chain resume`.")
    if os.path.isfile(path) and EXPORT_MARK.encode() not in path.read_bytes()[:200]:  # noqa: PTH113 (never raises)
        raise InputError(
            f"{file} exists and is not an earlier export, so it was left alone.\nChoose another name."
        )
    document = Document(path)
    document.write(_EXPORTS[path.suffix.lower()](chain, head, runs, document))
    written = plural(sum(node.kind == "turn" for node in head.path()) if head else 0, "turn")
    if runs:
        written += f" and {plural(len(runs), 'run')} over rows"
    say(f"Wrote {written} to {file}.")


def _record(session: Session, file: str) -> None:
    if file == "off":
        session.kept.recording = None
        say("Recording has stopped.")
        return
    session.kept.recording = recording = Recording(path_of(file).absolute())
    report = f"{file} holds {plural(len(recording.by_key), 'answer')}. They replay, and new ones are added."
    if recording.cut_lines:
        numbers = clip(", ".join(map(str, recording.cut_lines)), 60)
        report += f"\nSkipped {plural(len(recording.cut_lines), 'line')} that had been cut short: {numbers}."
    say(report)


def _forget(session: Session, name: str = "") -> None:
    tree = session.tree
    chain, in_use = name or tree.chain(), [tree.chain(), *tree.chains()]

    async def forget(context: TurnContext) -> list[str]:
        contents, forget_reply = Contents(session.journal), session.approvals.forget_reply
        return await Forgetting(context, contents, chain, session.folder, tree.store.owns, forget_reply).run(
            in_use
        )

    report = session.run(forget, chain)
    session.tree.drop_chain(chain)
    session.saved_answers.read_again()
    say("\n".join(report))


def _usage(session: Session) -> None:
    show(views.usage_bundle(session.ledger, session.settings.budget))


COMMANDS: dict[str, Callable[..., None]] = {
    "": _show,
    "new": _new,
    "use": _use,
    "undo": _undo,
    "resume": _resume,
    "export": _export,
    "record": _record,
    "forget": _forget,
    "usage": _usage,
}
