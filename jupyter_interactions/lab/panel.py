"""Keeps the JupyterLab extension current, and does what its buttons ask."""

import asyncio
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

from ..conversation.tree import MAIN, CellInfo
from ..errors import InteractionsError
from ..session.agent_names import roster
from ..session.launching import cancel_orphan
from ..session.session import Session
from ..steps import Json, plural
from ..turn.costs import dollars
from ..views import chain, record
from ..views.jobs import MOST_ROWS, card_record
from ..views.output import as_output
from .versions import choose

SETTLE = 0.15
"""Seconds for which changes gather, so that Run All is not slowed by a report for each cell."""
TICK = 0.6


class PanelReporter:
    def __init__(self, session: Session, send: Callable[[Json], None]) -> None:
        self._session, self._send = session, send
        self._order: Sequence[CellInfo] = ()
        self._sent: Json = {}
        self._busy = self._dirty = self._running = False
        self._lock = threading.Lock()
        session.board.on_change = self._poke

    def follow(self, order: Sequence[CellInfo] | None, *, busy: bool) -> None:
        self._order, self._busy = self._order if order is None else order, busy
        self._poke()

    def resend(self, order: Sequence[CellInfo], cards: list[str]) -> None:
        """All of the state, and the records of the jobs that ended while no page was there."""
        for id in cards:
            if (job := self._session.board.jobs.get(id)) and job.future.done():
                output = as_output(*card_record(job.state, job.about))
                self._send({"kind": "record", "job": id, "output": output})
        self._sent = {}
        self.follow(order, busy=self._busy)

    def choose(self, cell: str, turn: str) -> None:
        self._send({"kind": "chosen", "cell": cell, "outputs": choose(self._session, cell, turn)})
        self._poke()

    def cancel(self, id: str) -> None:
        session = self._session

        async def cancel() -> None:
            try:
                if requests := session.board.orphans().get(id):
                    await cancel_orphan(session, session.context(MAIN, session.caller()), requests)
                elif job := session.board.jobs.get(id):
                    await job.stop()
            except InteractionsError as error:
                self._send({"kind": "problem", "text": str(error)})
            self._poke()

        session.engine.start(cancel())

    def _poke(self) -> None:
        with self._lock:
            start, self._dirty, self._running = not self._running, True, True
        if start:
            self._session.engine.start(self._run())

    async def _run(self) -> None:
        while True:
            await asyncio.sleep(SETTLE)
            self._dirty = False
            try:
                self._report()
            except RuntimeError:  # a cell changed the tree while it was read
                self._dirty = True
            except InteractionsError:  # the next turn meets the same fault, and reports it in its cell
                pass
            with self._lock:
                if not (self._dirty or self._busy or self._session.board.running()):
                    self._running = False
                    return
            await asyncio.sleep(TICK - SETTLE)

    def _report(self) -> None:
        sent, state = self._sent, self._state()
        if changes := {name: part for name, part in state.items() if sent.get(name) != part}:
            self._send({"kind": "state", "changes": changes})
            sent.update(changes)

    def _state(self) -> Json:
        session, tree, order = self._session, self._session.tree, self._order
        stale = tree.stale(order)
        turns = {cell.id: tree.turns_of(cell) or [] for cell in order}
        holders = {
            node.id: cell for cell, nodes in turns.items() for node in nodes
        }  # a pasted cell has a new id
        rows = chain.tree_rows(tree, order, MAIN, stale)[-chain.MOST_ROWS :]
        state = {
            "turns": [row | {"cell": holders.get(row["id"], row["cell"])} for row in rows],
            "stale": [cell for cell, nodes in turns.items() if stale.intersection(nodes)],
            "versions": tree.store.versions({cell for cell, nodes in turns.items() if len(nodes) == 1}),
            "jobs": sorted(session.board.rows(), key=lambda row: row["status"] == "running")[-MOST_ROWS:],
            "spending": self._spending(),
        }
        with suppress(InteractionsError):
            state["roster"] = dict(zip(("agents", "skills", "problems"), roster(session), strict=True))
        return state

    def _spending(self) -> Json:
        ledger, budget = self._session.ledger, self._session.settings.budget
        limit = "; there is no budget" if budget is None else f" of {dollars(budget)}"
        lines = [f"About {dollars(ledger.charged)} spent{limit}."]
        lines += [
            f"{name}: {record.tokens(spend)} · {spend.label()}" for name, spend in ledger.by_model.items()
        ]
        lines += [f"{plural(ledger.replayed.requests, 'request')} replayed, free."] * bool(
            ledger.replayed.requests
        )
        return {"spent": ledger.charged, "budget": budget, "lines": lines}
