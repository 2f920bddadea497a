"""Finds and keeps answers, in the journal and the recording. It serves turns, rows, subagents and jobs alike."""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from ..errors import OfflineError
from ..steps import Json, StepDict
from .calls import CallLog
from .earlier_keys import EarlierKeys
from .exchange import NOT_KEPT, Exchange, StoredAnswer, lacks_results
from .exchanges import Journal
from .ownership import Owner
from .recording import Recording, differences, outline, short_digest, stored_answer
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
    as_of: float | None = None
    """For rows that a cell has had before: the time whose answers it had."""

    def find(self, keys: Iterable[str], endpoint: str | None) -> Iterator[StoredAnswer]:
        """The answer for each of the keys that has one. It changes nothing."""
        for_journal = []
        for key in keys:
            stored = self._in_recording(key) or self._in_memory(key)
            if stored and stored.answers_at(endpoint):
                yield stored
            else:
                for_journal.append(key)
        yield from filter(self._is_current, self.journal.answers(for_journal, endpoint, self.as_of))

    def recall(self, draft: Exchange, own: str | None = None) -> bool:
        """Fill the draft with its stored answer, if there is one. `own` is the id of the one that its cell had."""
        assert draft.key
        stored = self._following_link(draft) or next(self.find([draft.key], draft.endpoint), None)
        if own and stored and stored.id != own and not stored.is_recorded and draft.key not in self.unsaved:
            had = self.journal.answer(draft.key, own)
            if had and had.answers_at(draft.endpoint):
                stored = had
        if stored is None or not self._is_current(stored):
            return False
        draft.take_answer(stored)
        if (
            stored.is_recorded and stored.interaction_id is None
        ):  # it replays only while the recording is in use
            self.journal.add_as_history(draft, self.owner)
        return True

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

    def record(self, exchanges: list[Exchange], private: bool) -> None:
        """Add them to the recording, if there is one."""
        try:
            if self.recording:
                self.recording.add(exchanges, private, self._about_calls, self.earlier.as_current)
        except OSError as error:
            problem = f"The recording cannot be written ({error.strerror}). Make it writable and run the cell again."
            self.journal.database.problems.append(problem)

    def take_problems(self) -> Iterator[str]:
        """What the user has yet to be told about the journal and the recording."""
        problems = self.journal.database.problems
        while problems:
            yield problems.pop(0)

    def explain_miss(self, draft: Exchange, fresh: bool, private: bool) -> OfflineError:
        cause = "--fresh asks for a new answer"
        if not fresh:
            cause = self._difference_from_nearest(draft, private)
        return OfflineError(
            f"Offline, and {cause}. Nothing was sent.\nUndo the change, or run: %config Interactions.offline = False"
        )

    def _is_current(self, stored: StoredAnswer) -> bool:
        expires = stored.answer.get("expires")
        return self.keeps_old or not expires or expires > time.time()

    def _in_recording(self, key: str) -> StoredAnswer | None:
        if self.recording is None:
            return None
        lines = self.recording.lines
        if line := lines.get(self.earlier.as_current(key)) or lines.get(key):
            return self._recorded(line)._replace(key=key)
        return None

    def _in_memory(self, key: str) -> StoredAnswer | None:
        if held := self.unsaved.get(key):
            return StoredAnswer(key, held.id, held.endpoint, held.interaction_id, held.answer_json())
        return None

    def _recorded(self, line: Json) -> StoredAnswer:
        stored = stored_answer(line)
        return stored._replace(interaction_id=self.journal.interaction_id(stored.id, stored.endpoint))

    def _following_link(self, draft: Exchange) -> StoredAnswer | None:
        """Where some results are not known: the recorded answer that follows the same exchange, and fits the rest."""
        if not (self.recording and draft.previous and lacks_results(draft.input)):
            return None
        for line in self.recording.after(draft.previous.id):
            recorded = line["request"]["tool results"]
            if len(recorded) == len(draft.input) and all(map(_fits, draft.input, recorded)):
                return self._recorded(line)
        return None

    def _about_calls(self, exchange: Exchange) -> Json:
        """For a recording: the fingerprints of the files that the calls before this exchange read and changed."""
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

    def _difference_from_nearest(self, draft: Exchange, private: bool) -> str:
        wanted = outline(draft, private)
        held = [
            (draft.previous_id, outline(other, private))
            for other in self.journal.requests_after(draft.previous_id)
        ]
        if self.recording:
            held += [(line.get("previous"), line["request"]) for line in self.recording.lines.values()]
        if not held:
            return "nothing is stored for this point of the conversation"
        candidates = []
        for previous, request in held:
            changed = differences(wanted, request)
            if previous != draft.previous_id:
                changed.append("the conversation before it")
            candidates.append((len(changed), request.get("prompt") != wanted.get("prompt"), changed))
        _, _, changed = min(candidates, key=lambda candidate: candidate[:2])
        what = " and ".join(changed) or "--no-store, a long prompt's end, or how often the cell repeats it"
        return f"this request differs from the nearest stored one in {what}"


def _fits(result: StepDict, recorded_digest: str) -> bool:
    return result["result"] == NOT_KEPT or short_digest(result) == recorded_digest
