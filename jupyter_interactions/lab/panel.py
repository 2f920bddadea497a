"""Keeps the JupyterLab extension current, and does what its buttons ask."""

import asyncio
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress

from ..conversation.cells import CellInfo
from ..conversation.tree import MAIN, Tree
from ..errors import InteractionsError
from ..jobs.job import Job
from ..logs import log_traceback
from ..session.agent_names import roster
from ..session.session import Session
from ..steps import Json, plural
from ..turn.costs import dollars
from ..turn.state import TurnState
from ..views import chain, record
from ..views.jobs import MOST_ROWS, card_record
from ..views.messages import OutputMetadata
from ..views.output import as_output
from ..views.wire import Wire
from .agent_files import open_or_save
from .protocol import NotebookCells, ToPage
from .versions import choose, outputs_of, restored_state

SETTLE = 0.15
"""Seconds for which changes gather, so that Run All is not slowed by a report for each cell."""
TICK = 0.6
FILES_TICK = 2.0
"""Seconds between two looks at the agents' and skills' files."""


@contextmanager
def _surviving_faults() -> Iterator[None]:
    """What fails is left out of this report, and tried again for the next."""
    try:
        yield
    except Exception as error:
        log_traceback(error, "A part of the panel's report failed")


class PanelReporter:
    """The kernel's thread hands it a snapshot of the tree at each change, and the background loop reports from that."""

    def __init__(self, session: Session, send: Callable[[ToPage], None]) -> None:
        self._session, self._send = session, send
        self._page: Sequence[CellInfo] = ()
        self._snapshot: tuple[Tree, Sequence[CellInfo]] | None = None
        self._sent: Json = {}
        self._busy = self._changed = self._running = False
        self._lock = threading.Lock()
        session.jobs.on_change = self._report_soon
        session.tree.on_change = self._take_snapshot
        session.loop.start(self._watch_files())

    def follow(self, page: NotebookCells | None, *, busy: bool) -> None:
        if page:
            self._page = page.cells
        self._busy = busy
        if not busy:
            self._show_after_reload()
        self._take_snapshot()

    def resend(self, page: NotebookCells, cards: list[str]) -> None:
        """All of the state, and the records of the jobs that ended while no page or no kernel was there."""
        jobs = self._session.jobs
        unfinished = jobs.orphans()
        for id in cards:
            job = jobs.jobs.get(id)
            if id in unfinished:
                jobs.follow_quietly(id, self._send_ending)
            elif job and job.future.done():
                self._send_ending(job)
            elif job is None and id and (node := self._session.tree.store.finished_job(id)):
                self._send_record(
                    id, restored_state(self._session, node), {"job": id, "turn": node.sealed_id}
                )
        self._sent = {}
        self.follow(page, busy=self._busy)

    def choose(self, cell: str, turn: str) -> None:
        self._send({"kind": "chosen", "cell": cell, "outputs": choose(self._session, cell, turn)})

    def show_wire(self, turns: list[str]) -> None:
        store = self._session.tree.store
        nodes = filter(None, map(store.load, turns))
        wire = Wire.of(exchange for node in nodes for exchange in store.exchanges_of(node))
        self._send({"kind": "wire", "text": repr(wire)})

    def cancel(self, id: str) -> None:
        self._session.jobs.cancel_soon(id, lambda text: self._send({"kind": "problem", "text": text}))

    def serve_file(self, id: str, path: str, text: str | None) -> None:
        self._send({"kind": "file", "id": id, "file": open_or_save(self._session, path, text)})

    def _show_after_reload(self) -> None:
        """A page that was reloaded during a question has missed the answer that followed."""
        page = self._session.live_page
        if page and page.was_reloaded:
            page.was_reloaded = False
            nodes = [node for node in self._session.tree.runs.get(page.cell, ()) if node.tip]
            outputs = [
                output for node in nodes for output in outputs_of(node, restored_state(self._session, node))
            ]
            self._send({"kind": "chosen", "cell": page.cell, "outputs": outputs})

    async def _watch_files(self) -> None:
        while True:
            await asyncio.sleep(FILES_TICK)
            with _surviving_faults():
                self._report(self._roster())

    def _send_ending(self, job: Job) -> None:
        self._send_record(job.id, job.state, job.metadata)

    def _send_record(self, job: str, state: TurnState, metadata: OutputMetadata) -> None:
        self._send({"kind": "record", "job": job, "output": as_output(*card_record(state, metadata))})

    def _take_snapshot(self) -> None:
        with suppress(InteractionsError):  # the next turn meets the same fault, and reports it in its cell
            self._snapshot = self._session.tree.snapshot(self._page), self._page
        self._report_soon()

    def _report_soon(self) -> None:
        with self._lock:
            was_running, self._changed, self._running = self._running, True, True
        if not was_running:
            self._session.loop.start(self._keep_reporting())

    async def _keep_reporting(self) -> None:
        while True:
            await asyncio.sleep(SETTLE)
            self._changed = False
            state: Json = {}
            for part in (self._conversation, self._jobs, self._spending, self._roster):
                with _surviving_faults():
                    state |= part()
            with _surviving_faults():
                self._report(state)
            with self._lock:
                if not (self._changed or self._busy or self._session.jobs.running()):
                    self._running = False
                    return
            await asyncio.sleep(TICK - SETTLE)

    def _report(self, state: Json) -> None:
        sent = self._sent
        if changes := {name: part for name, part in state.items() if sent.get(name) != part}:
            self._send({"kind": "state", "changes": changes})
            sent.update(changes)

    def _conversation(self) -> Json:
        if self._snapshot is None:
            return {}
        tree, page = self._snapshot
        stale = tree.stale(page)
        turns = {cell.id: tree.turns_of(cell) or [] for cell in page}
        # A pasted cell holds turns that were made under another id.
        holders = {node.id: cell for cell, nodes in turns.items() for node in nodes if node.id}
        rows = chain.tree_rows(tree, page, MAIN, stale)[-chain.MOST_ROWS :]
        return {
            "turns": [row | {"cell": holders.get(row["id"], row["cell"])} for row in rows],
            "stale": [cell for cell, nodes in turns.items() if stale.intersection(nodes)],
            "versions": tree.store.versions({cell for cell, nodes in turns.items() if len(nodes) == 1}),
        }

    def _jobs(self) -> Json:
        rows = sorted(self._session.cards.rows(), key=lambda row: row["status"] == "running")
        return {"jobs": rows[-MOST_ROWS:]}

    def _spending(self) -> Json:
        ledger, budget = self._session.ledger, self._session.settings.budget
        limit = "; there is no budget"
        if budget is not None:
            limit = f" of {dollars(budget)}"
        lines = [f"About {dollars(ledger.charged)} spent{limit}."]
        lines += [
            f"{name}: {record.tokens(spend)} · {spend.label()}" for name, spend in ledger.by_model.items()
        ]
        if ledger.replayed.requests:
            lines.append(f"{plural(ledger.replayed.requests, 'request')} replayed, free.")
        return {"spending": {"spent": ledger.charged, "budget": budget, "lines": lines}}

    def _roster(self) -> Json:
        agents, skills, problems = roster(self._session)
        listed = [{"text": text, "path": path} for path, text in problems]
        return {"roster": {"agents": agents, "skills": skills, "problems": listed}}
