"""The service's many error shapes, as one `ServiceError` with a cause and a remedy."""

import json
import re
import time
from email.utils import parsedate_to_datetime
from typing import Any

from ..errors import ServiceError, ServiceErrorKind
from ..steps import clip

_STATUS_OF_CODE = {
    "invalid_request": 400,
    "invalid_argument": 400,
    "unauthenticated": 401,
    "authentication": 401,
    "permission_denied": 403,
    "not_found": 404,
    "too_many_requests": 429,
    "resource_exhausted": 429,
    "service_unavailable": 503,
    "unavailable": 503,
}
_KIND_OF_STATUS: dict[int, ServiceErrorKind] = {
    402: "credit",
    403: "denied",
    404: "missing",
    408: "failed",
    429: "busy",
    503: "busy",
}
# The number and the unit in `retry in 1.5s`, `retry after 200 ms` or `"retryDelay": "7s"`.
_WAIT = re.compile(r'(?:retry (?:in|after) |retryDelay": ")(\d+(?:\.\d+)?) ?(ms|s)', re.IGNORECASE)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (?:not valid|expired|was reported)", re.IGNORECASE)
# A sentence that says that a model or an agent does not exist.
_NO_MODEL = re.compile(
    r"\b(?:model|agent)s?\b.{0,80}(?:not found|no longer available|does not exist)|(?:unknown|invalid) model\b",
    re.IGNORECASE,
)
_DAILY = re.compile(r"per.?day|daily|limit: 0\b", re.IGNORECASE)

_ADVICE: dict[ServiceErrorKind, tuple[str, str]] = {
    "key": (
        "The API key was refused",
        "Check GEMINI_API_KEY; keys are at https://aistudio.google.com/apikey.",
    ),
    "model": ("The model or agent is unknown", "Check its id, or use `-m gemini-flash-latest`."),
    "credit": ("The prepaid credit is spent", "Add credit in Google AI Studio, or use `-m local`."),
    "quota": ("The day's quota is spent", "Wait until it resets, or choose another model with `-m`."),
    "busy": ("The service is busy or rate-limited", "Wait a minute, then run the cell again."),
    "invalid": ("The request was refused", "Change the prompt or options that the message names."),
    "denied": ("Access was denied", "Check that this key may use the model and the files."),
    "missing": ("Not found", "Check the model's id and the base URL."),
    "failed": ("The service failed", "Run the cell again."),
}


def from_body(status: int | None, body: Any, retry_after: str | None = None) -> ServiceError:
    """An error from an HTTP body, an `error` event or a bare JSON line; `status` is None in a stream."""
    whole = body
    if not isinstance(body, str):
        whole = json.dumps(body, default=str)
    error = _error_in(body)
    detail = clip(str(error.get("message") or error.get("code") or "no reason was given"), 400)
    if status is None:
        status = _status_of(error.get("code"))
    kind = _kind_of(status, whole, detail)
    cause, remedy = _ADVICE[kind]
    if status:
        cause += f" ({status})"
    return ServiceError(f"{cause}: {detail}\n{remedy}", kind, detail, _wait(whole, retry_after), status)


def _error_in(body: Any) -> dict[str, Any]:
    """The object that holds `message` and `code`, out of any list or `error` field around it."""
    if isinstance(body, list) and body:
        body = body[0]
    if isinstance(body, dict):
        body = body.get("error", body)
    if isinstance(body, dict):
        return body
    return {"message": body or ""}


def _status_of(code: object) -> int | None:
    if isinstance(code, int):
        return code
    return _STATUS_OF_CODE.get(str(code).lower())


def _kind_of(status: int | None, body: str, detail: str) -> ServiceErrorKind:
    if status == 401 or _BAD_KEY.search(body):
        return "key"
    if status in (400, 404) and _NO_MODEL.search(detail):
        return "model"
    if status == 429 and _DAILY.search(body):
        return "quota"
    if status in _KIND_OF_STATUS:
        return _KIND_OF_STATUS[status]
    if status and 400 <= status < 500:
        return "invalid"
    return "failed"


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
    if found[2].lower() == "ms":
        return float(found[1]) / 1000
    return float(found[1])


def cut(reason: str = "The stream ended before the answer was complete") -> ServiceError:
    return ServiceError(f"{reason}.\nRun the cell again.", "cut")
