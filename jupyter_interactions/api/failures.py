"""The service's many error shapes, as one `ServiceError` with a cause and a remedy."""

import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager
from email.utils import parsedate_to_datetime
from typing import Any

from ..errors import ServiceError, ServiceErrorKind
from ..steps import clip
from .models import FLASH_LITE

_BLOCKED = (
    "safety recitation language prohibited_content spii blocklist content_blocked image_safety "
    "image_prohibited_content image_recitation image_other"
)
_BAD_OUTPUT = "malformed_function_call malformed_tool_call unexpected_tool_call too_many_tool_calls no_image"
_CODES: tuple[tuple[str, ServiceErrorKind, int | None], ...] = (
    ("rate_limit_exceeded too_many_requests resource_exhausted", "busy", 429),
    ("service_unavailable unavailable", "busy", 503),
    ("aborted", "busy", 409),
    ("quota_exceeded", "quota", 429),
    ("payment_required", "credit", 402),
    ("failed_precondition", "billing", 400),
    ("authentication unauthenticated", "key", 401),
    ("permission_denied", "denied", 403),
    ("model_not_found", "model", 404),
    ("not_found", "missing", 404),
    (
        "invalid_request invalid_argument parameter_unknown out_of_range missing_thought_signature",
        "invalid",
        400,
    ),
    ("already_exists", "invalid", 409),
    ("unimplemented", "invalid", 501),
    ("cancelled", "cancelled", None),
    (_BLOCKED, "blocked", None),
    (_BAD_OUTPUT, "output", None),
)
"""The documented codes, with the status that each has outside a stream."""
_BY_CODE = {code: (kind, status) for codes, kind, status in _CODES for code in codes.split()}
_KIND_OF_STATUS: dict[int, ServiceErrorKind] = {
    401: "key",
    402: "credit",
    403: "denied",
    404: "missing",
    408: "failed",
    429: "busy",
    501: "invalid",
    503: "busy",
}
# The pause in `retry in 13h41m54s`, `retry after 200 ms` or `"retryDelay": "7s"`.
_WAIT = re.compile(r'(?:retry (?:in|after) |retryDelay": ")((?:\d+(?:\.\d+)? ?(?:ms|[hms]))+)', re.IGNORECASE)
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_RATE = re.compile(r'limit: (\d+) requests? per minute|RequestsPerMinute[^]]{0,300}?"quotaValue": "(\d+)"')
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (?:not valid|expired|was reported)", re.IGNORECASE)
# A sentence that says that a model or an agent does not exist.
_NO_MODEL = re.compile(
    r"\b(?:model|agent)s?\b.{0,80}(?:not found|no longer available|does not exist)|(?:unknown|invalid|unsupported) model\b",
    re.IGNORECASE,
)
_DAILY = re.compile(r"per.?day|daily", re.IGNORECASE)
_NEEDS_BILLING = re.compile(r"limit: 0\b|not have enough quota", re.IGNORECASE)
_SPENDING_CAP = re.compile(r"spend(?:ing)? cap", re.IGNORECASE)
_TOO_LONG = re.compile(
    r"input token count|exceeds the maximum number of tokens|too many tokens|context (?:window|length|size)",
    re.IGNORECASE,
)
_ABOUT_HISTORY = re.compile(
    r"contains an invalid argument|previous.?interaction|signature|function.?(?:call|response|result)|modalit"
    r"|does not support \w+ input|Invalid input at '(?:input|prev)|access the File",
    re.IGNORECASE,
)
_WAS_BLOCKED = re.compile(r"\bblocked\b", re.IGNORECASE)
_NOT_A_CHAT = re.compile(r"multi.?turn", re.IGNORECASE)
# LiteLLM's proxy, which gives each student of a class a capped key.
_SPENT = re.compile(r"(?:Current cost: |Spend=)(\d+\.?\d*), (?:Max budget: |Budget=)(\d+\.?\d*)")
_QUOTED = re.compile(r"litellm\.\w+: [^{]*?Exception[ \w]* - (?=[{\[])")
_GATEWAY_KEY_FAULTS = (
    ("Expired Key", "has expired"),
    ("Key is blocked", "is blocked"),
    ("token_not_found_in_db", "is not known there"),
    ("Virtual Key expected", "is not one of its own"),
)
_NOT_OFFERED = re.compile(r"model=(\S+)\. There are no healthy deployments")

