import threading

import pytest
from harness import TOKEN, Kernel, clean_environment
from hypothesis import settings

from jupyter_interactions.server import Script, Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

RESET = """
%unload_ext jupyter_interactions
__import__("gc").freeze()  # or the reset would go through every loaded library, twice
%reset -f
__import__("gc").unfreeze()
import logging as _logging, os as _os
_logging.root.handlers.clear(); _logging.getLogger("jupyter_interactions").setLevel(0)
_os.environ.clear(); _os.environ.update({environment!r}); _os.chdir({folder!r})
get_ipython().config.pop("Interactions", None)
%load_ext jupyter_interactions
"""


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "chromium" in item.fixturenames:
            item.add_marker("browser")


@pytest.fixture
def server():
    running = Server(Script(), token=TOKEN, remember=10_000).__enter__()
    running.rules = running.service.source.rules
    running.requests, running.bodies = running.service.requests, running.service.bodies
    running.quirks = running.service.quirks
    yield running
    threading.Thread(target=running.__exit__).start()  # it takes 0.2 s, for which the next test need not wait


@pytest.fixture
def gate():
    """Holds the replies of the rules that carry it, until the test calls `gate.set()`."""
    return threading.Event()


@pytest.fixture
def home(tmp_path):
    (tmp_path / "home").mkdir()
    return tmp_path / "home"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "project" / ".git").mkdir(parents=True)
    return tmp_path / "project"


@pytest.fixture
def environment(server, home, folder):
    notebook = folder / "notebook.ipynb"
    return clean_environment(
        home, GEMINI_API_KEY=TOKEN, GOOGLE_GEMINI_BASE_URL=server.url, JPY_SESSION_NAME=notebook
    )


@pytest.fixture(scope="session")
def _kernels():
    kernels = []
    yield kernels
    for kernel in kernels:
        kernel.kill()


@pytest.fixture
def nb(_kernels, environment, folder, tmp_path_factory):
    """A real kernel that tests share, to save its start. `restart()` reloads the extension in an empty namespace."""
    if _kernels and not all(run.idle for run in _kernels[0].runs.values()):
        _kernels.pop().kill()
    if not _kernels:
        place = tmp_path_factory.mktemp("kernel")
        _kernels.append(Kernel(place, clean_environment(place)))
    kernel = _kernels[0]

    def restart(**variables):
        changed = {name: str(value) for name, value in (environment | variables).items() if value is not None}
        kernel.run(RESET.format(environment=changed, folder=str(folder)))
        kernel.runs.clear()
        kernel.comms.clear()

    kernel.restart, kernel.folder = restart, folder
    restart()
    return kernel


@pytest.fixture
def new_kernel(environment, folder):
    """Starts a kernel of its own, with the extension loaded."""
    kernels = []

    def start(**variables):
        changed = {name: str(value) for name, value in (environment | variables).items() if value is not None}
        kernels.append(Kernel(folder, changed))
        kernels[-1].run("%load_ext jupyter_interactions")
        return kernels[-1]

    yield start
    for kernel in kernels:
        kernel.kill()
