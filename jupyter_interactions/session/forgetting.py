"""Deletes a chain from the server and from the journal's files, and says what is left."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from ..api.batches import PREFIX, BatchApi
from ..api.endpoint import Endpoint
from ..api.models import EMBEDDED
from ..api.retry import with_retries
from ..background_loop import all_of
from ..errors import InputError, InteractionsError, ServiceError, did_you_mean
from ..journal.contents import Contents, ListedTurn
from ..journal.ownership import ROWS, Owner, is_unnamed
from ..journal.sent import SentInteraction
from ..steps import Json, clip, plural
from ..turn.context import TurnContext

UNCLAIMED = "--unclaimed"
"""In place of a chain's name: all that was stored by deleted notebooks, and by other kernels that had no name."""


@dataclass
class Forgetting:
    """One `%chain forget`."""

    context: TurnContext
    contents: Contents
    chain: str
    folder: Path
    owns: Callable[[str, str | None], bool]
    """Whether what a notebook stored for a cell is this notebook's."""
    forget_reply: Callable[[str, Json], None]
    _deleted_notebooks: dict[str, bool] = field(default_factory=dict)

    async def run(self, chains_in_use: list[str]) -> list[str]:
        """Gives the lines of a report."""
        replay, contents = self.context.replay, self.contents
        senders = replay.sent.places()
        strays = [stray for stray in contents.strays if self._is_wanted(stray.owner, stray.cell)]
        strays += replay.sent.sent_from([place for place in senders if self._is_wanted(*place)])
        places: set[tuple[Owner, str | None]] = {(turn.owner, turn.cell) for turn in contents.turns}
        places |= {*senders, *((stray.owner, stray.cell) for stray in contents.strays)}
        places |= {(owner, None) for owner in contents.owners}
        places |= {(owner, None) for _, owner in contents.received}
        self._check_name(
            {owner.chain for owner, cell in places if self.owns(owner.notebook, cell)}, chains_in_use
        )

        turns, ours, needed = self._choose()
        doomed = ours - needed
        on_server = self._on_server(doomed, strays)
        left = await _delete_on_server(self.context, on_server)
        replay.sent.drop(on_server.keys() - left.keys())
        received = [
            (id, owner) for id, owner in contents.received if id in doomed or self._is_wanted(owner, None)
        ]
        cleaned = self._delete_stored(turns, doomed, received, on_server, set(left))

        deleted = plural(len(doomed | {id for id, _ in received}) if cleaned else 0, "request")
        counts = f"{deleted} deleted from the journal, {len(on_server) - len(left)} from the server."
        what, has_unclaimed = "what no notebook claims", False
        if self.chain != UNCLAIMED:
            what, has_unclaimed = (
                f"the chain {self.chain}",
                any(self._is_unclaimed(*place) for place in places),
            )
        if not (doomed or on_server or ours or received):
            report = [f"Nothing was stored for {what}."]
        elif left or not cleaned or ours & needed:
            report = [f"Forgot only a part of {what}: {counts}"]
        else:
            report = [f"Forgot {what}: {counts}"]
        report += [
            f"Not deleted on the server: {count} ({cause}). Run `%chain forget {self.chain}` again to retry."
            for cause, count in Counter(left.values()).items()
        ]
        return report + self._remarks(doomed, cleaned, len(ours & needed), has_unclaimed)

    def _check_name(self, stored: set[str], in_use: list[str]) -> None:
        known = sorted({*stored, *in_use})
        if self.chain not in (*known, ROWS, UNCLAIMED):
            raise InputError(
                f"This notebook has no chain {self.chain}, so nothing was forgotten.{did_you_mean(self.chain, known)}\n"
                f"It has: {', '.join(known)}."
            )

    def _is_wanted(self, owner: Owner, cell: str | None) -> bool:
        if self.chain == UNCLAIMED:
            return self._is_unclaimed(owner, cell)
        return owner.chain == self.chain and self.owns(owner.notebook, cell)

    def _is_unclaimed(self, owner: Owner, cell: str | None) -> bool:
        if self.owns(owner.notebook, cell):
            return False
        return is_unnamed(owner.notebook) or self._is_deleted(owner.notebook)

    def _is_deleted(self, notebook: str) -> bool:
        """Whether its file is gone, and no other file shows its latest answer under a new name."""
        if notebook not in self._deleted_notebooks:
            gone = not (
                is_unnamed(notebook) or self.owns(notebook, None) or (self.folder / notebook).exists()
            )
            self._deleted_notebooks[notebook] = gone and not self._was_renamed(notebook)
        return self._deleted_notebooks[notebook]

    def _was_renamed(self, notebook: str) -> bool:
        ids = [turn.id.encode() for turn in self.contents.turns if turn.owner.notebook == notebook]
        if not ids:
            return False
        known = {turn.owner.notebook for turn in self.contents.turns} | {self.context.replay.owner.notebook}
        for path in (self.folder / notebook).parent.glob("*.ipynb"):
            with suppress(OSError):
                if not known & {path.name, str(path)} and ids[-1] in path.read_bytes():
                    return True
        return False

    def _choose(self) -> tuple[list[ListedTurn], set[str], set[str]]:
        """The turns to delete, their exchanges, and the exchanges that other turns need."""
        contents = self.contents
        turns: list[ListedTurn] = []
        others: dict[Owner, list[ListedTurn]] = defaultdict(list)
        for turn in self.contents.turns:
            if self._is_wanted(turn.owner, turn.cell):
                turns.append(turn)
            else:
                others[turn.owner].append(turn)
        ours = contents.exchanges_of([owner for owner in contents.owners if self._is_wanted(owner, None)])
        ours.update(id for turn in turns for id in turn.exchanges if contents.exchange(id))
        needed: set[str] = set()
        for owner, theirs in others.items():
            used = self._history(theirs)
            if used & ours and self._is_deleted(owner.notebook):  # a deleted copy's turns go with ours
                turns += theirs
                ours |= used & contents.exchanges_of([owner])
            else:
                needed |= used
        return turns, ours, needed

    def _history(self, turns: list[ListedTurn]) -> set[str]:
        """Their exchanges, and all before those."""
        found: set[str] = set()
        for turn in turns:
            for id in [turn.tip, *turn.exchanges]:
                while id and id not in found and (exchange := self.contents.exchange(id)):
                    found.add(id)
                    id = exchange.previous
        return found

    def _on_server(self, doomed: set[str], strays: list[SentInteraction]) -> dict[str, str]:
        """The interactions to delete, each with its endpoint."""
        exchanges = filter(None, map(self.contents.exchange, doomed))
        found = {
            exchange.interaction_id: exchange.endpoint for exchange in exchanges if exchange.interaction_id
        }
        kept = {id for _, pending in self.contents.pending for id in pending.interaction_ids}
        kept |= self.contents.named_by_others([stray.id for stray in strays], doomed)
        return found | {stray.id: stray.endpoint for stray in strays if stray.id not in kept}

    def _delete_stored(
        self,
        turns: list[ListedTurn],
        doomed: set[str],
        received: list[tuple[str, Owner]],
        on_server: dict[str, str],
        left: set[str],
    ) -> bool:
        replay = self.context.replay
        for call in self.contents.calls_of("ask_user", doomed):
            self.forget_reply(str(call.get("id")), call.get("arguments") or {})
        replay.unsaved.clear()
        replay.calls.forget_all()
        if self.chain != UNCLAIMED:
            replay.journal.add_strays({id: on_server[id] for id in left}, replay.owner)
        return self.contents.delete(turns, doomed, on_server.keys() - left, received)

    def _remarks(self, doomed: set[str], cleaned: bool, shared: int, unclaimed: bool) -> list[str]:
        replay, contents = self.context.replay, self.contents
        unfinished = sum(self._is_wanted(owner, pending.cell) for owner, pending in contents.pending)
        rows = Owner(replay.owner.notebook, ROWS)
        has_rows = self.chain != ROWS and rows in contents.owners
        had_sandbox = any(exchange and exchange.has_sandbox for exchange in map(contents.exchange, doomed))
        remarks = {
            "Not deleted from the journal: it cannot be written.": not cleaned,
            f"Kept: {plural(shared, 'request')} that another chain or notebook also uses.": shared,
            f"Kept: {plural(unfinished, 'unfinished job')}. Cancel or finish them, then forget again.": unfinished,
            f"Kept: the answers of --map. `%chain forget {ROWS}` deletes them.": has_rows,
            f"Kept: the turns of deleted notebooks, or of kernels that did not know their notebook's name. "
            f"`%chain forget {UNCLAIMED}` deletes them.": unclaimed,
            "Kept: the damaged journals in the journal's folder.": any(
                replay.journal.database.folder.glob("damaged-*")
            ),
            "Kept: the recording. Delete its lines yourself.": replay.recording,
            "Uploaded files expire on the server within 48 hours.": contents.has_uploads,
            "Sandboxes expire on the server after 7 idle days.": had_sandbox,
            "The notebook's outputs hold their answers, which replay from there until you clear them and save.": True,
            "Exports and IPython's own history stay until you delete them.": True,
        }
        return [text for text, holds in remarks.items() if holds]


async def _delete_on_server(context: TurnContext, interactions: dict[str, str]) -> dict[str, str]:
    """Gives the cause for each interaction that is still there."""
    endpoint = Endpoint.choose(context.settings, "gemini")
    left: dict[str, str] = {}
    gate = asyncio.Semaphore(8)

    async def delete(id: str) -> None:
        try:
            async with gate:
                client = await context.client(endpoint)
                remove = BatchApi(client).delete if id.startswith(PREFIX) else client.delete
                await with_retries(partial(remove, id), context.settings.retries)
        except InteractionsError as error:
            if not (isinstance(error, ServiceError) and error.kind == "missing"):
                left[id] = clip(str(error).partition("\n")[0], 100)

    reachable = []
    for id, identity in interactions.items():
        if identity.startswith(EMBEDDED):  # held in memory by a server that ends with its kernel
            continue
        if context.settings.offline:
            left[id] = "offline is set"
        elif identity != endpoint.identity:
            left[id] = "they are on another endpoint"
        else:
            reachable.append(id)
    await all_of(*map(delete, reachable))
    return left
