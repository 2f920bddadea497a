"""What a kernel keeps through `%reload_ext`, and hands to the processes that it forks."""

from collections import Counter
from dataclasses import dataclass, field

from ..conversation.cells import CellKey
from ..conversation.privacy import KernelPrivacy
from ..journal.calls import CallLog
from ..journal.ownership import name_for_unnamed
from ..journal.recording import Recording
from ..tools.code_runs import CodeRun
from ..turn.costs import Ledger
from .forks import SharedLog


@dataclass
class Kept:
    """The part of a session that belongs to the kernel, and not to one load of the extension."""

    ledger: Ledger
    kernel: str = field(default_factory=name_for_unnamed)
    """Tells this kernel from every other."""
    cells_without_id: int = 0
    sources_without_id: Counter[str] = field(default_factory=Counter)
    """How often a cell with no id has run, by the hash of its source."""
    cells_run: dict[CellKey, None] = field(default_factory=dict)
    """The cells that have run in this kernel, in the order of their first runs."""
    held_without_id: set[str] = field(default_factory=set)
    """The keys of the answers that cells with no id have had."""
    privacy: KernelPrivacy = field(default_factory=KernelPrivacy)
    calls: CallLog | None = None
    shared: SharedLog | None = None
    """Set once the kernel has forked."""
    recording: Recording | None = None
    code_runs: dict[tuple[str, int], CodeRun] = field(default_factory=dict)
    """By exchange, and the call's position in it."""
