"""Hooks the magics into a shell, and unhooks them."""

from contextlib import ExitStack
from typing import Any

from ..runtime.warmup import WarmUp
from ..settings import Interactions
from .bridge import Bridge
from .cells import CellTracker
from .commands import InteractionMagics
from .complete import Completer
from .transform import PromptLine, prompt_cell


class Extension:
    def __init__(self, shell: Any) -> None:
        settings = Interactions(parent=shell)
        self.cells = cells = CellTracker(shell, settings)
        self._undo = undo = ExitStack()
        undo.callback(lambda: cells.started.close() if cells.started else None)
        warm_up = WarmUp(lambda: cells.runtime)
        undo.callback(warm_up.busy)

        bridge = Bridge(shell.kernel, cells) if hasattr(shell, "kernel") else None
        if bridge:
            undo.callback(bridge.close)
        if cells.request().get("content", {}).get("silent"):  # the JupyterLab extension loads us with no cell
            warm_up.idle()

        def before(info: Any) -> None:
            warm_up.busy()
            cells.begin()
            if bridge:
                bridge.follow(busy=True)

        def after(result: Any) -> None:
            cells.end(result)
            if bridge:
                bridge.follow(busy=False)
            if cells.request().get("content", {}).get("allow_stdin", True):  # else no pause will follow
                warm_up.idle()

        for event, callback in (("pre_run_cell", before), ("post_run_cell", after)):
            shell.events.register(event, callback)
            undo.callback(shell.events.unregister, event, callback)

        magics = InteractionMagics(shell, cells)
        shell.register_magics(magics)
        undo.callback(shell.magics_manager.registry.pop, type(magics).__name__, None)
        undo.callback(shell.configurables.remove, magics)
        for kind, table in magics.magics.items():
            for name in table:
                undo.callback(shell.magics_manager.magics[kind].pop, name, None)

        transformers = shell.input_transformer_manager
        for items, item in (
            (shell.configurables, settings),
            (shell.Completer.custom_matchers, Completer(cells)),
            (transformers.cleanup_transforms, prompt_cell),
            (transformers.token_transformers, PromptLine),
        ):
            items.insert(0, item)
            undo.callback(items.remove, item)

    def close(self) -> None:
        self._undo.close()
