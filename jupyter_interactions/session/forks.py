"""What a kernel and its forked workers share: one budget, and one count of identical requests."""

import os
import tempfile
import threading
from collections import Counter

from ..turn.costs import Ledger
from ..turn.samples import Samples


class SharedLog:
    """Lines in a nameless file that every forked process inherits. Appending a line needs no lock."""

    def __init__(self) -> None:
        import fcntl  # only where there is fork

        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (open for as long as the process)
        fcntl.fcntl(self._file, fcntl.F_SETFL, os.O_APPEND)
        self._read = 0
        self._lock = threading.Lock()
        self._charged_elsewhere = 0.0
        self._requests: Counter[str] = Counter()
        self._own_place: dict[str, int] = {}

    def share_budget(self, ledger: Ledger) -> None:
        ledger.share = lambda dollars: self._append("charge", repr(dollars))
        ledger.charged_elsewhere = self.charged_elsewhere

    def charged_elsewhere(self) -> float:
        self.catch_up()
        return self._charged_elsewhere

    def count_request(self, request: str) -> int:
        """Which request of that name this is, among all the workers."""
        self._append("request", request)
        self.catch_up()
        return self._own_place[request]

    def enter_worker(self) -> None:
        self._lock = threading.Lock()

    def catch_up(self) -> None:
        with self._lock:
            size = os.fstat(self._file.fileno()).st_size
            data = os.pread(self._file.fileno(), size - self._read, self._read)
            data = data[: data.rfind(b"\n") + 1]
            self._read += len(data)
            for line in data.decode().splitlines():
                process, kind, value = line.split()
                is_own = int(process) == os.getpid()
                if kind == "charge" and not is_own:
                    self._charged_elsewhere += float(value)
                elif kind == "request":
                    self._requests[value] += 1
                    if is_own:
                        self._own_place[value] = self._requests[value]

    def _append(self, kind: str, value: str) -> None:
        os.write(self._file.fileno(), f"{os.getpid()} {kind} {value}\n".encode())


class WorkerSamples(Samples):
    """So that workers which ask the same thing get different samples."""

    def __init__(self, log: SharedLog, cell_run: str) -> None:
        super().__init__()
        self._log = log
        self._cell_run = cell_run

    def next_key(self, request_hash: str, *, may_share: bool = False) -> str:
        return f"{request_hash}.{self._log.count_request(f'{self._cell_run}:{request_hash}')}"
