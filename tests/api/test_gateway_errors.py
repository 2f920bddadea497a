"""The errors of LiteLLM's proxy 1.108, as it sent them. tests/classroom meets them in the proxy itself."""

import json

import pytest

from jupyter_interactions.api.failures import from_body

USED_UP = "Your allowance is used up: $1.12 of $1.00.\nAsk whoever gave you the key to raise it."
CAP = "Budget has been exceeded! Key=ama (sk-...PLdQ) Current cost: 1.125, Max budget: 1.0"
NO_FALLBACK = (
    "\n\nLiteLLM: model group 'gemini-flash-latest' failed with the error above. No fallback was attempted."
)
RATE_LIMIT = "litellm.RateLimitError: litellm.RateLimitError: GeminiException - "
BAD_REQUEST = "litellm.BadRequestError: GeminiException BadRequestError - "


def fault(status, type, message):
    return {
        "status": status,
        "body": {"error": {"message": message, "type": type, "param": None, "code": str(status)}},
    }


def quoting(start, code, message):
    return start + json.dumps({"error": {"message": message, "code": code}}) + NO_FALLBACK


@pytest.mark.parametrize("status", [422, 429, 400])  # a setting of the proxy; 422 unless it is changed
@pytest.mark.parametrize("cell", ["%gemini hello", "%gemini --background -o job hello\njob.result()"])
def test_a_student_at_the_cap_is_told_so_with_no_retry(nb, server, status, cell):
    server.rules.append({"fault": fault(status, "budget_exceeded", CAP)})
    assert USED_UP in nb.fails(cell)
    assert len(server.bodies) == 1


def test_the_cap_stops_a_map_and_its_finished_rows_are_kept(nb, server):
    server.rules += [{"times": 3, "say": "yes"}, {"fault": fault(422, "budget_exceeded", CAP)}]
    assert "Your allowance is used up" in nb.fails("%gemini --map range(200) row {item}")
    assert len(server.bodies) < 50
    server.rules.clear()
    server.bodies.clear()
    nb.run("%gemini --map range(200) row {item}")
    assert len(server.bodies) == 197


def test_a_cap_in_other_words_is_still_a_cap():
    error = from_body(422, fault(422, "budget_exceeded", "Over the limit for this window.")["body"])
    assert str(error).startswith("Your allowance is used up.\n") and error.stops_all


@pytest.mark.parametrize(
    ("type", "message", "told"),
    [
        ("token_not_found_in_db", "Authentication Error, Invalid API key provided.", "is not known there"),
        (
            "auth_error",
            "LiteLLM Virtual Key expected. Received=AIza****7890, expected to start with 'sk-'.",
            "is not one of its own",
        ),
        (
            "expired_key",
            "Authentication Error - Expired Key. Key Expiry time 2027-01-06 06:25:03.736000+00:00 and current time 2027-01-06 06:25:04.793908+00:00",
            "has expired",
        ),
        (
            "auth_error",
            "Authentication Error, Key is blocked. Update via `/key/unblock` if you're an admin.",
            "is blocked",
        ),
    ],
)
def test_a_refused_key_is_blamed_on_the_gateway(nb, server, type, message, told):
    refusal = fault(401, type, message)
    server.rules.append({"fault": refusal})
    assert f"The gateway refused your key, which {told}." in nb.fails("%gemini hello")
    assert len(server.bodies) == 1
    assert "Ask whoever runs the gateway" in str(from_body(401, refusal["body"]))


def test_a_model_that_the_gateway_lacks_is_named(nb, server):
    message = "litellm.BadRequestError: You passed in model=gemini-4-neon. There are no healthy deployments for this model"
    server.rules.append({"fault": fault(400, "invalid_request_error", message + NO_FALLBACK)})
    assert "The gateway does not offer the model gemini-4-neon." in nb.fails("%gemini -m gemini-4-neon hello")


def test_the_services_own_error_is_read_out_of_the_gateways(nb, server):
    message = quoting(RATE_LIMIT, "too_many_requests", "requests per day")
    server.rules.append({"fault": fault(429, "throttling_error", message)})
    assert "The day's quota is spent (429): requests per day\n" in nb.fails("%gemini hello")


def test_the_teachers_bad_key_is_not_blamed_on_the_student(nb, server):
    message = quoting(BAD_REQUEST, 400, "API key not valid. Please pass a valid API key.")
    server.rules.append({"fault": fault(400, "invalid_request_error", message)})
    assert "The service refused the gateway's own key" in nb.fails("%gemini hello")


def test_a_quotation_that_was_cut_short_is_shown_as_it_is():
    error = from_body(400, fault(400, "invalid_request_error", BAD_REQUEST + '{"error": {"mess')["body"])
    assert error.kind == "invalid" and "GeminiException" in str(error)


def test_the_gateways_rate_limit_is_waited_out(nb, server):
    message = (
        "Rate limit exceeded for api_key: ecd9ff6e. Limit type: requests. Current limit: 1, Remaining: 0."
    )
    server.rules += [
        {"times": 1, "fault": fault(429, "throttling_error", message) | {"wait": 0.01}},
        {"say": "Hello."},
    ]
    assert "Hello." in nb.run("%gemini hello").markdown


def test_a_closed_route_gives_its_reason(nb, server):
    server.rules.append(
        {"fault": {"status": 403, "body": {"detail": "Virtual key is not allowed to call this route."}}}
    )
    assert "not allowed to call this route" in nb.fails("%gemini hello")
