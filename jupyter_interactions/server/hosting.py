"""Runs the server on loopback."""

import logging
import secrets
import socket
import threading
from typing import Any, Literal

import uvicorn
from starlette.middleware import Middleware

from ..errors import SetupError
from .answers import AnswerSource
from .app import make_app
from .chat import ChatModel
from .quirks import Quirks, QuirksMiddleware, ServiceWithQuirks
from .script import Script
from .streaming import ConnectionReset
from .weights import fetch_model

CONTEXT_TOKENS = 16_384


def _is_worth_logging(record: logging.LogRecord) -> bool:
    """A connection that was reset on purpose is no error of the server."""
    return not record.exc_info or record.exc_info[0] is not ConnectionReset


logging.getLogger("uvicorn.error").addFilter(_is_worth_logging)


class Server:
    """`with Server(Script()) as server:` serves at `server.url`, with `server.token` as the API key."""

    def __init__(
        self,
        source: AnswerSource,
        quirks: Quirks | None = None,
        *,
        port: int = 0,
        token: str | None = None,
        remember: int = 0,
    ) -> None:
        self.service = ServiceWithQuirks(source, quirks or Quirks(), remember=remember)
        self.token = token or secrets.token_urlsafe(24)
        try:
            self._socket = socket.create_server(("127.0.0.1", port), backlog=1024)
        except (OSError, OverflowError) as error:
            raise SetupError(f"Port {port} cannot be used ({error}). Choose another with --port.") from None
        self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.url = f"http://127.0.0.1:{self._socket.getsockname()[1]}"
        self.app = make_app(self.service, self.token, Middleware(QuirksMiddleware, self.service))
        config = uvicorn.Config(
            self.app,
            log_config=None,
            lifespan="off",
            ws="none",
            timeout_keep_alive=120,
            timeout_graceful_shutdown=0,
        )
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([self._socket],), daemon=True)

    def __enter__(self) -> "Server":
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._server.should_exit = True
        self._thread.join(5)
        self._socket.close()


def make_source(
    kind: Literal["scripted", "only scripted", "local"], name: str | None, url: str | None = None
) -> AnswerSource:
    """`scripted` with a script's path or none; `local` with a model, and its server's URL if it has one.

    `only scripted` gives no placeholder where the script has no answer.
    """
    if kind != "local":
        script = Script.load(name) if name else Script()
        script.gives_placeholders = kind == "scripted"
        return script
    model = name or ""
    if url:
        return ChatModel(url, model)
    return _LlamaModel(model)


class _LlamaModel(ChatModel):
    """llama.cpp's own server, in this process. It refuses a prompt that does not fit."""

    may_cut_prompts = False

    def __init__(self, name: str) -> None:
        path, key = fetch_model(name), secrets.token_urlsafe(24)
        import xllamacpp

        params: Any = xllamacpp.CommonParams()
        params.model.path = str(path)
        params.n_ctx = CONTEXT_TOKENS
        params.n_parallel = 1
        params.hostnames = ["127.0.0.1"]
        params.api_keys = [key]
        params.use_jinja = True
        params.ui = False
        params.verbosity = 1
        try:
            self._llama = xllamacpp.Server(params)
        except RuntimeError as error:
            raise SetupError(f"llama.cpp cannot load {path.name}: {error}. Download it again.") from None
        super().__init__(self._llama.listening_address, path.stem, key)
