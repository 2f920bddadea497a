"""One turn: plan it, run it, show it, and put it in the tree."""

import asyncio
import concurrent.futures
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..conversation.engine import Work
from ..errors import InputError, Interrupted
from ..options import Options
from ..prompts.typed import code_blocks
from ..steps import Json
from ..views.dry_run import dry_run_bundle
from ..views.output import show
from ..views.turn_views import View
from .job import Job
from .launching import launch, present
from .plan import Plan
from .planning import make_plan
from .state import Runtime
from .turn import Turn

CLEANUP_SECONDS = 0.25


def ask(runtime: Runtime, prompt: str, options: Options, names: Mapping[str, Any]) -> Turn | Job:
    plan = make_plan(runtime, prompt, options, names)
    return _launched(runtime, plan) if plan.is_job else run_plan(runtime, plan)


def run_plan(runtime: Runtime, plan: Plan) -> Turn:
    if plan.options.dry_run:
        return dry_run(runtime, plan)
    asking = _Asking(runtime, plan)
    with asking.running() as work:
        runtime.desk.wait(work.future, [asking.visitor], asking.view.tick)
    return asking.turn


async def ask_async(runtime: Runtime, prompt: str, options: Options, names: Mapping[str, Any]) -> Turn | Job:
    plan = make_plan(runtime, prompt, options, names)
    if plan.is_job or options.dry_run:
        return _launched(runtime, plan) if plan.is_job else dry_run(runtime, plan)
    asking = _Asking(runtime, plan)
    asking.visitor.loop = asyncio.get_running_loop()
    with asking.running() as work:
        await runtime.desk.wait_async(work.future, [asking.visitor], asking.view.tick)
    return asking.turn


def _launched(runtime: Runtime, plan: Plan) -> Job:
    job = launch(runtime, plan)
    try:
        present(runtime, job, plan.options.quiet)
    finally:
        if job.state != "failed":
            bind(runtime, plan.options, job)
    return job


def dry_run(runtime: Runtime, plan: Plan) -> Turn:
    """Its value is the request. `-o` is left alone, since it may hold a real answer."""
    transcript = plan.transcript
    transcript.value = plan.request()
    transcript.end("dry run")
    if runtime.shell is not None and not plan.options.quiet:
        attached = [f"Attached {name} ({about})" for name, about in transcript.attachments]
        show(dry_run_bundle(transcript.value, attached + transcript.notices))
    return Turn.of(transcript)


@contextmanager
def shown_work(
    runtime: Runtime, coroutine: Coroutine[Any, Any, Any], view: View, about: Json
) -> Iterator[Work[Any]]:
    """Starts work that the block waits for. However the block ends, the work stops and the view is finished."""
    if runtime.engine.is_current():
        coroutine.close()
        raise InputError(
            "An async tool cannot call ask(), which would wait for ever. Use `await ask_async()`."
        )
    work = runtime.engine.start(coroutine)
    try:
        yield work
    except BaseException as error:
        work.cancel()
        concurrent.futures.wait([work.future], CLEANUP_SECONDS)
        view.transcript.end("failed" if isinstance(error, Exception) else "interrupted")
        if isinstance(error, KeyboardInterrupt):
            raise Interrupted(
                "Stopped. Run the cell again to go on; what had finished is not asked again."
            ) from None
        raise
    finally:
        view.finish(about)


class _Asking:
    turn: Turn

    def __init__(self, runtime: Runtime, plan: Plan) -> None:
        self.runtime = runtime
        self.plan = plan
        self.visitor = runtime.visitor()
        self.view = runtime.frontend.view(plan.transcript, plan.options.quiet)

    @contextmanager
    def running(self) -> Iterator[Work[Any]]:
        runtime, plan = self.runtime, self.plan
        scope = runtime.scope(plan.node.chain, self.visitor, plan.options.yes)
        about: Json = {"private": True} if plan.node.restrictions else {}
        with shown_work(runtime, plan.run(scope), self.view, about) as work:
            yield work
            work.future.result()
            runtime.tree.add(plan.node)
            scope.memory.report_to(plan.transcript)
            about["turn"] = plan.node.id
        self.turn = Turn.of(plan.transcript, plan.node.id)
        bind(runtime, plan.options, self.turn.value)
        offered = (
            [self.turn.value]
            if plan.options.format == "code"
            else code_blocks(self.turn.text) * plan.options.fix
        )
        if offered and runtime.shell is not None and not (self.turn.replayed or plan.options.has("map")):
            runtime.shell.set_next_input(offered[-1])


def bind(runtime: Runtime, options: Options, value: Any) -> None:
    if options.out and runtime.shell is not None:
        runtime.shell.user_ns[options.out] = value
