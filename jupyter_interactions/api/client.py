"""The SDK, with its raw streams, our errors, and its own retries off."""

import asyncio
import io
import os
import ssl
import time
import warnings
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager
from functools import cache
from pathlib import Path
from typing import Any

import httpx2
from google import genai
from google.auth.exceptions import GoogleAuthError
from google.genai import errors as sdk_errors

# Private: the Interactions errors have no public path, and a prebuilt request halves the cost of a call.
# tests/api/test_sdk.py guards both.
from google.genai._gaos.models import CreateInteractionRequest
from google.genai._interactions import APIError

from ..errors import ServiceError, SetupError
from ..garbage import collect_young_soon
from ..masking import mask, remember_key
from ..steps import Json, digest, parse_json
from . import failures, wire
from .accumulator import StreamAccumulator
from .failures import upload_errors
from .sse import EventReader

SOURCE_HEADER = "x-answered-by"
CALL_TIMEOUT = 60.0
GATHER_SECONDS = 0.2
_BAD_PROXY = (
    "The proxy in ALL_PROXY, HTTPS_PROXY or HTTP_PROXY cannot be used.\n"
    "Its address must start with http://, https://, socks5:// or socks5h://."
)
warnings.filterwarnings("ignore", message=r"(Agents|Environments?) usage is experimental")


class Client:
    """The connection to one endpoint with one key. It sends each call once, and raises `ServiceError`."""

    def __init__(self, url: str, key: str | None, *, vertex: bool = False, **transport: Any) -> None:
        self.key_source = ""
        """The variable or file that its key came from."""
        self.key_was_refused = False
        self._key = key
        remember_key(key or "")
        self.account = digest(url, key)
        """Tells one key's uploads from another's."""
        self._place = "Google's API"
        if url:
            self._place = httpx2.URL(url).netloc.decode()
        certificates = _certificates(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
        try:
            self._http = httpx2.AsyncClient(
                limits=httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=30),
                timeout=CALL_TIMEOUT,
                trust_env=not url or httpx2.URL(url).host not in ("127.0.0.1", "localhost", "::1"),
                verify=certificates,
                event_hooks={"response": [_note_on_wire]},
                **transport,
            )
        except (ValueError, httpx2.InvalidURL):  # its message can hold the proxy's password
            raise SetupError(_BAD_PROXY) from None
        options: Any = {"retry_options": {"attempts": 1}, "httpx_async_client": self._http}
        if url:
            options["base_url"] = url
        if not vertex:
            options["api_version"] = "v1beta"
            # For the transports that the SDK makes and we never use. Vertex may want a certificate of its own.
            options["client_args"] = {"verify": certificates, "trust_env": False}
            options["async_client_args"] = {"ssl": certificates}
        try:
            self._owner = genai.Client(vertexai=vertex, api_key=key, http_options=options)
        except (ValueError, httpx2.InvalidURL, GoogleAuthError) as error:
            raise SetupError(f"The SDK cannot start: {error}\nCheck its GOOGLE_* variables.") from None
        self.sdk: Any = self._owner.aio
        self._interactions = self.sdk.interactions
        self._templates: dict[tuple[str, bool], CreateInteractionRequest] = {}

    async def close(self) -> None:
        await self._http.aclose()
        self._owner.close()

    async def create(
        self, body: Json, accumulator: StreamAccumulator, changed: Callable[[], None], timeout: float
    ) -> None:
        """Send a request, and give what comes back to the accumulator."""
        template = self._template_for(body)
        collect_young_soon()  # the SDK builds a class of 2 MB for each request
        with self.errors(timeout):
            call = self._interactions.with_streaming_response.create(
                request=template, extra_body=mask(body), timeout=timeout
            )
            await self._read(call, accumulator, changed)

    def _template_for(self, body: Json) -> CreateInteractionRequest:
        """An empty request of the same shape, which the SDK validates once and the body then fills."""
        target = "agent" if "agent" in body else "model"
        stream = bool(body.get("stream"))
        if (target, stream) not in self._templates:
            empty = {"body": {target: "", "stream": stream}}
            self._templates[target, stream] = CreateInteractionRequest.model_validate(empty)
        return self._templates[target, stream]

    async def get(
        self,
        id: str,
        accumulator: StreamAccumulator,
        changed: Callable[[], None],
        timeout: float,
        *,
        stream: bool,
    ) -> None:
        """Read a stored interaction: its stream from where the accumulator stands, or its present state."""
        more = {}
        if stream:
            more["last_event_id"] = accumulator.reconnect()
        with self.errors(timeout):
            call = self._interactions.with_streaming_response.get(id, stream=stream, timeout=timeout, **more)
            await self._read(call, accumulator, changed)

    async def cancel(self, id: str) -> None:
        with self.errors():
            await self._interactions.with_raw_response.cancel(id)

    async def delete(self, id: str) -> None:
        with self.errors():
            await self._interactions.with_raw_response.delete(id)

    async def upload(self, path: Path | io.BytesIO, mime_type: str) -> str:
        """Put a file in the Files API, wait until it is usable, and return its URI."""
        with upload_errors(), self.errors():
            file = await self.sdk.files.upload(file=path, config={"mime_type": mime_type})
            deadline = time.monotonic() + 1800
            while file.state == "PROCESSING" and time.monotonic() < deadline:
                await asyncio.sleep(0.5)
                file = await self.sdk.files.get(name=file.name)
        if file.state in ("FAILED", "PROCESSING"):
            raise ServiceError(
                "The service could not process the file.\nCheck that it opens, and that its ending is right.",
                "failed",
            )
        return str(file.uri)

    async def _read(
        self,
        call: AbstractAsyncContextManager[Any],
        accumulator: StreamAccumulator,
        changed: Callable[[], None],
    ) -> None:
        async with call as response:
            accumulator.source = response.headers.get(SOURCE_HEADER, "")
            chunks: AsyncIterator[bytes] = response.iter_bytes()
            if "event-stream" in response.headers.get("content-type", ""):
                await _read_stream(chunks, accumulator, changed)
            else:
                content = b"".join([chunk async for chunk in chunks])
                wire.note_received(content)
                accumulator.take(_interaction(content))
                changed()

    @contextmanager
    def errors(self, timeout: float = CALL_TIMEOUT) -> Iterator[None]:
        """Turn whatever the SDK raises into a `ServiceError` that does not hold the key."""
        try:
            yield
        except (ServiceError, APIError, sdk_errors.APIError, httpx2.HTTPError, GoogleAuthError) as raised:
            error = self._translate(raised, timeout)
            if error.kind == "key" and self.key_source:
                self.key_was_refused = True
                cause, _, remedy = str(error).partition("\n")
                message = f"{cause}\nYour key came from {self.key_source}. {remedy}"
                error = ServiceError(message, "key", error.detail, status=error.status)
            if self._key and len(self._key) >= 8:
                message = str(error).replace(self._key, "[key]")
                detail = error.detail.replace(self._key, "[key]")
                error.args, error.detail = (message,), detail
            raise error from None

    def _translate(self, error: Any, timeout: float) -> ServiceError:
        if isinstance(error, ServiceError):
            return error
        if isinstance(error, GoogleAuthError):
            return ServiceError(f"Google Cloud's sign-in failed: {error}\nSign in again with gcloud.", "key")
        if isinstance(error, sdk_errors.APIError):
            return failures.from_body(error.code, error.details)
        if getattr(error, "status_code", None):
            return failures.from_body(
                error.status_code, error.body, error.response.headers.get("retry-after")
            )
        while not isinstance(error, httpx2.HTTPError) and error.__cause__:
            error = error.__cause__
        if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            reason = str(error) or "timed out"
            remedy = "Check the network and the base URL, or use `-m local`."
            return ServiceError(f"Cannot reach {self._place}: {reason}.\n{remedy}", "unreachable")
        if isinstance(error, httpx2.TimeoutException):
            remedy = "Run the cell again, or raise `%config Interactions.timeout`."
            return ServiceError(f"The service sent nothing for {timeout:g} s.\n{remedy}", "stalled")
        return failures.cut("The connection broke before the answer was complete")


