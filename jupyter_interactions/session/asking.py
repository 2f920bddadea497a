"""One turn from start to end: place it, plan it, run it, show it, and put it in the tree."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from ..agents.managed import ManagedAgent
from ..conversation.cells import cell_id
from ..conversation.side_lines import note_turn_of_line
from ..errors import InputError
from ..jobs.job import Job
from ..journal.carried import Carried
from ..journal.holdings import Held, variable_mark
from ..journal.ownership import ROWS
from ..kernel_queue import Caller, tools_caller
from ..options import Options
from ..prompts.typed import code_blocks
from ..turn.loop import Outcome, run_to_end
from ..views.dry_run import dry_run_bundle
from ..views.messages import OutputMetadata
from ..views.output import show
from ..views.result import Turn
from .agent_names import MAIN_AGENT, find_agent
from .placing import place
from .plan import Plan, make_plan, with_answer
from .references import expand_system, failed_cell
from .session import Session
from .speech import alone_if_needed


def ask(session: Session, prompt: str, options: Options, names: Mapping[str, Any]) -> Turn | Job:
    session.queue.refuse_on_loop()
    plan = prepare(session, prompt, options, names)
    return _without_waiting(session, plan) or run_plan(session, plan)


async def ask_async(session: Session, prompt: str, options: Options, names: Mapping[str, Any]) -> Turn | Job:
    if session.loop.is_current():
        return await _ask_from_tool(session, prompt, options, names)
    plan = prepare(session, prompt, options, names)
    if result := _without_waiting(session, plan):
        return result
    with _CellTurn(session, plan, session.caller()) as turn:
        turn.outcome = await session.queue.run_async(turn.work(), turn.caller, turn.view.tick, turn.interrupt)
    return turn.result


def value_of(result: Turn | Job) -> Any:
    """What `-o` binds and a line magic gives."""
    if isinstance(result, Turn):
        return result.value
    return result


def prepare(session: Session, prompt: str, options: Options, names: Mapping[str, Any]) -> Plan:
    session.queue.apply_posted()
    session.remember_keys()
    if options.fix and not prompt:
        prompt = "Fix this error."
    if not isinstance(prompt, str) or not prompt.strip():
        raise InputError(
            "The prompt is empty or is not text.\nWrite it after the options, or on the lines below."
        )
    agent = None
    if options.agent not in (None, MAIN_AGENT):
        agent = find_agent(session, str(options.agent))
    if isinstance(agent, ManagedAgent):
        agent.check(options)
        options = replace(options, background=True)
    else:
        _refuse_managed_options(options)
    if options.tier == "batch":
        options = replace(options, background=True)
    placements, in_systems = [], []
    for variant in options.variants(prompt):
        own = alone_if_needed(variant.options, session.settings.model)
        if own.system and own.expands_system:
            system, in_system = expand_system(session, own.system, names)
            own = replace(own, system=system)
            in_systems.append(in_system)
        placements.append(place(session, variant._replace(options=own), names, agent))
    plan = make_plan(session, placements, options, names)
    listings = [(f"{name} in -s", about) for in_system in in_systems for name, about in in_system.listings()]
    plan.state.attachments += dict.fromkeys(listings)
    plan.state.notices += [notice for in_system in in_systems for notice in in_system.notices()]
    return plan


def run_plan(session: Session, plan: Plan) -> Turn:
    """Run it in this cell, and wait for it."""
    if plan.options.dry_run:
        return _dry_run(session, plan)
    with _CellTurn(session, plan, session.caller()) as turn:
        turn.outcome = session.queue.run(turn.work(), turn.caller, turn.view.tick, turn.interrupt)
    return turn.result


class _CellTurn:
    """A turn that its cell waits for. However the `with` block ends, the view is finished."""

    outcome: Outcome
    result: Turn

    def __init__(self, session: Session, plan: Plan, caller: Caller) -> None:
        _begin(session, plan)
        self.caller = caller
        plan.state.listener = session.queue.listener(caller)
        self.view = session.frontend.view(plan.state, plan.options.quiet, session.saved.records)
        self._session = session
        self._plan = plan
        self._is_new_cell = plan.options.fix and session.tree.is_new_on_page()
        self._context = session.context(plan.node.chain, caller, plan.options.yes, plan.state.carried)

    async def work(self) -> Outcome:
        plan, context = self._plan, self._context
        return await run_to_end(context, plan.state, plan.task.run(context, plan.node.before, plan.state))

    def interrupt(self) -> None:
        self._plan.state.end("interrupted")

    def __enter__(self) -> "_CellTurn":
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        self.finish(failed=failure is not None)

    def finish(self, *, failed: bool) -> None:
        plan, state = self._plan, self._plan.state
        metadata: OutputMetadata = {}
        if plan.node.restrictions:
            metadata["private"] = True
        try:
            if failed:
                return
            node = self._session.tree.add(with_answer(plan.node, state, self.outcome))
            metadata["turn"] = node.sealed_id
            if not (plan.options.alone or plan.options.compares or plan.options.has("map")):
                note_turn_of_line(node)
            for problem in self._context.replay.take_problems():
                state.note(problem)
        finally:
            self.view.finish(metadata)
        self.result = Turn.of(state, metadata["turn"], list(map(self._keep_variant, plan.variants)))
        _bind(self._session, plan.options, self.result.value)
        _offer_cell(self._session, plan, self.result, self._is_new_cell)

    def _keep_variant(self, plan: Plan) -> str:
        """Gives its id, with which `--after` can continue it."""
        outcome = Outcome(plan.state.exchanges[-1], plan.state.value)
        node = with_answer(plan.node, plan.state, outcome).sealed()
        self._session.tree.store.save_turn(node)
        return node.sealed_id


async def _ask_from_tool(
    session: Session, prompt: str, options: Options, names: Mapping[str, Any]
) -> Turn | Job:
    """For an async tool, which is on the background loop while its own turn blocks the kernel.

    That turn's caller does the kernel's part. The answer is shown when it is whole.
    """
    caller = tools_caller.get(None) or session.caller(is_job=True)

    def begin() -> tuple[_CellTurn | Turn | Job]:  # in a tuple, or a job would be awaited
        plan = prepare(session, prompt, options, names)
        return (_without_waiting(session, plan) or _CellTurn(session, plan, caller),)

    turn: _CellTurn | Turn | Job = (await caller.call(begin))[0]
    if not isinstance(turn, _CellTurn):
        return turn
    try:
        turn.outcome = await turn.work()
    except Exception:
        await caller.call(partial(turn.finish, failed=True))
        raise
    await caller.call(partial(turn.finish, failed=False))
    return turn.result


def _refuse_managed_options(options: Options) -> None:
    for name, agent in (("plan", "deep-research"), ("repo", "antigravity"), ("network", "antigravity")):
        if options.has(name):
            raise InputError(
                f"--{name} is for a managed agent.\nRemove it, or write: %agent --{name} … @{agent} TASK"
            )


def _without_waiting(session: Session, plan: Plan) -> Turn | Job | None:
    """A dry run's result, or a job. None for a turn that its cell must wait for."""
    if plan.options.dry_run:
        return _dry_run(session, plan)
    if not plan.options.background:
        return None
    from .launching import launch, present

    _begin(session, plan)
    job = launch(session, plan)
    try:
        present(session, job, plan.options.quiet)
    finally:
        if job.known_status != "failed":
            _bind(session, plan.options, job)
    return job