KEY_ADVICE = "Keys are at https://aistudio.google.com/apikey."
_ADVICE: dict[ServiceErrorKind, tuple[str, str]] = {
    "key": ("The API key was refused", KEY_ADVICE),
    "model": ("The model or agent is unknown", "Check its id, or use `-m gemini-flash-latest`."),
    "credit": ("The prepaid credit is spent", "Add credit in Google AI Studio, or use `-m local`."),
    "billing": (
        "This needs a key with billing",
        "A free key has no Pro, Google Search, Deep Research or flex. Leave that out, or set up billing in Google AI Studio.",
    ),
    "quota": (
        "The day's quota is spent",
        f"Go on with `-m {FLASH_LITE}`, which has a larger one; with `--pack 20` for rows; or with `-m local`.",
    ),
    "busy": ("The service is busy or rate-limited", "Wait a minute, then run the cell again."),
    "blocked": (
        "Blocked by the service",
        "Change the prompt or what it attaches; the same request is blocked again.",
    ),
    "too long": (
        "The conversation is too long for the model",
        "Attach less; or run `%gemini -o summary Summarise this`, and go on with `%gemini --new @summary …`.",
    ),
    "output": (
        "The model's output was not usable",
        "Run the cell again; if it recurs, use fewer tools or a simpler task.",
    ),
    "invalid": ("The request was refused", "Change the prompt or options that the message names."),
    "denied": ("Access was denied", "Check that this key may use the model and the files."),
    "missing": ("Not found", "Check the model's id and the base URL."),
    "cancelled": ("The interaction was cancelled", "Run the cell again to start anew."),
    "failed": ("The service failed", "Run the cell again."),
}


def from_body(status: int | None, body: Any, retry_after: str | None = None) -> ServiceError:
    """An error from an HTTP body, an `error` event or a bare JSON line; `status` is None in a stream."""
    whole = body
    if not isinstance(body, str):
        whole = json.dumps(body, default=str)
    error = _error_in(body)
    reason = error.get("message") or error.get("detail") or error.get("code") or "no reason was given"
    if refusal := _from_gateway(status, str(error.get("type")), str(reason), retry_after):
        return refusal
    detail = clip(str(reason), 400)
    code = str(error.get("status") or error.get("code")).lower()
    kind, usual_status = _BY_CODE.get(code, (None, None))
    if status is None:
        status = error["code"] if isinstance(error.get("code"), int) else usual_status
    kind = _kind_in_words(kind or _kind_of(status), whole, detail)
    cause, remedy = _ADVICE[kind]
    if _SPENDING_CAP.search(detail):
        cause, remedy = (
            "The project's spending cap is reached",
            "Raise it in Google AI Studio, or use `-m local`.",
        )
    elif _NOT_A_CHAT.search(detail):
        remedy = "This model takes no conversation. Add --alone."
    if kind in ("blocked", "output"):
        cause += f" ({code})"
    elif status:
        cause += f" ({status})"
    if code == "missing_thought_signature":
        detail += " (a signature is missing)"
    failure = ServiceError(f"{cause}: {detail}\n{remedy}", kind, detail, _wait(whole, retry_after), status)
    if rate := _RATE.search(whole):
        failure.requests_a_minute = int(rate[1] or rate[2])
    return failure


