"""Everything that one kernel holds."""

import json
import os
from collections import Counter
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from pathlib import Path
from typing import Any, TypeVar

from .. import server
from ..agents.catalogue import Catalogue, Library
from ..api.endpoint import Endpoint
from ..api.managed import Managed
from ..conversation.connections import Connections
from ..conversation.database import Database
from ..conversation.engine import Engine
from ..conversation.exchange import Exchange
from ..conversation.journal import Journal
from ..conversation.memory import Memory
from ..conversation.node import NodeStore
from ..conversation.recording import Recording
from ..conversation.scope import Scope
from ..conversation.spending import Ledger
from ..conversation.tree import Above, Cell, Tree
from ..conversation.uploads import Uploads
from ..errors import InteractionsError, Interrupted, OfflineError
from ..prompts.history import describe_error
from ..settings import MANAGED_AGENTS, Interactions
from ..tools.approval import Approvals
from ..tools.mcp import McpPool
from ..tools.workspace import Workspace, project_folders
from ..views.frontend import Frontend
from ..views.output import muted
from .board import Board
from .desk import Desk, Visitor

T = TypeVar("T")


class Runtime:
    def __init__(self, shell: Any, settings: Interactions, folder: Path, notebook: str) -> None:
        self.shell = shell
        self.settings = settings
        self.folder = folder
        """The notebook's folder. It stays where it is when the user changes directory."""
        self.engine = Engine()
        self.desk = Desk(muted)
        self.ledger = Ledger(self.settings)
        self.connections = Connections(self.folder, server.fetch_model, server.ServerProcess)
        self.journal = Journal(Database(self.settings.journal_folder(self.folder)))
        self.tree = Tree(NodeStore(self.journal, notebook))
        self.uploads = Uploads(self.journal)
        self.approvals = Approvals(folder)
        self.board = Board(self)
        self.mcp = McpPool(self.approvals)
        self._library = Library(folder)
        self._active_skills: set[Path] = set()
        self.errors: dict[str, str] = {}
        """The tracebacks of the cells that failed, by cell, oldest first."""
        self.recording: Recording | None = None
        self.ordinals: Counter[str] = Counter()
        self._named = ""
        self._unsaved: dict[str, Exchange] = {}
        self.settings.observe(self._move_journal, "journal_dir")

    @property
    def frontend(self) -> Frontend:
        return Frontend.of(self.shell)

    def begin_cell(self, cell: Cell, deleted: Sequence[str] = ()) -> None:
        self.ordinals = Counter()
        self.tree.begin(cell, deleted)

    def name_notebook(self, name: str, cells: Sequence[Above]) -> None:
        """A name whose file is gone was renamed; one whose file is still there was copied."""
        store = self.tree.store
        if name != self._named:
            earlier = {store.notebook, *store.notebooks_with({cell.id for cell in cells})} - {name}
            store.notebook = self._named = name
            for old in earlier:
                if not os.path.exists(self.folder / old):  # noqa: PTH110 (never raises)
                    store.take_over(old)

    def note_error(self, error: BaseException, source: str = "") -> None:
        """Keep a cell's error for `@error`, unless it is one of ours or an interrupt."""
        if isinstance(error, Exception) and not isinstance(error, InteractionsError):
            self.errors.pop(self.tree.cell.id, None)
            self.errors[self.tree.cell.id] = describe_error(error, source)
            for cell in list(self.errors)[:-50]:
                del self.errors[cell]

    def catalogue(self) -> Catalogue:
        return self._library.catalogue(reserved=("main", *MANAGED_AGENTS))

    def workspace(self) -> Workspace:
        return Workspace(
            project_folders(self.folder)[-1], self.journal.database.folder.resolve(), self._active_skills
        )

    def owner(self, chain: str) -> str:
        return json.dumps([self.tree.store.notebook, chain])

    def memory(self, chain: str) -> Memory:
        return Memory(self.journal, self.recording, self.owner(chain), self.settings.offline, self._unsaved)

    def visitor(self, *, background: bool = False) -> Visitor:
        return Visitor(self.desk, self.frontend, background=background)

    def scope(self, chain: str, visitor: Visitor, approved: bool = False) -> Scope:
        connect = self.connections.connect
        return Scope(
            self.settings,
            self.ledger,
            self.memory(chain),
            self.uploads,
            connect,
            visitor,
            self.ordinals,
            approved,
        )

    def run(self, coroutine: Coroutine[Any, Any, T], visitor: Visitor) -> T:
        """Run a short task on the engine, and wait for it."""
        work = self.engine.start(coroutine)
        try:
            self.desk.wait(work.future, [visitor])
        except KeyboardInterrupt:
            work.cancel()
            raise Interrupted("Stopped.") from None
        return work.future.result()

    def manage(self, endpoint: Endpoint, action: Callable[[Managed], Awaitable[T]]) -> T:
        """Run a call about managed agents or their sandboxes, and wait for it."""
        if self.settings.offline:
            raise OfflineError(
                "Offline, and this needs the service.\nRun: %config Interactions.offline = False"
            )
        visitor = self.visitor()

        async def run() -> T:
            return await action(
                Managed(await self.connections.connect(endpoint, visitor), self.settings.retries)
            )

        return self.run(run(), visitor)

    def close(self) -> None:
        self.board.close()
        self.engine.close(self.connections.close())
        self.journal.database.close()

    def _move_journal(self, _: object) -> None:
        self.journal.database.close()
        self.journal.database = Database(self.settings.journal_folder(self.folder))
