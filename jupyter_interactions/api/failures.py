"""The service's many error shapes, as one `ServiceError` with a cause and a remedy."""

import json
import re
import time
from email.utils import parsedate_to_datetime
from typing import Any

from ..errors import ServiceError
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
_WAIT = re.compile(r'(?:retry (?:in|after) |retryDelay": ")(\d+(?:\.\d+)?) ?(ms|s)', re.IGNORECASE)
_BAD_KEY = re.compile(r"API_KEY_INVALID|API key (?:not valid|expired|was reported)", re.IGNORECASE)
_NO_MODEL = re.compile(
    r"\b(?:model|agent)s?\b.{0,80}(?:not found|no longer available|does not exist)|(?:unknown|invalid) model\b",
    re.IGNORECASE,
)
_DAILY = re.compile(r"per.?day|daily|limit: 0\b", re.IGNORECASE)

_ADVICE = {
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
    whole = body if isinstance(body, str) else json.dumps(body, default=str)
    error = body[0] if isinstance(body, list) and body else body
    if isinstance(error, dict):
        error = error.get("error", error)
    if not isinstance(error, dict):
        error = {"message": error or ""}
    detail = clip(str(error.get("message") or error.get("code") or "no reason was given"), 400)
    if status is None:
        code = error.get("code")
        status = code if isinstance(code, int) else _STATUS_OF_CODE.get(str(code).lower())
    kind = {400: "invalid", 402: "credit", 403: "denied", 404: "missing", 429: "busy", 503: "busy"}.get(
        status or 0, "invalid" if status and 400 < status < 500 and status != 408 else "failed"
    )
    if status == 401 or _BAD_KEY.search(whole):
        kind = "key"
    elif status in (400, 404) and _NO_MODEL.search(detail):
        kind = "model"
    elif status == 429 and _DAILY.search(whole):
        kind = "quota"
    cause, remedy = _ADVICE[kind]
    message = f"{cause}{f' ({status})' if status else ''}: {detail}\n{remedy}"
    return ServiceError(message, kind, detail, _wait(whole, retry_after), status)


def _wait(body: str, header: str | None) -> float | None:
    if header:
        try:
            if header.replace(".", "", 1).isdigit():
                return float(header)
            return max(0.0, parsedate_to_datetime(header).timestamp() - time.time())
        except ValueError:
            pass
    found = _WAIT.search(body)
    return float(found[1]) / (1000 if found[2].lower() == "ms" else 1) if found else None


def cut(reason: str = "The stream ended before the answer was complete") -> ServiceError:
    return ServiceError(f"{reason}.\nRun the cell again.", "cut")