def _from_gateway(status: int | None, type: str, reason: str, retry_after: str | None) -> ServiceError | None:
    """What LiteLLM's proxy refuses by itself, or quotes from the service. None for any other error."""

    def refusal(kind: ServiceErrorKind, cause: str, remedy: str) -> ServiceError:
        return ServiceError(f"{cause}.\n{remedy}", kind, clip(reason, 400), status=status)

    if type == "budget_exceeded":  # its status is a setting of the proxy, and may be 429
        cause = "Your allowance is used up"
        if spent := _SPENT.search(reason):
            cause += f": ${float(spent[1]):.2f} of ${float(spent[2]):.2f}"
        return refusal(
            "credit", cause, "Ask whoever gave you the key to raise it. Stored answers still replay."
        )
    if quote := _QUOTED.match(reason):
        try:
            quoted, _ = json.JSONDecoder().raw_decode(reason, quote.end())
        except ValueError:
            return None
        failure = from_body(status, quoted, retry_after)
        if failure.kind == "key":
            cause = "The service refused the gateway's own key"
            return refusal("key", cause, "Tell whoever gave you your key.")
        return failure
    for words, fault in _GATEWAY_KEY_FAULTS:
        if status == 401 and (words == type or words in reason):
            cause = f"The gateway refused your key, which {fault}"
            return refusal("key", cause, "Ask whoever runs the gateway for a key that works.")
    if model := _NOT_OFFERED.search(reason):
        cause = f"The gateway does not offer the model {clip(model[1], 80)}"
        return refusal("model", cause, "Ask whoever gave you the key which models it has.")
    return None


def is_about_history(error: ServiceError, *, by_id: bool) -> bool:
    """Whether the same request might be taken with its history in another form. `by_id`: it named its parent."""
    if error.kind in ("missing", "denied") and by_id:
        return True
    return error.status == 501 or (
        error.kind in ("invalid", "denied") and bool(_ABOUT_HISTORY.search(error.detail))
    )


def _error_in(body: Any) -> dict[str, Any]:
    """The object that holds `message` and `code`, out of any list or `error` field around it."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error", body)
    if isinstance(body, dict):
        return body
    return {"message": body or ""}


def _kind_of(status: int | None) -> ServiceErrorKind:
    if status in _KIND_OF_STATUS:
        return _KIND_OF_STATUS[status]
    if status and 400 <= status < 500:
        return "invalid"
    return "failed"


def _kind_in_words(kind: ServiceErrorKind, body: str, detail: str) -> ServiceErrorKind:
    """The service gives several causes under one code, and only its message tells them apart."""
    if _BAD_KEY.search(body):
        return "key"
    if kind in ("invalid", "missing") and _NO_MODEL.search(detail):
        return "model"
    if kind in ("invalid", "failed") and _TOO_LONG.search(detail):
        return "too long"
    if kind == "invalid" and _WAS_BLOCKED.search(detail):
        return "blocked"
    if kind in ("busy", "quota") and (_NEEDS_BILLING.search(body) or _SPENDING_CAP.search(body)):
        return "billing"
    if kind == "busy" and _DAILY.search(body):
        return "quota"
    return kind


def _wait(body: str, header: str | None) -> float | None:
    if header:
        try:
            if header.replace(".", "", 1).isdigit():
                return float(header)
            return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
        except ValueError:
            pass
    found = _WAIT.search(body)
    if not found:
        return None
    parts = re.findall(r"([\d.]+) ?(ms|[hms])", found[1].lower())
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def cut(reason: str = "The stream ended before the answer was complete") -> ServiceError:
    return ServiceError(f"{reason}.\nRun the cell again.", "cut")


@contextmanager
def upload_errors(*, of_files_api: bool = True) -> Iterator[None]:
    """The SDK raises a bare error where the server's reply lacks the headers of an upload."""
    try:
        yield
    except ServiceError as error:
        if error.kind != "missing" or not of_files_api:
            raise
        remedy = (
            "A gateway may not pass on uploads or batches. Under --no-store, a file goes inside the request."
        )
        raise ServiceError(
            f"The server takes no upload (404).\n{remedy}", "missing", error.detail, status=404
        ) from None
    except (KeyError, ValueError):
        cause = "The server gave no address to upload to, or did not confirm the upload."
        raise ServiceError(
            f"{cause}\nIf you use a gateway, check that it passes uploads on.", "failed"
        ) from None
