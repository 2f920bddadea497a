"""Tools that look at the user's variables, and run code among them."""

import inspect
import os
from collections.abc import Mapping
from typing import Any

from ..errors import ToolError
from ..prompts.lookup import PATH, follow
from ..questions import Question
from ..steps import Json, plots_in, text_in
from ..turn.later_edits import left_by_later_edit
from ..turn.tool import CELL_TOOLS, Call, KeepEarlierResult
from .approval import Approvals, Denied, refuse_mask
from .code_runs import CodeRun, Fingerprints, fingerprints_of, names_taken
from .execution import LARGEST_OUTPUT, Execution, as_python, execute
from .fingerprints import variable_fingerprint, variable_key, watching_files
from .functions import as_result, bounded

RAN_HERE = "Ran in this kernel:"


class KernelTools:
    """The tools that work on the kernel's thread."""

    def __init__(
        self,
        shell: Any,
        namespace: dict[str, Any],
        approvals: Approvals,
        runs: dict[tuple[str, int], CodeRun],
    ) -> None:
        self._shell = shell
        self._namespace = namespace
        self._approvals = approvals
        self._runs = runs

    async def list_variables(self, call: Call) -> str:
        """List the notebook's variables, with each one's type and size."""

        def describe(name: str, value: Any) -> str:
            description = f"{name}: {type(value).__name__}"
            if hasattr(type(value), "shape") and isinstance(shape := getattr(value, "shape", None), tuple):
                return f"{description}, shape {tuple(shape)}"
            if isinstance(value, str | list | tuple | dict | set):
                return f"{description}, length {len(value):,}"
            return description

        def listing() -> str:
            return "\n".join(
                describe(*item) for item in sorted(variables(self._shell, self._namespace).items())
            )

        return bounded(await call.context.caller.call(listing), LARGEST_OUTPUT) or "There are no variables."

    async def inspect_variable(self, call: Call, name: str) -> str | list[Json]:
        """Show a variable: a table's columns and rows, a figure's image, a function's source.

        `name` may have attributes and keys, such as `results['a'].shape`, but no calls.
        """

        def look() -> str | list[Json]:
            known, found = variables(self._shell, self._namespace), PATH.fullmatch(name)
            if found:
                call.saw[variable_key(found["root"])] = str(variable_fingerprint(found["root"], known))
            if not found or found["root"] not in known or "._" in name:
                raise ToolError(f"There is no variable {name}. list_variables gives their names.")
            ends = [n for n, mark in enumerate(name) if mark in ".[" and PATH.fullmatch(name[:n])]
            # This tool asks nothing, so it must not reach beyond the variables.
            for end in [*ends, len(name)]:
                value = follow(name[:end], known)
                if inspect.ismodule(value) or inspect.isframe(value) or value is os.environ:
                    raise ToolError(f"{name[:end]} is not the user's data, so it cannot be inspected.")
            if isinstance(value, os.PathLike):
                value = repr(value)
            return as_result(value)

        result: str | list[Json] = await call.context.caller.call(look)
        return result

    async def run_python(self, call: Call, code: str) -> str | list[Json]:
        """Run Python in the user's notebook, among their variables, after they approve it.

        Returns what it prints, its last expression's value, and its plots. The code does not stay in the notebook.
        """
        try:
            execution = await self.run_once(call, "run_python", code, "wants to run this in your kernel")
        except KeepEarlierResult:
            call.state.charts += self.charts_of(call)
            raise
        call.state.charts += execution.charts
        if _failed_alike(call, execution):
            raise KeepEarlierResult
        return execution.result()

    def charts_of(self, call: Call) -> list[Json]:
        """For a replayed call that did not run."""
        assert call.exchange and call.earlier
        if run := self._runs.get((call.exchange.id, call.position)):
            return run.charts
        return plots_in(call.earlier.result or call.result(""))

    async def run_once(self, call: Call, tool: str, code: str, title: str) -> Execution:
        """After approval. A replayed call raises `KeepEarlierResult` if it has run in this kernel, or is refused."""
        assert call.exchange
        refuse_mask(call)
        place = (call.exchange.id, call.position)
        run = self._runs.get(place)
        if call.earlier and run and run.after is not None and not await self._is_due_again(call, run):
            call.state.shown_code.append(("Had already run in this kernel:", code))
            raise KeepEarlierResult
        await self._approve(call, tool, title, code, was_interrupted=run is not None and run.after is None)
        if call.replayed:
            call.state.shown_code.append((RAN_HERE, code))
        return await self.run(call, code)

    async def run(self, call: Call, code: str) -> Execution:
        """Run code that has been approved, and note which variables and files it changed."""
        assert call.exchange
        place, left = (call.exchange.id, call.position), Fingerprints()

        def run_and_note() -> Execution:
            self._runs[place] = run = CodeRun.begin(as_python(self._shell, code), self._namespace)
            execution = execute(self._shell, self._namespace, code)
            run.after, run.charts = fingerprints_of(set(run.before), self._namespace), execution.charts
            left.update(run.after.items() - run.before.items())
            return execution

        with watching_files(call, self._approvals.root):
            execution: Execution = await call.context.caller.call(run_and_note)
        is_in_a_cell = (
            call.step.get("name") in CELL_TOOLS
        )  # which leaves the same values in every later kernel
        for name, fingerprint in left.items():
            call.note_change(variable_key(name), str(fingerprint), outlives_kernel=is_in_a_cell)
        return execution

    def inputs_now(self, code: str) -> Fingerprints:
        """The variables that the code takes from the kernel, as they are now."""
        return fingerprints_of(names_taken(as_python(self._shell, code)), self._namespace)

    def names_in(self, code: str) -> set[str]:
        return set(CodeRun.begin(as_python(self._shell, code), {}).before)

    async def _approve(self, call: Call, tool: str, title: str, code: str, *, was_interrupted: bool) -> None:
        again = ", where it was interrupted before" if was_interrupted else ""
        question = Question(call.spec.who, f"{title}{again}:", code, "python")
        must_ask = was_interrupted or (call.was_denied and not call.context.approved)
        try:
            await self._approvals.require_once(call, tool, question, must_ask=must_ask)
        except Denied:
            if call.earlier is None:
                raise
            if not call.was_denied:
                call.state.note("Replayed code was skipped, so its variables are missing. The answer stands.")
            raise KeepEarlierResult from None

    async def _is_due_again(self, call: Call, run: CodeRun) -> bool:
        """Whether the user has changed its variables since it ran, and running it again applies nothing twice."""
        assert call.exchange and run.after is not None
        now: Fingerprints = await call.context.caller.call(
            lambda: fingerprints_of(set(run.before), self._namespace)
        )
        changed = [
            name
            for name, fingerprint in now.items()
            if fingerprint != run.after[name]
            and (run.before[name] is not None or (fingerprint is None and run.after[name] is not None))
            and not left_by_later_edit(
                call.context, variable_key(name), str(fingerprint), call.exchange, call.turn
            )
        ]
        if changed and not run.is_safe_to_repeat(now):
            call.state.note(
                f"Stale: {', '.join(changed)} changed after this answer's code ran. The code changes variables, so "
                "it was not run twice. Restart and run all, or add --fresh."
            )
            return False
        return bool(changed)


def _failed_alike(call: Call, execution: Execution) -> bool:
    """A traceback's lines change with each release of a library, so only the error itself is compared."""
    earlier = call.earlier and call.earlier.result
    if not (earlier and earlier["is_error"] and execution.has_failed):
        return False
    return text_in(earlier["result"]).rpartition("\n")[2] == execution.text.rpartition("\n")[2]


def variables(shell: Any, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The user's own variables."""
    hidden = getattr(shell, "user_ns_hidden", {})
    return {
        name: value
        for name, value in list(namespace.items())
        if not name.startswith("_") and not inspect.ismodule(value) and hidden.get(name, hidden) is not value
    }
