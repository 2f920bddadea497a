"""Hooks the magics into a shell, and unhooks them."""

from contextlib import ExitStack
from typing import Any

from ..runtime.state import Runtime
from ..runtime.warmup import WarmUp
from .cells import CellTracker
from .commands import InteractionMagics
from .transform import PromptLine, prompt_cell


class Extension:
    def __init__(self, shell: Any) -> None:
        self.runtime = runtime = Runtime(shell)
        self._undo = undo = ExitStack()
        undo.callback(runtime.close)
        cells, warm_up = CellTracker(shell, runtime), WarmUp(runtime)
        undo.callback(warm_up.busy)

        def before(info: Any) -> None:
            warm_up.busy()
            cells.begin(info.raw_cell)

        def after(result: Any) -> None:
            cells.end()
            warm_up.idle()

        for event, callback in (("pre_run_cell", before), ("post_run_cell", after)):
            shell.events.register(event, callback)
            undo.callback(shell.events.unregister, event, callback)

        magics = InteractionMagics(shell, runtime, cells)
        shell.register_magics(magics)
        undo.callback(shell.magics_manager.registry.pop, type(magics).__name__, None)
        undo.callback(shell.configurables.remove, magics)
        for kind, table in magics.magics.items():
            for name in table:
                undo.callback(shell.magics_manager.magics[kind].pop, name, None)

        transformers = shell.input_transformer_manager
        for items, item in (
            (shell.configurables, runtime.settings),
            (transformers.cleanup_transforms, prompt_cell),
            (transformers.token_transformers, PromptLine),
        ):
            items.insert(0, item)
            undo.callback(items.remove, item)

    def close(self) -> None:
        self._undo.close()
