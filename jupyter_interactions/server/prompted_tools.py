"""Tools for a model whose chat template has no place for them. They go in the prompt, and calls are read from the text."""

import json
import re

from ..steps import Json

_OPENING, _CLOSING = "<tool_call>", "</tool_call>"
_AS_CODE = re.compile(r"\s*(\w+)\((\{.*\})\)\s*", re.DOTALL)
"""Small models also write a call as `name({...})`."""
_GO_ON = "\n\nUse that to answer my request, in words."
_INSTRUCTION = f"""You can call these functions:
<tools>{{tools}}</tools>

If one helps with the request, reply with nothing but the call, in this form:
{_OPENING}[{{{{"name": "function_name", "arguments": {{{{"parameter": "value"}}}}}}}}]{_CLOSING}
Otherwise answer in words."""


def with_tools_in_prompt(chat: Json) -> Json:
    """The request without `tools`, and with every call and result as a plain message."""
    messages = _plain_messages(chat["messages"])
    instruction = _INSTRUCTION.format(tools=json.dumps(chat["tools"], ensure_ascii=False))
    if messages[0]["role"] == "system":
        instruction = f"{messages.pop(0)['content']}\n\n{instruction}"
    rest = {name: value for name, value in chat.items() if name not in ("tools", "tool_choice")}
    return rest | {"messages": [{"role": "system", "content": instruction}, *messages]}


def calls_in(text: str) -> tuple[str, list[Json]]:
    """The words before the first call, and the calls. Text that is no valid call stays text."""
    tagged = text
    if code := _AS_CODE.fullmatch(text):
        tagged = f'{_OPENING}{{"name": "{code[1]}", "arguments": {code[2]}}}'
    words, *parts = tagged.split(_OPENING)
    calls: list[Json] = []
    for part in parts:
        try:
            value = json.JSONDecoder().raw_decode(part.lstrip())[0]
        except ValueError:
            return text, []
        for call in value if isinstance(value, list) else [value]:
            if not (isinstance(call, dict) and isinstance(call.get("name"), str)):
                return text, []
            calls.append({"name": call["name"], "arguments": json.dumps(call.get("arguments") or {})})
    return words.strip(), calls


def _plain_messages(messages: list[Json]) -> list[Json]:
    plain: list[Json] = []
    names: dict[str, str] = {}
    for message in messages:
        if message["role"] == "tool":
            result = f"{names[message['tool_call_id']]} returned: {message['content']}"
            if plain[-1]["role"] == "user":
                result = f"{plain.pop()['content'].removesuffix(_GO_ON)}\n{result}"
            plain.append({"role": "user", "content": result + _GO_ON})
        elif calls := message.get("tool_calls"):
            names |= {call["id"]: call["function"]["name"] for call in calls}
            written = [
                call["function"] | {"arguments": json.loads(call["function"]["arguments"])} for call in calls
            ]
            plain.append({"role": "assistant", "content": f"{_OPENING}{json.dumps(written)}{_CLOSING}"})
        else:
            plain.append(message)
    return plain
