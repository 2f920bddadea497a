"""Remote agents, through the A2A SDK."""

import base64
import json
import os
import time
from importlib.util import find_spec
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from ..errors import ToolError, missing_extra
from ..journal.exchange import Exchange
from ..masking import mask
from ..questions import Question
from ..steps import Json, answer_text, digest, model_output, text_in
from ..tools.approval import Approvals
from ..tools.functions import LARGEST_RESULT, bounded
from ..tools.mcp import root_cause
from ..tools.shell import Command
from ..turn.context import Call
from ..turn.loop import Outcome, conclude, count_replay
from ..turn.state import TurnState
from .definitions import Subagent


async def run_remote(
    call: Call, agent: Subagent, step: Json, state: TurnState, approvals: Approvals, *, named: bool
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
    key = context.ordinals.next_key(digest("a2a", remote, task))
    exchange = Exchange(
        None, [step], "a2a", {"agent": agent.name}, key, model=f"@{agent.name}", source="via A2A"
    )
    if not call.spec.fresh and context.replay.recall(exchange):
        count_replay(context, exchange, state)
        call.state.not_repeated[call.id] = exchange.created
    else:
        if context.settings.offline:
            raise context.replay.explain_miss(exchange, call.spec.fresh, False)
        if find_spec("a2a") is None:
            raise missing_extra(f"The remote agent {agent.name}", "a2a")
        what, definition = f"the remote agent {agent.name}", json.dumps(remote, indent=2)
        if agent.origin == "project" and not await approvals.consent(context, state, what, definition):
            raise ToolError(f"The project defines {what}, and the user has not consented to it.")
        question = Question(call.spec.who, f"wants to send this to {what}:", task)
        async with approvals.acting(call, f"@{agent.name}", question, trusted=named):
            state.begin()
            assert agent.path
            exchange.steps = [model_output(await _send(remote, mask(task), agent.path.parents[2]))]
        exchange.created, exchange.cost = round(time.time(), 3), None
        context.replay.keep(exchange.seal())
        state.model, state.source = exchange.model, exchange.source
    state.exchanges.append(exchange)
    state.answer = exchange.steps
    return conclude(context, state, Outcome(exchange, answer_text(exchange.steps)))


async def _secret(value: object, folder: Path) -> str:
    """`$NAME` reads the environment, and `!command` runs one; a doubled sign is the sign itself."""
    text = str(value)
    if text[:2] in ("$$", "!!") or text[:1] not in ("$", "!"):
        return text[text[:2] in ("$$", "!!") :]
    if text[0] == "$":
        secret = os.environ.get(text[1:].strip("{}"), "")
    else:
        secret = (
            command.output
            if await (command := Command()).run(text[1:], folder, 60, with_errors=False) == 0
            else ""
        )
    if not secret.strip():
        raise ToolError(f"The remote agent's secret {text} gave nothing.")
    return secret.strip()


async def _headers(auth: Json, folder: Path) -> dict[str, str]:
    if auth.get("type") == "apiKey":
        return {str(auth.get("name") or "X-API-Key"): await _secret(auth.get("key", ""), folder)}
    if "username" in auth:
        pair = f"{await _secret(auth['username'], folder)}:{await _secret(auth.get('password', ''), folder)}"
        return {"Authorization": f"Basic {base64.b64encode(pair.encode()).decode()}"}
    token = auth.get("token") or auth.get("value")
    return (
        {"Authorization": f"{auth.get('scheme', 'Bearer')} {await _secret(token, folder)}"} if token else {}
    )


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
                base, path = (
                    (f"{url.scheme}://{url.netloc}", url.path)
                    if url.path.endswith(".json")
                    else (url.geturl(), None)
                )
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