def _dry_run(session: Session, plan: Plan) -> Turn:
    """Its value is the request. `-o` is left alone, since it may hold a real answer."""
    state = plan.state
    state.value = plan.first_body()
    state.end("dry run")
    if session.shell is not None and not plan.options.quiet:
        attached = [f"Attached {name} ({about})" for name, about in state.attachments]
        show(dry_run_bundle(state.value, attached + state.notices))
    return Turn.of(state, None)


def _begin(session: Session, plan: Plan) -> None:
    """From here on, requests and tools may read what the plan names, and the same rows are a repetition."""
    for name in plan.state.variables:
        session.samples.hold(variable_mark(name), Held())
    session.cell_run.tables.update(plan.tables)
    if session.frontend.saves_outputs and not (plan.options.quiet or plan.node.restrictions):
        chain = ROWS if plan.options.has("map") else plan.node.chain
        plan.state.carried = Carried(chain, is_recorded=session.recording is not None)
    session.uploads.paths |= plan.large_files
    session.active_skills |= plan.skill_folders


def _bind(session: Session, options: Options, value: Any) -> None:
    if options.out and session.shell is not None:
        session.shell.user_ns[options.out] = value


def _offer_cell(session: Session, plan: Plan, turn: Turn, is_new_cell: bool) -> None:
    """A replay offers none, since the notebook has it; but a cell that Explain and Fix has just added does."""
    options = plan.options
    if session.shell is None or options.has("map") or options.compares:
        return
    if turn.replayed and not (options.fix and is_new_cell):
        return
    if options.format == "code":
        session.shell.set_next_input(turn.value)
    elif options.fix and (blocks := code_blocks(turn.text)):
        _offer_correction(session, blocks[-1])
    elif plan.state.unplaced:
        session.shell.set_next_input("\n\n".join(plan.state.unplaced))


def _offer_correction(session: Session, source: str) -> None:
    """As a diff in the cell that failed. An error from before the magics loaded is taken for that of the cell above."""
    page, above = session.live_page, [cell.id for cell in session.tree.cell.above or ()]
    if page and above:
        failed = failed_cell(session)
        if failed == page.cell or cell_id(failed) is None:
            failed = above[-1]
        if page.request("correction", of=failed, source=source):
            return
    session.shell.set_next_input(source)
