"""Finds and keeps answers. It serves turns, rows, subagents and jobs alike.

A recording comes first, then the user's own journal, and then the answers that came in the notebook's outputs.
"""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from ..errors import SetupError
from ..settings import PREFIX
from ..steps import Json, StepDict
from .calls import CallLog
from .carried import Carried
from .earlier_keys import EarlierKeys
from .exchange import NOT_KEPT, Exchange, Origin, StoredAnswer, lacks_results
from .exchanges import Journal
from .lines import NOT_RECORDED, Lines, outline, short_digest, stored_answer
from .ownership import Owner
from .received import NotebookAnswers
from .recording import Recording
from .sent import SentLog


@dataclass(frozen=True)
class Replay:
    """The stored answers, as one turn sees them."""

    journal: Journal
    calls: CallLog
    sent: SentLog
    earlier: EarlierKeys
    recording: Recording | None
    owner: Owner
    """The notebook and chain that new exchanges belong to, for `%chain forget`."""
    keeps_old: bool = False
    """Whether an answer from the web still replays when it is old: offline, or where someone sees that it is."""
    unsaved: dict[str, Exchange] = field(default_factory=dict)
    """Answers that the journal could not take, by key. They replay until the kernel ends."""
    notebooks: Sequence[NotebookAnswers] = ()
    """The running notebook's saved answers; for a kernel that is not told its notebook, those of each that it may be."""
    carried: Carried | None = None
    """Gathers the turn's answers for its output."""
    as_of: float | None = None
    """For rows that a cell has had before: the time whose answers it had."""

    @property
    def recorded(self) -> list[tuple[Lines, Origin]]:
        """All that holds lines, in the order of preference."""
        found: list[tuple[Lines, Origin]] = [(self.recording, "recording")] if self.recording else []
        for notebook in self.notebooks:
            found += [(notebook.own, "notebook"), (notebook.all, "notebook")]
        return found

    def find(self, keys: Iterable[str], endpoint: str | None) -> Iterator[StoredAnswer]:
        """The answer for each of the keys that has one. It changes nothing."""
        wanted: dict[str, None] = {}
        for key in keys:
            stored = self._in_recording(key) or self._in_memory(key)
            if stored and stored.answers_at(endpoint):
                yield stored
            else:
                wanted[key] = None
        for stored in filter(self._is_current, self.journal.answers(list(wanted), endpoint, self.as_of)):
            assert stored.key
            del wanted[stored.key]
            is_later = self.as_of is not None and stored.answer["created"] > self.as_of
            yield (is_later and self._in_notebook(stored.key, endpoint)) or stored
        if self.notebooks:
            yield from filter(None, (self._in_notebook(key, endpoint) for key in wanted))

    def recall(self, draft: Exchange, own: str | None = None) -> bool:
        """Fill the draft with its stored answer, if there is one. `own` is the id of the one that its cell had."""
        assert draft.key
        stored = self._following_link(draft) or next(self.find([draft.key], draft.endpoint), None)
        if (
            own
            and stored
            and stored.id != own
            and stored.origin != "recording"
            and draft.key not in self.unsaved
        ):
            stored = self._had(draft, own) or stored
        if stored is None and draft.portable_key:
            stored = self._in_notebook(draft.key, draft.endpoint, draft.portable_key)
        if stored is None or not self._is_current(stored):
            return False
        endpoint = draft.endpoint
        draft.take_answer(stored)
        if stored.origin != "journal":
            draft.interaction_id = self.journal.interaction_id(stored.id, stored.endpoint)
            if draft.interaction_id is None:
                draft.endpoint = endpoint  # no server holds it, so the conversation may go on here
                self.journal.add_as_history(draft, self.owner)
        return True

    def line_with_id(self, id: str) -> Json | None:
        return next((lines.by_id[id] for lines, _ in self.recorded if id in lines.by_id), None)

    def line_after(self, exchange: str) -> Json | None:
        """The one that carried the results of that exchange's calls."""
        return next((line for lines, _ in self.recorded for line in lines.after(exchange)), None)

    def left_at(self, fingerprint: str) -> float:
        """When a recorded call last left something in that state; 0 if none did."""
        return max((lines.left.get(fingerprint, 0) for lines, _ in self.recorded), default=0)

    def keep(self, *exchanges: Exchange) -> None:
        if self.journal.add(exchanges, self.owner):
            self.unsaved.clear()
        else:
            self.unsaved.update({exchange.key: exchange for exchange in exchanges if exchange.key})

    def keep_strays(self, interaction_ids: Iterable[str], endpoint: str) -> None:
        self.journal.add_strays(dict.fromkeys(interaction_ids, endpoint), self.owner)

    def retire(self, exchanges: list[Exchange]) -> None:
        self.journal.retire([exchange.id for exchange in exchanges])
        for exchange in exchanges:
            if exchange.key:
                self.unsaved.pop(exchange.key, None)

    def still_to_record(self, keys: Collection[str], endpoint: str) -> Iterable[StoredAnswer]:
        """Those of these stored answers that `record` has a use for."""
        if self.carried:
            self.carried.expect(len(keys))
            if not self.carried.is_too_large:
                return self.find(keys, endpoint)
        if self.recording is None:
            return ()
        return (stored for stored in self.find(keys, endpoint) if stored.origin != "recording")

    def record(self, exchanges: Sequence[Exchange], private: bool) -> None:
        """Add them to the turn's output, and to the recording if there is one."""
        for exchange in exchanges:
            may_travel = not private and exchange.settings.get("model") != "local"
            if (
                may_travel
                and self.carried
                and not self.carried.is_too_large
                and (line := self._line(exchange, True))
            ):
                self.carried.add(line)  # The page shows `{name}`, and not its value, so the prompt is hashed.
        if self.recording is None:
            return
        new = [
            self._line(exchange, private)
            for exchange in exchanges
            if exchange.key
            and self.recording.wants(exchange, (exchange.key, self.earlier.as_current(exchange.key)))
        ]
        try:
            self.recording.add(list(filter(None, new)))
        except OSError as error:
            problem = f"The recording cannot be written ({error.strerror}). Make it writable and run the cell again."
            self.journal.database.problems.append(problem)

    def take_problems(self) -> Iterator[str]:
        """What the user has yet to be told about the journal and the recording."""
        problems = self.journal.database.problems
        while problems:
            yield problems.pop(0)

    def _is_current(self, stored: StoredAnswer) -> bool:
        expires = stored.answer.get("expires")
        return self.keeps_old or not expires or expires > time.time()

    def _in_recording(self, key: str) -> StoredAnswer | None:
        if self.recording is None:
            return None
        lines = self.recording.by_key
        if line := lines.get(self.earlier.as_current(key)) or lines.get(key):
            return stored_answer(line)._replace(key=key)
        return None

    def _in_memory(self, key: str) -> StoredAnswer | None:
        if held := self.unsaved.get(key):
            return StoredAnswer(key, held.id, held.endpoint, held.interaction_id, held.answer_json())
        return None

    def _in_notebook(
        self, key: str, endpoint: str | None, portable_key: str | None = None
    ) -> StoredAnswer | None:
        found, current = {}, self.earlier.as_current(key)
        for notebook in self.notebooks:
            line = notebook.own.by_key.get(current) or notebook.all.by_key.get(current)
            line = line or notebook.own.by_portable_key.get(portable_key)
            if line and (stored := stored_answer(line, "notebook")).answers_at(endpoint):
                found[notebook.name] = stored._replace(key=key)
        if len({stored.id for stored in found.values()}) > 1:
            raise SetupError(
                f"Several notebooks here hold different answers for this cell: {', '.join(found)}. Nothing was sent.\n"
                f"Name the one that is running in the environment variable {PREFIX}NOTEBOOK."
            )
        return next(iter(found.values()), None)

    def _had(self, draft: Exchange, id: str) -> StoredAnswer | None:
        """The answer with that id: the user's own, or the notebook's once it has replayed here."""
        assert draft.key
        had = self.journal.answer(draft.key, id)
        if had is None and self.notebooks and self.journal.notebook_of(id) is not None:
            had = self._in_notebook(draft.key, draft.endpoint, draft.portable_key)
        if had and had.id == id and had.answers_at(draft.endpoint):
            return had
        return None

    def _following_link(self, draft: Exchange) -> StoredAnswer | None:
        """Where some results are not known: the recorded answer that follows the same exchange, and fits the rest."""
        if not (draft.previous and lacks_results(draft.input)):
            return None
        for lines, origin in self.recorded:
            for line in lines.after(draft.previous.id):
                recorded = line["request"]["tool results"]
                if len(recorded) == len(draft.input) and all(map(_fits, draft.input, recorded)):
                    return stored_answer(line, origin)
        return None

    def _line(self, exchange: Exchange, hides_prompt: bool) -> Json | None:
        """None for an exchange that never replays. One that came as a line keeps what its calls did at that time."""
        known = self.line_with_id(exchange.id)
        key = exchange.key or (known and known["key"])
        if not key:
            return None
        line: Json = {
            "request": outline(exchange, hides_prompt),
            "answer": exchange.answer_json() | NOT_RECORDED,
            "key": self.earlier.as_current(key),
            "previous": exchange.previous_id,
            "id": exchange.id,
        }
        if known is None:
            return line | self._about_calls(exchange)
        if results := known["request"].get("tool results"):
            line["request"]["tool results"] = results
        return line | {name: known[name] for name in ("saw", "left") if name in known}

    def _about_calls(self, exchange: Exchange) -> Json:
        """The fingerprints of the files that the calls before this exchange read and changed."""
        about: Json = {}
        if exchange.previous is None or exchange.input[0]["type"] != "function_result":
            return about
        for position in range(len(exchange.input)):
            call = self.calls.get(exchange.previous.id, position)
            if call and call.saw:
                about.setdefault("saw", {})[str(position)] = sorted(call.saw.values())
        if left := self.calls.fingerprints_left_by(exchange.previous.id):
            about["left"] = left
        return about


def _fits(result: StepDict, recorded_digest: str) -> bool:
    return result["result"] == NOT_KEPT or short_digest(result) == recorded_digest
