"""Everything that one kernel holds."""

import os
import secrets
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from .. import server
from ..agents.catalogue import Catalogue, CatalogueReader
from ..api.agents import AgentsApi
from ..api.endpoint import Endpoint
from ..api.keys import keys_in_files
from ..api.models import MANAGED_AGENTS
from ..background_loop import BackgroundLoop
from ..conversation.cell_source import statements_in
from ..conversation.cells import CellInfo, CellKey, RunningCell, cell_id
from ..conversation.node import stored_cell
from ..conversation.privacy import Page, PrivacyRules
from ..conversation.privacy_records import PrivacyStore
from ..conversation.saved_page import SavedPage
from ..conversation.store import NodeStore
from ..conversation.tree import MAIN, Tree
from ..errors import InteractionsError, SetupError, StorageError
from ..jobs.cards import JobCards
from ..jobs.manager import JobManager
from ..journal.calls import CallLog
from ..journal.carried import Carried
from ..journal.database import Database
from ..journal.earlier_keys import EarlierKeys
from ..journal.exchange import Exchange
from ..journal.exchanges import Journal
from ..journal.holdings import Holdings
from ..journal.ownership import Owner
from ..journal.received import ReceivedTable
from ..journal.recording import Recording
from ..journal.replay import Replay
from ..journal.sent import SentLog
from ..kernel_queue import Caller, KernelQueue
from ..live_page import LivePage, PageLine
from ..masking import remember_key
from ..notebook_files import CARRIES_ANSWERS, holds, stamp_of
from ..prompts import notebooks
from ..prompts.history import describe_error
from ..questions import Question
from ..settings import PREFIX, Interactions, path_of
from ..steps import digest
from ..tools.approval import Approvals
from ..tools.mcp import McpPool
from ..tools.workspace import Workspace, project_folders
from ..turn.budget import Budget
from ..turn.connections import Connections
from ..turn.context import CellRun, TurnContext
from ..turn.costs import Ledger
from ..turn.estimates import Estimator
from ..turn.samples import CellSamples, Samples
from ..turn.sending import StreamSender
from ..turn.uploads import Uploads
from ..views.frontend import Frontend
from ..views.output import captured
from .forks import SharedLog, WorkerSamples
from .kept import Kept
from .saved_answers import Running, SavedAnswers, SavedView

T = TypeVar("T")


