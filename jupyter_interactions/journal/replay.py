"""Replay: the journal and the recording, as the turn loop uses them."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from ..errors import OfflineError
from ..steps import Json, digest
from ..turn.context import RequestSpec
from ..turn.state import TurnState
from .calls import CallLog
from .database import Statement
from .exchange import NOT_KEPT, Exchange, answer_of, lacks_results, take_answer
from .exchanges import Journal
from .ownership import Owner
from .recording import Recording, differences, outline
from .sent import SentLog


@dataclass
class Replay:
    journal: Journal
    calls: CallLog
    sent: SentLog
    recording: Recording | None
    owner: Owner
    """The notebook and chain that new exchanges belong to, for `%chain forget`."""
    offline: bool = False
    unsaved: dict[str, Exchange] = field(default_factory=dict)
    """Answers that the journal could not take, by key. They replay until the kernel ends."""

    def stored(self, keys: Sequence[str]) -> Iterator[tuple[str, str, str | None, Json]]:
        """Key, id, server's id and answer, for the keys that the journal can replay."""
        for key, id, remote, answer in self.journal.answers([key for key in keys if key not in self.unsaved]):
            if self.offline or (answer["expires"] or float("inf")) > time.time():
                yield key, id, remote, answer
        for key in self.unsaved.keys() & set(keys) if self.unsaved else ():
            held = self.unsaved[key]
            yield key, held.id, held.remote, answer_of(held)

    def holds(self, spec: RequestSpec, input: list[Json], previous: Exchange | None = None) -> bool:
        """Whether a turn's first request would replay."""
        key = f"{spec.request_hash(previous, input)}.1"
        return bool(self.recording and key in self.recording.entries) or any(self.stored([key]))

    def recall(self, draft: Exchange) -> bool:
        """Fill the draft with its stored answer, if there is one."""
        if entry := self._recorded(draft):
            take_answer(draft, entry["answer"])
            draft.key = entry["key"]
            draft.id, draft.remote = entry["id"], self.journal.remote(entry["id"])
            if draft.remote is None:  # kept as history, but it replays only while the recording is in use
                self.journal.database.write(*self.journal.add(draft, self.owner, replayable=False))
            return True
        for _, id, remote, answer in self.stored([draft.key]):
            draft.id, draft.remote = id, remote
            take_answer(draft, answer)
            return True
        return False

    def _recorded(self, draft: Exchange) -> Json | None:
        """Its line. Where some results are not known, the line that follows the same exchange and fits the rest."""
        if self.recording is None:
            return None
        if not (draft.previous and lacks_results(draft.input)):
            return self.recording.entries.get(draft.key)
        for line in self.recording.after(draft.previous.id):
            recorded = line["request"]["tool results"]
            if len(recorded) == len(draft.input) and all(
                step["result"] == NOT_KEPT or digest(step)[:12] == held
                for step, held in zip(draft.input, recorded, strict=True)
            ):
                return line
        return None

    def keep(self, *exchanges: Exchange) -> None:
        writes: list[Statement] = []
        for exchange in exchanges:
            writes += self.journal.add(exchange, self.owner, replayable=bool(exchange.key))
            writes.append(("DELETE FROM pending WHERE key = ?", (exchange.key,)))
        if self.journal.database.write(*writes):
            self.unsaved.clear()
        else:
            self.unsaved.update({exchange.key: exchange for exchange in exchanges})

    def keep_strays(self, remotes: dict[str, str]) -> None:
        """Note what the server stores and no exchange names, so that `%chain forget` can delete it."""
        sql = "INSERT OR IGNORE INTO strays VALUES (?, ?, ?)"
        writes: list[Statement] = [
            (sql, (remote, endpoint, str(self.owner))) for remote, endpoint in remotes.items()
        ]
        if writes:
            self.journal.database.write(*writes)

    def retire(self, exchanges: list[Exchange]) -> None:
        self.journal.retire([exchange.id for exchange in exchanges])
        for exchange in exchanges:
            self.unsaved.pop(exchange.key, None)

    def record(self, exchanges: list[Exchange], private: bool) -> None:
        try:
            if self.recording:
                self.recording.add(exchanges, private, self._about_calls)
        except OSError as error:
            problem = f"The recording cannot be written ({error.strerror}). Make it writable and run the cell again."
            self.journal.database.problems.append(problem)

    def _about_calls(self, exchange: Exchange) -> Json:
        """For a recording: the fingerprints of the files that the calls before this exchange read and changed."""
        if exchange.previous is None or exchange.input[0]["type"] != "function_result":
            return {}
        calls = [self.calls.get(exchange.previous.id, position) for position in range(len(exchange.input))]
        saw = {
            str(position): sorted(call.saw.values())
            for position, call in enumerate(calls)
            if call and call.saw
        }
        about = {"saw": saw, "left": self.calls.fingerprints_left_by(exchange.previous.id)}
        return {name: fingerprints for name, fingerprints in about.items() if fingerprints}

    def report_to(self, state: TurnState) -> None:
        problems = self.journal.database.problems
        while problems:
            state.note(problems.pop(0))

    def explain_miss(self, draft: Exchange, fresh: bool, private: bool) -> OfflineError:
        """Names what differs from the nearest stored request."""
        previous = draft.previous.id if draft.previous else None
        wanted = outline(draft.endpoint, draft.settings, draft.input, private)
        held = [
            (previous, outline(**found, private=private)) for found in self.journal.requests_after(previous)
        ]
        if self.recording:
            held += [(entry.get("previous"), entry["request"]) for entry in self.recording.entries.values()]
        options = [
            (differences(wanted, request) + ["the conversation before it"] * (parent != previous), request)
            for parent, request in held
        ]
        if fresh:
            cause = "--fresh asks for a new answer"
        elif not options:
            cause = "nothing is stored for this point of the conversation"
        else:
            changed, _ = min(options, key=lambda o: (len(o[0]), o[1].get("prompt") != wanted.get("prompt")))
            what = (
                " and ".join(changed) or "--no-store, a long prompt's end, or how often the cell repeats it"
            )
            cause = f"this request differs from the nearest stored one in {what}"
        return OfflineError(
            f"Offline, and {cause}. Nothing was sent.\nUndo the change, or run: %config Interactions.offline = False"
        )
