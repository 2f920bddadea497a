"""JupyterLab in headless Chromium."""

import json
import os
import re
import shutil
import socket
import subprocess
import sys
import uuid
from contextlib import contextmanager

import nbformat
import psutil
from harness import until
from playwright.sync_api import expect, sync_playwright

CHROMIUM = os.environ.get("CHROMIUM") or shutil.which("chromium") or shutil.which("google-chrome")
QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync",
         "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"]  # fmt: skip
LOAD = "%load_ext jupyter_interactions"
expect.set_options(timeout=30_000)


@contextmanager
def browser():
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET) as chromium,
    ):
        yield chromium


@contextmanager
def jupyter(folder, environment, *, disabled=False, windowing="none", command=("-m", "jupyterlab")):
    """A Jupyter server on loopback. Gives its address."""
    config = folder.parent / f"config-{uuid.uuid4().hex}"
    settings = {
        "apputils-extension/notification": {"fetchNews": "false", "checkForUpdates": False},
        "notebook-extension/tracker": {"windowingMode": windowing},
    }
    for name, values in settings.items():
        path = config / "lab/user-settings/@jupyterlab" / f"{name}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values), "utf-8")
    (config / "labconfig").mkdir()
    page_config = {"exposeAppInBrowser": True, "disabledExtensions": {"jupyter-interactions": disabled}}
    (config / "labconfig/page_config.json").write_text(json.dumps(page_config), "utf-8")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [f"--port={port}", "--ip=127.0.0.1", "--no-browser", "--allow-root", "--IdentityProvider.token=test",
               "--LabApp.extension_manager=readonly", "--LabApp.news_url=None",
               "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate"]  # fmt: skip
    log = config / "log.txt"
    with log.open("wb") as file:
        variables = environment | {"JUPYTER_CONFIG_DIR": str(config)}
        process = subprocess.Popen(
            [sys.executable, *command, *options], cwd=folder, env=variables, stdout=file, stderr=file
        )
    try:
        until(lambda: b"is running at" in log.read_bytes() or process.poll() is not None, 90)
        assert process.poll() is None, log.read_text("utf-8")
        yield f"http://127.0.0.1:{port}"
    finally:
        for member in (
            [*psutil.Process(process.pid).children(recursive=True), process] if process.poll() is None else ()
        ):
            member.kill()
        process.wait()


class Notebook:
    def __init__(self, page, url, folder, sources=None, name=None, app="lab"):
        self.page, self.name = page, name or f"{uuid.uuid4().hex[:8]}.ipynb"
        self.path = folder / self.name
        if sources is not None:
            cells = [nbformat.v4.new_code_cell(cell) if isinstance(cell, str) else cell for cell in sources]
            kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
            nbformat.write(nbformat.v4.new_notebook(cells=cells, metadata=kernel), self.path)
        where = f"lab/workspaces/{uuid.uuid4().hex[:8]}/tree" if app == "lab" else "notebooks"
        page.goto(f"{url}/{where}/{self.name}?token=test")
        self.ready()

    def ready(self):
        self.page.wait_for_function(
            "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'"
        )
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def js(self, body):
        return self.page.evaluate(
            f"async () => {{ const app = jupyterapp, panel = app.shell.currentWidget; {body} }}"
        )

    def command(self, name, wait=True, **arguments):
        self.js(f"{'await' if wait else 'void'} app.commands.execute({name!r}, {json.dumps(arguments)})")

    def cell(self, index):
        return self.page.locator(".jp-NotebookPanel:not(.lm-mod-hidden) .jp-Cell").nth(index)

    def output(self, index):
        return self.cell(index).locator(".jp-Cell-outputArea")

    def select(self, index):
        self.js(f"panel.content.activeCellIndex = {index}; panel.content.deselectAll()")

    def edit(self, index, source):
        self.js(f"panel.content.widgets[{index}].model.sharedModel.setSource({json.dumps(source)})")

    def insert(self, index, source):
        self.js(
            f"panel.model.sharedModel.insertCell({index}, {{cell_type: 'code', source: {json.dumps(source)}}})"
        )

    def run(self, *indexes, wait=True):
        for index in indexes:
            self.select(index)
            self.command("notebook:run-cell", wait)

    def press(self, index, name):
        self.cell(index).hover()
        self.cell(index).get_by_role("button", name=name, exact=True).click()

    def sources(self):
        return self.js("return panel.content.widgets.map(cell => cell.model.sharedModel.getSource())")

    def panel(self):
        self.command("jupyter-interactions:show-panel")
        return self.page.get_by_role("region", name="Gemini Conversation")

    def reload(self):
        self.page.reload()
        self.page.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.isReady")
        expect(self.page.locator("#jupyterlab-splash")).to_have_count(0)

    def run_all(self):
        self.command("notebook:run-all-cells")

    def restart(self):
        self.js("await panel.sessionContext.restartKernel()")
        self.ready()

    def save(self):
        self.js("await panel.context.save()")
        return nbformat.read(self.path, 4)

    def theme(self, name):
        self.command("apputils:change-theme", theme=f"JupyterLab {name}")
        expect(self.page.locator("body")).to_have_attribute("data-jp-theme-name", re.compile(name))
        self.ready()