class Session:
    """One kernel's services: its threads, journal, tree, budget and jobs. A turn gets its share by `context`."""

    def __init__(
        self, shell: Any, settings: Interactions, folder: Path, notebook: str | None, kept: Kept | None = None
    ) -> None:
        self.shell = shell
        self.settings = settings
        self.folder = folder
        """The notebook's folder. It stays where it is when the user changes directory."""
        self.loop = BackgroundLoop()
        self.queue = KernelQueue(self.loop, captured)
        self.kept = kept or Kept(Ledger(settings))
        self.ledger = self.kept.ledger
        self.budget = Budget(self.ledger)
        self.connections = Connections(self.folder, server.fetch_model, server.ServerProcess)
        self.journal = Journal(Database(self.settings.journal_folder(self.folder)))
        self._file_name = notebook
        self.tree = Tree(NodeStore(self.journal, self._journal_name(notebook, folder), self.kept.cells_run))
        self._rename()
        self._saved_page = SavedPage()
        self.saved_answers = SavedAnswers(self.journal)
        self._running = Running(None, "", 0)
        self._saved: SavedView | None = None
        self.privacy = PrivacyRules(PrivacyStore(self.tree.store), self.kept.privacy, self._read_saved_page)
        notebooks.known_private_cells = self.privacy.private_cells
        self.calls = self.kept.calls = self.kept.calls or CallLog(self.journal)
        self.calls.journal = self.journal
        self.sent = SentLog(folder)
        self._earlier_keys = EarlierKeys(self.journal)
        self.uploads = Uploads(self.journal)
        self.estimator = Estimator(self.uploads.paths)
        self.approvals = Approvals(folder)
        self.jobs = JobManager(self.journal, self.loop, lambda: self.context(MAIN, self.caller(is_job=True)))
        self.cards = JobCards(self.jobs)
        self.mcp = McpPool(self.approvals)
        self._catalogue_reader = CatalogueReader(folder)
        self.active_skills: set[Path] = set()
        """The folders of the skills that turns have activated."""
        self.errors: dict[CellKey, str] = {}
        """The tracebacks of the cells that failed, by cell, oldest first."""
        self.cell_run = CellRun(self._unique_key(self.tree.cell.key))
        self.samples = Samples()
        self.page: Page | None = None
        """The code cells that the extension sent with the running cell."""
        self.page_line: PageLine | None = None
        self.live_page: LivePage | None = None
        self._run_name = secrets.token_hex(4)
        self._named: str | None = None
        self._shared: SharedLog | None = None
        self._forking = ExitStack()
        self._unsaved: dict[str, Exchange] = {}
        self.settings.observe(self._move_journal, "journal_dir")

    @property
    def frontend(self) -> Frontend:
        return Frontend.of(self.shell)

    @property
    def recording(self) -> Recording | None:
        return self.kept.recording

    @property
    def notebook_path(self) -> Path | None:
        if self._file_name:
            return self.folder / self._file_name
        return None

    @property
    def saved(self) -> SavedView:
        """What the notebook's file holds for the running cell."""
        if self._saved is None:
            names = {path: self._journal_name(path.name, path.parent) for path in self._files_it_may_be()}
            self._saved = self.saved_answers.view(names, self._running)
        return self._saved

    def take_in_saved_answers(self) -> None:
        """Before any cell is run and saved without its output."""
        if self.notebook_path and holds(self.notebook_path, CARRIES_ANSWERS):
            with suppress(StorageError):  # a prompt meets the same fault, and reports it in its cell
                self.saved_answers.take_in(self.notebook_path, self.tree.store.notebook)

    def begin_cell(self, cell: RunningCell, deleted: Sequence[str] = (), page: Page | None = None) -> None:
        self.queue.apply_posted()
        self._running, self._saved = Running(cell_id(cell.key), cell.source, self._repeat_of(cell)), None
        self.samples, self._run_name = self._samples_for(cell, page), secrets.token_hex(4)
        self.tree.begin(cell, deleted)
        self.page, self.live_page = page, None
        if page and self.page_line:
            self.live_page = LivePage(self.page_line, str(cell.key))
        self.kept.cells_run.setdefault(cell.key)
        self.cell_run = CellRun(self._unique_key(cell.key), cell.source, partial(self._is_below, cell))
        chain = MAIN
        with suppress(StorageError):  # a prompt meets the same fault, and reports it in its cell
            if statements_in(cell.source):
                chain = self.tree.chain()
        self.privacy.begin_cell(cell.key, cell.source, chain, page, deleted)
        with suppress(StorageError):
            self.privacy.note_source()

    def end_cell(self, *, succeeded: bool) -> None:
        with suppress(StorageError):
            self.privacy.end_cell(succeeded=succeeded)
            self.samples.end(succeeded=succeeded)

    def follow_page(self, name: str, cells: Sequence[CellInfo]) -> None:
        """Take in the page as it was when a cell was run."""
        with suppress(StorageError):  # it is tried again with the next cell
            self.name_notebook(name, cells)
            self.queue.apply_posted()
            self.tree.follow_page(cells)

    def name_notebook(self, name: str, cells: Sequence[CellInfo]) -> None:
        """A name whose file is gone was renamed; one whose file is still there was copied."""
        store = self.tree.store
        if name != self._named:
            earlier = {store.notebook, *store.notebooks_with({cell.id for cell in cells})}
            self._file_name = self._named = name
            self._rename()
            for old in earlier - {store.notebook}:
                if not os.path.exists(self.folder / old):  # noqa: PTH110 (never raises)
                    store.tables.rename_notebook(old, store.notebook)
                    self.sent.rename(old, store.notebook)
            self.take_in_saved_answers()

    def remember_keys(self) -> None:
        """A key in a `.env` file is masked even while a variable overrides it."""
        with suppress(SetupError):
            for key, _ in keys_in_files(self.folder):
                remember_key(key)

    def note_error(self, error: BaseException, source: str = "") -> None:
        """Keep a cell's error for `@error`, unless it is one of ours or an interrupt."""
        if isinstance(error, Exception) and not isinstance(error, InteractionsError):
            self.errors.pop(self.tree.cell.key, None)
            self.errors[self.tree.cell.key] = describe_error(error, source)
            for cell in list(self.errors)[:-50]:
                del self.errors[cell]

    def catalogue(self) -> Catalogue:
        return self._catalogue_reader.catalogue(reserved=("main", *MANAGED_AGENTS))

    def workspace(self) -> Workspace:
        return Workspace(
            project_folders(self.folder)[-1], self.journal.database.folder.resolve(), self.active_skills
        )

    def replay(self, chain: str, carried: Carried | None = None) -> Replay:
        return Replay(
            self.journal,
            self.calls,
            self.sent,
            self._earlier_keys,
            self.recording,
            Owner(self.tree.store.notebook, chain),
            self.settings.offline or self.frontend.kind == "notebook",
            self._unsaved,
            self.saved.notebooks,
            carried,
        )

    def caller(self, *, is_job: bool = False) -> Caller:
        frontend = self.frontend
        if frontend.can_ask:
            return Caller(self.queue, self._ask, is_job)
        return Caller(self.queue, None, is_job)

    def context(
        self, chain: str, caller: Caller, approved: bool = False, carried: Carried | None = None
    ) -> TurnContext:
        self.connections.look_for_key_again()
        return TurnContext(
            settings=self.settings,
            ledger=self.ledger,
            budget=self.budget,
            replay=self.replay(chain, carried),
            uploads=self.uploads,
            estimator=self.estimator,
            connections=self.connections,
            sender=StreamSender(),
            caller=caller,
            cell=self.cell_run,
            samples=self.samples,
            approved=approved,
        )

    def run(self, command: Callable[[TurnContext], Coroutine[Any, Any, T]], chain: str = MAIN) -> T:
        """Run something other than a turn on the background loop, and wait for it."""
        context = self.context(chain, self.caller())
        return self.queue.run(command(context), context.caller)

    def call_agents_api(self, endpoint: Endpoint, action: Callable[[AgentsApi], Awaitable[T]]) -> T:
        async def call(context: TurnContext) -> T:
            return await action(await context.agents_api(endpoint))

        return self.run(call)

    def before_fork(self) -> None:
        """SQLite must be between transactions, or the worker would find its files locked for ever."""
        self._shared = self.kept.shared = self.kept.shared or SharedLog()
        self._shared.share_budget(self.ledger)
        self._shared.catch_up()
        for database in (self.journal.database, self.sent.database):
            self._forking.enter_context(database.lock)

    def after_fork(self) -> None:
        self._forking.close()

    def for_worker(self) -> "Session":
        """In a forked process: the same settings, budget, privacy and history, with threads and files of its own."""
        worker = Session(None, self.settings, self.folder, self._file_name, self.kept)
        assert self._shared
        self._shared.enter_worker()
        worker.tree, worker.privacy, worker.cell_run = self.tree, self.privacy, self.cell_run
        worker._saved = self._saved
        worker.tree.is_frozen = worker.privacy.is_frozen = True
        worker.tree.store.tables.journal = worker.journal
        worker.samples, worker._run_name = WorkerSamples(self._shared, self._run_name), self._run_name
        return worker

    def close(self) -> None:
        self.tree.on_change = self.jobs.on_change = lambda: None
        self.jobs.close()
        self.loop.close(self.connections.close())
        self.queue.apply_posted()
        if self.journal.database.is_behind:
            self.journal.database.write()
        self.journal.database.close()
        self.sent.database.close()
        self.settings.unobserve(self._move_journal, "journal_dir")

    def _ask(self, question: Question) -> str | None:
        """In the cell that is running now, which for a job is the one that waits for it."""
        return self.frontend.ask(question, self.live_page, self.queue.tick)

    def _journal_name(self, file_name: str | None, folder: Path) -> str:
        """What the journal calls a notebook. One that serves several folders needs the whole path."""
        if not file_name:
            return self.kept.kernel
        if self.journal.database.folder.resolve().is_relative_to(folder.resolve()):
            return file_name
        return str(folder.resolve() / file_name)

    def _files_it_may_be(self) -> list[Path]:
        kind, own = self.frontend.kind, self.notebook_path
        if kind == "notebook" and own and stamp_of(own):
            return [own]
        if self.settings.notebook:
            if not stamp_of(named := self.folder / path_of(self.settings.notebook)):
                raise SetupError(
                    f"{PREFIX}NOTEBOOK names {named}, and there is no such file.\nCorrect it, or unset it."
                )
            return [named]
        if not self.frontend.saves_outputs:
            return []
        found = self.saved_answers.with_cell(self.folder, self._running)
        return [path for path in found if path == own] or found

    def _repeat_of(self, cell: RunningCell) -> int:
        if cell_id(cell.key):
            return 0
        source = digest(cell.source.strip())
        self.kept.sources_without_id[source] += 1
        return self.kept.sources_without_id[source] - 1

    def _read_saved_page(self) -> Page | None:
        if self.notebook_path is None:
            return None
        return self._saved_page.read(self.notebook_path)

    def _unique_key(self, cell: CellKey) -> str:
        """A cell with no id has only a number, which other kernels use too."""
        return cell_id(cell) or f"{stored_cell(cell)} of {self.kept.kernel}"

    def _samples_for(self, cell: RunningCell, page: Page | None) -> CellSamples:
        store = self.tree.store

        def is_present(other: str) -> bool:
            if page is None:
                return self.tree.holds_turns(other)
            on_page = any(info.id == other and (info.source or info.shown) for info in page.cells)
            return on_page and (other not in self.tree.runs or self.tree.holds_turns(other))

        def holdings() -> Holdings:
            return Holdings(self.journal, store.notebook)

        return CellSamples(
            cell_id(cell.key),
            holdings,
            store.is_same_cell,
            is_present,
            self.kept.held_without_id,
            lambda: self.saved.shown,
        )

    def _is_below(self, cell: RunningCell, other: str) -> bool:
        """Without the extension, a cell is below those that ran before it first did in this kernel."""
        if cell.above is not None:
            return any(above.id == other for above in cell.above)
        ran = [*self.kept.cells_run, cell.key]
        return other in map(self._unique_key, ran[: ran.index(cell.key)])

    def _move_journal(self, _: object) -> None:
        earlier, name = self.journal.database, self.tree.store.notebook
        self.journal.database = Database(self.settings.journal_folder(self.folder))
        with closing(earlier), suppress(StorageError):
            new_name = self._journal_name(self._file_name, self.folder)
            ReceivedTable(self.journal).take_over(earlier, name, new_name)
        self.kept.held_without_id.clear()
        self.saved_answers.read_again()
        self._saved = None
        self._rename()

    def _rename(self) -> None:
        store = self.tree.store
        store.notebook = self._journal_name(self._file_name, self.folder)
        if self._file_name and store.notebook != self._file_name:  # journal 1 had only the file's name
            store.tables.rename_notebook(self._file_name, store.notebook)
