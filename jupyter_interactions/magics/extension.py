"""Hooks the magics into a shell, and unhooks them."""

from contextlib import ExitStack
from typing import Any

from ..lab.link import ExtensionLink
from ..session.warmup import WarmUp
from ..settings import Interactions
from .cells import CellTracker
from .commands import InteractionMagics
from .complete import Completer
from .transform import PromptLine, prompt_cell

_KEPT = "_jupyter_interactions_kept"
"""The hidden variable that carries the settings and the spending from an unload to the next load."""


class Extension:
    """One load of the extension. `close` undoes all that it added to the shell."""

    def __init__(self, shell: Any) -> None:
        changed, kept = shell.user_ns.get(_KEPT, ({}, None))
        configured = shell.config.get("Interactions", {})
        settings = Interactions(
            parent=shell, **{name: changed[name] for name in changed.keys() - configured.keys()}
        )
        settings.observe(
            lambda change: changed.update({change.name: change.new}), settings.trait_names(config=True)
        )
        for namespace in (shell.user_ns, shell.user_ns_hidden):
            namespace.pop(_KEPT, None)
        if kept:
            kept.ledger.settings = settings

        def keep_for_next_load() -> None:
            configured = shell.config.get("Interactions", {})
            for name, value in settings.trait_values(config=True).items():
                if name in configured and configured[name] != value:  # it was refused, or changed since
                    del configured[name]
                    changed[name] = value
            shell.push({_KEPT: (changed, cells.kept)}, interactive=False)

        self.cells = cells = CellTracker(shell, settings, kept)
        self._undo = undo = ExitStack()
        undo.callback(keep_for_next_load)
        undo.callback(cells.close)
        self.warm_up = warm_up = WarmUp(lambda: cells.session)
        undo.callback(warm_up.busy)

        link = None
        if hasattr(shell, "kernel"):
            link = ExtensionLink(shell.kernel, cells, is_loaded=True)
            undo.callback(link.close)
        if cells.request().get("content", {}).get("silent"):  # the JupyterLab extension loads us with no cell
            warm_up.idle()

        def before(info: Any) -> None:
            warm_up.busy()
            cells.begin(getattr(info, "raw_cell", ""))
            if link:
                link.follow(busy=True)

        def after(result: Any) -> None:
            cells.end(result)
            if link:
                link.follow(busy=False)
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
            (shell.Completer.custom_matchers, Completer(cells, shell.Completer)),
            (transformers.cleanup_transforms, prompt_cell),
            (transformers.token_transformers, PromptLine),
        ):
            items.insert(0, item)
            undo.callback(items.remove, item)
        cells.take_in_saved_answers()

    def close(self) -> None:
        self._undo.close()
