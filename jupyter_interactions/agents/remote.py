"""Remote agents, through the A2A SDK."""

import base64
import json
import os
import time
from dataclasses import dataclass, replace
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..errors import ToolError, missing_extra
from ..journal.exchange import Exchange
from ..masking import mask
from ..questions import Question
from ..steps import Json, StepDict, answer_text, digest, model_output, text_in
from ..tools.approval import Approvals
from ..tools.functions import LARGEST_RESULT, bounded
from ..tools.mcp import root_cause
from ..tools.shell import Command
from ..turn.context import TurnContext
from ..turn.loop import Outcome, replay_or_send
from ..turn.spec import RequestSpec
from ..turn.state import TurnState
from ..turn.tool import Call
from .definitions import Subagent, project_of


async def run_remote(
    call: Call, agent: Subagent, step: StepDict, state: TurnState, approvals: Approvals, *, named: bool
) -> Outcome:
    """Its report is journalled like a model's answer. `named` says that the user addressed it themselves."""
    context, task, remote = call.context, text_in(step["content"]), agent.remote or {}
    if call.spec.private:
        raise ToolError(f"@{agent.name} runs on another server, which --no-store cannot bind.")
    if call.spec.endpoint.kind == "local" and not named:
        raise ToolError(
            f"@{agent.name} runs on another server, and this conversation stays on the local model."
        )
    if any(block["type"] != "text" for block in step["content"]):
        raise ToolError(f"@{agent.name} is a remote agent, and takes only text.")
    key = context.next_key(digest("a2a", remote, task))
    exchange = Exchange(None, [step], "a2a", {"agent": agent.name}, key)
    sender = RemoteAgentSender(call, agent, approvals, named)
    if await replay_or_send(replace(context, sender=sender), call.spec, exchange, state):
        call.state.not_repeated[call.id] = exchange.created
    return Outcome(exchange, answer_text(exchange.steps))


@dataclass
class RemoteAgentSender:
    """Sends a task to another server, once the user has allowed it."""

    call: Call
    agent: Subagent
    approvals: Approvals
    named: bool

    def is_unfinished(self, key: str) -> bool:
        return False

    async def send(self, context: TurnContext, spec: RequestSpec, draft: Exchange, state: TurnState) -> None:
        agent, task = self.agent, text_in(draft.input[0]["content"])
        assert agent.path and agent.remote
        if find_spec("a2a") is None:
            raise missing_extra(f"The remote agent {agent.name}", "a2a")
        what, definition = f"the remote agent {agent.name}", json.dumps(agent.remote, indent=2)
        if agent.origin == "project" and not await self.approvals.consent(context, state, what, definition):
            raise ToolError(f"The project defines {what}, and the user has not consented to it.")
        question = Question(spec.who, f"wants to send this to {what}:", task)
        async with self.approvals.acting(self.call, f"@{agent.name}", question, trusted=self.named):
            state.begin()
            draft.steps = [model_output(await _send(agent.remote, mask(task), project_of(agent.path)))]
        draft.created, draft.cost = round(time.time(), 3), None
        state.model = draft.model = f"@{agent.name}"
        state.source = draft.source = "via A2A"
        state.rounds.append(draft.steps)
        state.answer = draft.steps
        draft.seal()


async def _secret(value: object, folder: Path) -> str:
    """`$NAME` reads the environment, and `!command` runs one; a doubled sign is the sign itself."""
    text, secret = str(value), ""
    if text.startswith(("$$", "!!")):
        return text[1:]
    if text.startswith("$"):
        secret = os.environ.get(text[1:].strip("{}"), "")
    elif text.startswith("!"):
        command = Command()
        if await command.run(text[1:], folder, 60, with_errors=False) == 0:
            secret = command.output
    else:
        return text
    if not secret.strip():
        raise ToolError(f"The remote agent's secret {text} gave nothing.")
    return secret.strip()


async def _headers(auth: Json, folder: Path) -> dict[str, str]:
    if auth.get("type") == "apiKey":
        return {str(auth.get("name") or "X-API-Key"): await _secret(auth.get("key", ""), folder)}
    if "username" in auth:
        pair = f"{await _secret(auth['username'], folder)}:{await _secret(auth.get('password', ''), folder)}"
        return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    if token := auth.get("token") or auth.get("value"):
        return {"Authorization": f"{auth.get('scheme', 'Bearer')} {await _secret(token, folder)}"}
    return {}


async def _send(remote: Json, task: str, folder: Path) -> str:
    import httpx2
    from a2a import helpers
    from a2a.client import ClientConfig, create_client
    from a2a.client.card_resolver import parse_agent_card
    from a2a.types import Role, SendMessageRequest, TaskState

    headers = await _headers(remote.get("auth", {}), folder)
    try:
        async with httpx2.AsyncClient(headers=headers, timeout=httpx2.Timeout(30, read=None)) as http:
            config = ClientConfig(streaming=False, httpx_client=http)
            if "card" in remote:
                client = await create_client(parse_agent_card(json.loads(remote["card"])), config)
            else:
                url = urlsplit(remote["url"])
                base, path = url.geturl(), None
                if url.path.endswith(".json"):
                    base, path = f"{url.scheme}://{url.netloc}", url.path
                client = await create_client(base, config, relative_card_path=path)
            request = SendMessageRequest(message=helpers.new_text_message(task, role=Role.ROLE_USER))
            reply: Any = [response async for response in client.send_message(request)][-1]
    except Exception as error:  # the SDK, its transport and protobuf each have their own
        cause = root_cause(error)
        for secret in headers.values():
            cause = cause.replace(secret, "[secret]")
        raise ToolError(f"The remote agent failed: {cause}") from None
    text = helpers.get_stream_response_text(reply)
    if reply.HasField("task"):
        text = text or helpers.get_message_text(reply.task.status.message)
        if reply.task.status.state != TaskState.TASK_STATE_COMPLETED:
            state = TaskState.Name(reply.task.status.state).removeprefix("TASK_STATE_").lower()
            raise ToolError(f"The remote agent did not finish ({state}): {text}")
    return bounded(text, LARGEST_RESULT) or "(an empty report)"
