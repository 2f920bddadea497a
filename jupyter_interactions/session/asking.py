"""One turn: plan it, run it, show it, and put it in the tree."""

import asyncio
import concurrent.futures
from collections.abc import Coroutine, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ..errors import InputError, Interrupted
from ..jobs.job import Job
from ..options import Options
from ..prompts.typed import code_blocks
from ..steps import Json
from ..threads import BackgroundTask
from ..turn.result import Turn
from ..views.dry_run import dry_run_bundle
from ..views.output import show
from ..views.turn_views import View
from .launching import launch, present
from .plan import Plan
from .planning import make_plan
from .session import Session

CLEANUP_SECONDS = 0.25


def ask(session: Session, prompt: str, options: Options, names: Mapping[str, Any]) -> Turn | Job:
    plan = make_plan(session, prompt, options, names)
    return _launched(session, plan) if plan.is_job else run_plan(session, plan)


def run_plan(session: Session, plan: Plan) -> Turn:
    if plan.options.dry_run:
        return dry_run(session, plan)
    asking = _Asking(session, plan)
    with asking.running() as work:
        session.desk.wait(work.future, [asking.caller], asking.view.tick)
    return asking.turn


async def ask_async(session: Session, prompt: str, options: Options, names: Mapping[str, Any]) -> Turn | Job:
    plan = make_plan(session, prompt, options, names)
    if plan.is_job or options.dry_run:
        return _launched(session, plan) if plan.is_job else dry_run(session, plan)
    asking = _Asking(session, plan)
    asking.caller.loop = asyncio.get_running_loop()
    with asking.running() as work:
        await session.desk.wait_async(work.future, [asking.caller], asking.view.tick)
    return asking.turn


def _launched(session: Session, plan: Plan) -> Job:
    job = launch(session, plan)
    try:
        present(session, job, plan.options.quiet)
    finally:
        if job.known_status != "failed":
            bind(session, plan.options, job)
    return job


def dry_run(session: Session, plan: Plan) -> Turn:
    """Its value is the request. `-o` is left alone, since it may hold a real answer."""
    state = plan.state
    state.value = plan.request()
    state.end("dry run")
    if session.shell is not None and not plan.options.quiet:
        attached = [f"Attached {name} ({about})" for name, about in state.attachments]
        show(dry_run_bundle(state.value, attached + state.notices))
    return Turn.of(state)


@contextmanager
def shown_work(
    session: Session, coroutine: Coroutine[Any, Any, Any], view: View, about: Json
) -> Iterator[BackgroundTask[Any]]:
    """Starts work that the block waits for. However the block ends, the work stops and the view is finished."""
    if session.engine.is_current():
        coroutine.close()
        raise InputError(
            "An async tool cannot call ask(), which would wait for ever. Use `await ask_async()`."
        )
    work = session.engine.start(coroutine)
    try:
        yield work
    except BaseException as error:
        work.cancel()
        concurrent.futures.wait([work.future], CLEANUP_SECONDS)
        view.state.end("failed" if isinstance(error, Exception) else "interrupted")
        if isinstance(error, KeyboardInterrupt):
            raise Interrupted(
                "Stopped. Run the cell again to go on; what had finished is not asked again."
            ) from None
        raise
    finally:
        view.finish(about)


class _Asking:
    turn: Turn

    def __init__(self, session: Session, plan: Plan) -> None:
        self.session = session
        self.plan = plan
        self.caller = session.caller()
        self.view = session.frontend.view(plan.state, plan.options.quiet)

    @contextmanager
    def running(self) -> Iterator[BackgroundTask[Any]]:
        session, plan = self.session, self.plan
        context = session.context(plan.node.chain, self.caller, plan.options.yes)
        about: Json = {"private": True} if plan.node.restrictions else {}
        with shown_work(session, plan.run(context), self.view, about) as work:
            yield work
            work.future.result()
            session.tree.add(plan.node)
            context.replay.report_to(plan.state)
            about["turn"] = plan.node.id
        self.turn = Turn.of(plan.state, plan.node.id)
        bind(session, plan.options, self.turn.value)
        offered = (
            [self.turn.value]
            if plan.options.format == "code"
            else code_blocks(self.turn.text) * plan.options.fix
        )
        if offered and session.shell is not None and not (self.turn.replayed or plan.options.has("map")):
            session.shell.set_next_input(offered[-1])


def bind(session: Session, options: Options, value: Any) -> None:
    if options.out and session.shell is not None:
        session.shell.user_ns[options.out] = value
