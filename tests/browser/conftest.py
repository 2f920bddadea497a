import pytest
from jupyter_page import CHROMIUM, Notebook, browser, jupyter


@pytest.fixture(scope="module")
def chromium():
    if not CHROMIUM:
        pytest.skip("browser tests need chromium on PATH, or its path in CHROMIUM")
    with browser() as running:
        yield running


@pytest.fixture
def page(chromium):
    with chromium.new_context(
        viewport={"width": 1200, "height": 1100}, permissions=["clipboard-read", "clipboard-write"]
    ) as context:
        page = context.new_page()
        page.set_default_timeout(60_000)
        yield page


@pytest.fixture
def plain_lab(page, folder, environment):
    """Opens notebooks in JupyterLab with our extension disabled."""
    with jupyter(folder, environment, disabled=True) as url:
        yield lambda sources=None, name=None: Notebook(page, url, folder, sources, name)


@pytest.fixture
def lab(page, folder, environment):
    """Opens notebooks in JupyterLab with our extension. No script on the page may fail."""
    errors = []
    page.on("pageerror", lambda error: errors.append(error.stack))
    with jupyter(folder, environment) as url:
        yield lambda sources=None, name=None: Notebook(page, url, folder, sources, name)
    assert not [stack for stack in errors if "extensions/jupyter-interactions" in (stack or "")]
