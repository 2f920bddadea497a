"""`%agent` with no task: list, show, create and publish."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from ..agents import authoring
from ..agents.definitions import Subagent, slug
from ..agents.grants import Grant
from ..agents.managed import managed_agents
from ..api.endpoint import Endpoint
from ..errors import InputError, InteractionsError, ServiceError, SetupError, did_you_mean
from ..line import merged, parse_line, take_word
from ..options import Options
from ..session import agent_names
from ..session.asking import prepare, run_plan
from ..session.session import Session
from ..views.agents import detail_bundle, roster_bundle
from ..views.output import say, show


def list_agents(session: Session) -> None:
    agents, skills, problems = agent_names.roster(session)
    notes = []
    if not skills:
        notes.append("No skills. Put them in .gemini/skills/NAME/SKILL.md.")
    try:
        with suppress(SetupError):  # with no key there is no account
            agents += [
                {"name": item.get("id"), "origin": "your account", "model": item.get("base_agent"), "tools": "sandbox",
                 "description": item.get("description")}
                for item in agent_names.account_agents(session)
            ]  # fmt: skip
    except InteractionsError as error:
        notes.append(f"The account's agents are not listed. {str(error).splitlines()[0]}")
    show(roster_bundle(agents, skills, [text for _, text in problems], notes))


def _show(session: Session, name: str, purpose: str, options: Options) -> None:
    catalogue, workspace = session.catalogue(), session.workspace()
    if name not in catalogue.agents and (skill := catalogue.skills.get(slug(name))):
        facts: dict[str, object] = {
            "Skill": skill.name,
            "File": workspace.name(skill.path),
            "Description": skill.description,
        }
        show(detail_bundle(facts, skill.body))
        return
    agent = agent_names.find_agent(session, name)
    if not isinstance(agent, Subagent):
        show(detail_bundle({"Managed agent": agent.id, "Description": agent.description}, ""))
        return
    row = agent_names.agent_row(session, agent)
    facts = {
        "Agent": agent.name,
        "File": workspace.name(agent.path) if agent.path else agent.origin,
        "Description": agent.description,
        "Model": row["model"],
        "Tools": row["tools"],
        "Not granted, since unknown here": ", ".join(agent.grant.unknown),
        "Limits": f"{agent.max_turns} turns, {agent.timeout_mins:g} min",
    }
    show(detail_bundle(facts, agent.prompt))


def _create(session: Session, name: str, purpose: str, options: Options) -> None:
    if not (name.isascii() and name == slug(name) and name[0].isalnum() and purpose):
        raise InputError(
            "Write it as: %agent --create NAME what it should do\nNAME takes a-z, 0-9, `-` and `_`."
        )
    workspace = session.workspace()
    path = workspace.root / ".gemini" / "agents" / f"{name}.md"
    wanted = replace(options, alone=True, raw=True, quiet=True, background=False, schema=authoring.Draft)
    plan = prepare(session, authoring.BRIEF.format(name=name, purpose=purpose), wanted, {})
    if path.exists() and plan.is_stored(session.replay(plan.node.chain)):
        say(f"{workspace.name(path)} exists, and was left as it is.")  # so that Run All goes on
        return
    if path.exists() or name in (agent_names.MAIN_AGENT, *agent_names.known_agents(session)):
        raise InputError(
            f"There is already an agent or a file named {name}, so nothing was written.\nChoose another name."
        )
    if (turn := run_plan(session, plan)).status == "dry run":
        return
    text = authoring.agent_file(name, turn.value)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8", errors="replace") as file:
            file.write(text)
    except OSError as error:
        raise InputError(
            f"{workspace.name(path)} cannot be written: {error.strerror}.\nCheck the folder."
        ) from None
    facts = {"Wrote": workspace.name(path), "By": turn.source or turn.model, "Run it": f"%agent @{name} TASK"}
    show(detail_bundle(dict(facts), text))


def _endpoint(session: Session, options: Options) -> Endpoint:
    endpoint = Endpoint.choose(session.settings, options.model or session.settings.model)
    if endpoint.kind == "local":
        raise InputError(
            "The local model does not support managed agents.\nAdd `-m gemini-flash-latest` to reach Google."
        )
    return endpoint


def _publish(session: Session, name: str, purpose: str, options: Options) -> None:
    (catalogue := session.catalogue()).check()
    if (agent := catalogue.agents.get(name)) is None:
        raise InputError(
            f"There is no subagent {name}.{did_you_mean(name, catalogue.agents)}\n`%agent` lists them."
        )
    names = options.skills or agent.skills
    if not names and "activate_skill" in agent.grant.own:
        names = list(catalogue.skills)
    base = managed_agents(session.settings)["antigravity"].id
    agent = replace(
        agent, grant=Grant(tuple(filter(catalogue.configuration.limits.allows_tool, agent.grant.own)))
    )
    body = authoring.publication(agent, list(map(catalogue.skill, names)), session.workspace(), base)
    try:
        session.call_agents_api(_endpoint(session, options), lambda api: api.publish(body))
    except ServiceError as error:
        if error.status != 409:
            raise
        raise InputError(
            f"{body['id']} is already published, and was left as it is.\nFirst run: %agent --unpublish {name}"
        ) from None
    network = "no network" if "network" in body["base_environment"] else "the network"
    say(
        f"Published {body['id']}, in a sandbox with {network}. Skills: {', '.join(names) or 'none'}.\n"
        f"Run it: %agent @{body['id']} TASK"
    )


def _unpublish(session: Session, name: str, purpose: str, options: Options) -> None:
    id = authoring.published_id(name)
    try:
        session.call_agents_api(_endpoint(session, options), lambda api: api.unpublish(id))
    except ServiceError as error:
        if error.kind not in ("missing", "model"):
            raise
        raise InputError(f"The account has no agent {id}.\n`%agent` lists its agents.") from None
    say(f"Removed {id} from the account. Its file is untouched.")


COMMANDS: dict[str, Callable[[Session, str, str, Options], None]] = {
    "--show": _show,
    "--create": _create,
    "--publish": _publish,
    "--unpublish": _unpublish,
}


def run_command(session: Session, line: str, body: str) -> bool:
    """Whether the line was one of these commands, and not a task."""
    given, rest = parse_line(line, until=COMMANDS)
    command = None
    if rest.startswith("--"):
        command, rest = take_word(rest)
    if not (line.strip() or body):
        list_agents(session)
        return True
    if command is None or command not in COMMANDS:
        return False
    name, rest = take_word(rest.strip())
    if not name or name.startswith("-"):
        raise InputError(f"{command} needs a name: %agent {command} NAME")
    more, purpose = parse_line(rest)
    options = Options.of(merged(given, more))
    if options.compares:
        raise InputError(f"%agent {command} compares nothing.\nGive each option once.")
    COMMANDS[command](session, name.removeprefix("@"), f"{purpose}\n{body}".strip(), options)
    return True
