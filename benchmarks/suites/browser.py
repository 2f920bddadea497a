"""JupyterLab in headless Chromium, with the extension and without."""

import time

from bench import HERE, Bench, median, report
from jupyter_page import LOAD, Notebook, browser, expect, jupyter

WATCH = """window.blocked = 0;
new PerformanceObserver(list => list.getEntries().forEach(task => (blocked += task.duration))).observe({type: 'longtask'})"""
SETTLED = "new Promise(done => requestIdleCallback(() => requestAnimationFrame(done)))"


def _measure(bench: Bench, disabled: bool) -> dict[str, float]:
    folder = bench.folder()
    with browser() as chromium, jupyter(folder, bench.environment(), disabled=disabled) as url:
        page = chromium.new_page()
        page.set_default_timeout(300_000)
        long = Notebook(page, url, folder, [LOAD, *(f"%gemini turn {n}" for n in range(200))])
        long.run_all()
        long.restart()
        started = time.perf_counter()
        long.run_all()
        replay = time.perf_counter() - started
        long.save()
        short = Notebook(
            page, url, folder, [LOAD, "%gemini warm", "%gemini size=100000 deltas=5000 pace=0.002"]
        )
        short.run(0, 1)

        def opened(_: int) -> float:
            started = time.perf_counter()
            short.command("docmanager:open", path=long.name)
            expect(
                page.locator(".jp-NotebookPanel:not(.lm-mod-hidden) .jp-RenderedMarkdown strong").nth(999)
            ).to_be_attached()
            page.evaluate(SETTLED)
            taken = time.perf_counter() - started
            short.js("panel.context.model.dirty = false; panel.dispose()")
            time.sleep(2)
            return taken

        time.sleep(2)
        page.evaluate(WATCH)
        short.run(2)
        time.sleep(3)
        blocked = page.evaluate("blocked") / 1000
        return {"blocked": blocked, "open": median(3, opened), "replay": replay}


def run(bench: Bench) -> None:
    size = sum(file.stat().st_size for file in (HERE.parent / "labextension/dist/static").glob("*.js"))
    report("The extension's bundle", size / 1000, "KB", 100)
    ours, plain = _measure(bench, False), _measure(bench, True)
    report("Opening 200 answers", ours["open"], "s", plain["open"] * 1.2, no_extension=plain["open"])
    report(
        "Restart & Run All of 200 answers, in the browser", ours["replay"], "s", no_extension=plain["replay"]
    )
    report("Streaming 100 KB: page blocked", ours["blocked"], "s", 1, no_extension=plain["blocked"])