@cache
def _certificates(*_variables: str | None) -> ssl.SSLContext:
    """Loading them takes 30 ms, so it is done once for each value of the variables that name them."""
    return httpx2.create_ssl_context()


async def _note_on_wire(response: httpx2.Response) -> None:
    request = response.request
    if wire.is_noting() and "/interactions" in request.url.path:
        url = str(request.url.copy_with(userinfo=b""))
        wire.note(request.method, url, request.headers, request.content, response.status_code)
        if response.is_error:
            wire.note_received(await response.aread())


async def _read_stream(
    chunks: AsyncIterator[bytes], accumulator: StreamAccumulator, changed: Callable[[], None]
) -> None:
    """A trickle costs a wake-up for each delta, so after many short waits the chunks are left to gather."""
    reader = EventReader()
    short_waits = 0
    ready = time.monotonic()
    try:
        async for chunk in chunks:  # to the end: the service stores the answer after its last event
            waited = time.monotonic() - ready
            wire.note_received(chunk)
            accumulator.apply(reader.feed(chunk))
            changed()
            if 0.0003 < waited < GATHER_SECONDS:
                short_waits += 1
                if short_waits > 50 and not accumulator.done:
                    await asyncio.sleep(GATHER_SECONDS)
            ready = time.monotonic()
        accumulator.apply(reader.close())
    except (APIError, httpx2.HTTPError):
        if not accumulator.done:
            raise


def _interaction(content: bytes) -> Json:
    try:
        body = parse_json(content)
    except ValueError:
        raise failures.cut("The server's reply is not an interaction; check the base URL") from None
    if not isinstance(body, dict) or "status" not in body:
        raise failures.from_body(None, body)
    return body


async def rehearse() -> None:
    """Pay the SDK's first-call cost now, on a transport that goes nowhere."""
    reply = httpx2.MockTransport(lambda _: httpx2.Response(200, json={"status": "completed"}))
    client = Client("http://127.0.0.1", "rehearsal", transport=reply)
    await client.create({"model": "none", "stream": True}, StreamAccumulator(), lambda: None, 1)
    await client.close()
