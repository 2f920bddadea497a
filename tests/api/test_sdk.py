"""Holds our private imports and our server's rules to the SDK's source."""

from google.genai import _interactions
from google.genai._gaos.models import CreateInteractionRequest
from google.genai._gaos.types import interactions as types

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
