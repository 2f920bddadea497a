"""Holds our private imports and our server's rules to the SDK's source."""

import asyncio

import pytest
from google.genai import _interactions
from google.genai._gaos.models import CreateInteractionRequest
from google.genai._gaos.types import interactions as types

from jupyter_interactions import ServiceError, SetupError
from jupyter_interactions.api.accumulator import StreamAccumulator
from jupyter_interactions.api.client import Client
from jupyter_interactions.api.sse import EventReader
from jupyter_interactions.server import rules


def test_the_private_names_still_exist():
    assert issubclass(_interactions.APIConnectionError, _interactions.APIError)
    assert (
        CreateInteractionRequest.model_validate({"body": {"agent": "", "stream": True}}).body.stream is True
    )


def test_the_server_knows_only_fields_that_the_sdk_has():
    assert types.CreateModelInteraction.model_fields.keys() >= rules.SHARED
    assert types.GenerationConfig.model_fields.keys() >= rules.GENERATION


def test_our_requests_pass_the_sdks_own_validation(nb, server):
    server.rules.append({"call": [{"name": "f"}]})
    nb.run("%gemini -s terse --think low --tier flex --max-tokens 90 --seed 1 a\n%gemini --no-store b")
    assert len(server.bodies) == 4
    for body in server.bodies:
        parsed = CreateInteractionRequest.model_validate({"body": body}).body
        assert parsed.model_dump(mode="json", by_alias=True, exclude_none=True) == body


def test_a_socks_proxy_is_taken_and_another_kind_is_named(monkeypatch):
    """The client is only made, and sends nothing."""
    monkeypatch.setenv("ALL_PROXY", "socks5://127.0.0.1:9")
    asyncio.run(Client("https://gateway.invalid", "dummy").close())
    monkeypatch.setenv("ALL_PROXY", "socks4://me:secret@127.0.0.1:9")
    with pytest.raises(SetupError, match="ALL_PROXY") as error:
        Client("https://gateway.invalid", "dummy")
    assert "secret" not in str(error.value)


@pytest.mark.parametrize("depth", [600, 100_000])
def test_a_deeply_nested_event_cannot_be_read(depth):
    nested = b"[" * depth + b"]" * depth
    event = b'data: {"event_type": "step.start", "index": 0, "step": {"type": "x", "a": %b}}\n\n' % nested
    with pytest.raises(ServiceError, match="cannot be read"):
        StreamAccumulator().apply(EventReader().feed(event))
