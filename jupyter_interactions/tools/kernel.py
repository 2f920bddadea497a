"""Tools that look at the user's variables, and run code among them."""

import ast
import inspect
import os
import sys
from collections.abc import Mapping
from typing import Any

from ..errors import ToolError
from ..prompts.history import describe_error
from ..prompts.lookup import PATH, follow
from ..prompts.objects import encode
from ..questions import Question
from ..steps import Json, text_in
from ..turn.later_edits import left_by_later_edit
from ..turn.tool import Call, KeepEarlierResult
from .approval import Approvals, Denied, refuse_mask
from .code_runs import CodeRun, Fingerprints, fingerprints_of
from .fingerprints import variable_fingerprint, variable_key, watching_files
from .functions import as_result, bounded, with_blocks

LARGEST_OUTPUT = 30_000
MOST_IMAGES = 8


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

        Returns what it prints, its last expression's value, and its plots.
        """
        assert call.exchange
        refuse_mask(call)
        place = (call.exchange.id, call.position)
        run = self._runs.get(place)
        if call.earlier and run and run.after is not None and not await self._is_due_again(call, run):
            call.state.replayed_code.append((code, False))
            raise KeepEarlierResult
        await self._approve(call, code, was_interrupted=run is not None and run.after is None)
        if call.replayed:
            call.state.replayed_code.append((code, True))
        left: Fingerprints = {}

        def run_and_note() -> str | list[Json]:
            self._runs[place] = run = CodeRun.begin(self._as_python(code), self._namespace)
            try:
                return self._run(code)
            finally:
                if not isinstance(sys.exception(), KeyboardInterrupt):
                    run.after = fingerprints_of(set(run.before), self._namespace)
                    left.update(run.after.items() - run.before.items())

        try:
            with watching_files(call, self._approvals.root):
                result: str | list[Json] = await call.context.caller.call(run_and_note)
        finally:
            for name, fingerprint in left.items():
                call.note_change(variable_key(name), str(fingerprint), outlives_kernel=False)
        return result

    async def _approve(self, call: Call, code: str, *, was_interrupted: bool) -> None:
        again = ", where it was interrupted before" if was_interrupted else ""
        question = Question(call.spec.who, f"wants to run this in your kernel{again}:", code, "python")
        must_ask = was_interrupted or (call.was_denied and not call.context.approved)
        try:
            await self._approvals.require_once(call, "run_python", question, must_ask=must_ask)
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

    def _run(self, code: str) -> str | list[Json]:
        from IPython.utils.capture import capture_output

        before, failure = set(_open_figures()), ""
        blocks: list[Json] = []
        with capture_output() as captured:
            try:
                value = self._execute(code)
                is_new_plot = (
                    type(value).__module__.startswith("matplotlib") and set(_open_figures()) - before
                )
                values = []
                if value is not None and not is_new_plot:
                    values.append(value)
                values += [
                    sys.modules["matplotlib.pyplot"].figure(n) for n in _open_figures() if n not in before
                ]
                blocks = [block for item in values for block in encode("value", item).blocks]
            except (Exception, SystemExit) as error:
                failure = describe_error(error, code, skip=1).rpartition("Its traceback:\n")[2]
            finally:
                for number in set(_open_figures()) - before:
                    sys.modules["matplotlib.pyplot"].close(number)
        shown = [
            block for output in captured.outputs for block in encode("output", _Shown(output.data)).blocks
        ]
        blocks = shown + blocks
        texts = [
            captured.stdout + captured.stderr,
            text_in([b for b in blocks if b["type"] == "text"]),
            failure,
        ]
        text = bounded("\n".join(part.rstrip() for part in texts if part), LARGEST_OUTPUT)
        images = [block for block in blocks if block["type"] == "image"]
        if len(images) > MOST_IMAGES:
            text += f"\nOnly the first {MOST_IMAGES} of {len(images)} images are shown."
        result = with_blocks(text, images[:MOST_IMAGES])
        if failure and isinstance(result, list):
            raise ToolError(text, result)
        if failure:
            raise ToolError(text)
        return result

    def _as_python(self, code: str) -> str:
        if self._shell is None:
            return code
        return str(self._shell.transform_cell(code))

    def _execute(self, code: str) -> Any:
        """Gives the value of its last line, if that is an expression."""
        tree, last = ast.parse(self._as_python(code), "<ipython-input>"), None
        if tree.body and isinstance(tree.body[-1], ast.Expr):
            last = tree.body[-1].value
            tree.body.pop()
        exec(compile(tree, "<ipython-input>", "exec"), self._namespace)
        if last is None:
            return None
        return eval(compile(ast.Expression(last), "<ipython-input>", "eval"), self._namespace)


class _Shown:
    """What `display()` published, as an object that the encoder takes."""

    def __init__(self, data: Json) -> None:
        self._data = data

    def _repr_mimebundle_(self, **_: object) -> Json:
        return self._data

    def __repr__(self) -> str:
        return str(self._data.get("text/plain", ""))


def _open_figures() -> list[int]:
    if "matplotlib.pyplot" not in sys.modules:
        return []
    return list(sys.modules["matplotlib.pyplot"].get_fignums())


def variables(shell: Any, namespace: Mapping[str, Any]) -> dict[str, Any]:
    """The user's own variables."""
    hidden = getattr(shell, "user_ns_hidden", {})
    return {
        name: value
        for name, value in list(namespace.items())
        if not name.startswith("_") and not inspect.ismodule(value) and hidden.get(name, hidden) is not value
    }
