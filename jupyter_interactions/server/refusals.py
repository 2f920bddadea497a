"""The HTTP errors of the service."""

from starlette.responses import JSONResponse, Response

from ..steps import Json

NO_ACCESS_TO_FILE = "You do not have permission to access the File or it may not exist."
MALFORMED_BODY = (ValueError, TypeError, AttributeError)
"""What reading a body raises when it is not JSON, or has a value of the wrong type."""

_CODES = {
    400: "invalid_request",
    402: "payment_required",
    403: "permission_denied",
    404: "not_found",
    409: "already_exists",
    429: "too_many_requests",
    503: "service_unavailable",
}


class Refusal(Exception):
    """An HTTP error, with the body that the real service would send."""

    def __init__(
        self, status: int, message: str | None = None, *, body: object = None, wait: float | None = None
    ) -> None:
        self.status = status
        self.message = message or _usual_message(status)
        self.body = body
        """Sent in place of the usual body."""
        self.wait = wait
        """Seconds for the `retry-after` header."""
        super().__init__(self.message)

    def response(self) -> Response:
        error: Json = {"message": self.message, "code": _CODES.get(self.status, "api_error")}
        headers = {}
        if self.wait is not None:
            headers["retry-after"] = f"{self.wait:g}"
        return JSONResponse(self.body or {"error": error}, self.status, headers)


def _usual_message(status: int) -> str:
    if status == 404:
        return "Requested entity was not found."
    return "Request contains an invalid argument."
