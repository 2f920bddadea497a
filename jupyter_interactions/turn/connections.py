"""One client for each endpoint and key, and the embedded servers behind them."""

import asyncio
import os
import threading
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from ..api.endpoint import Endpoint
from ..api.keys import COLAB_SECRET, check_key, find_key, is_colab, missing_key
from ..garbage import no_collection
from ..kernel_queue import Caller
from ..masking import KEY_NAMES

if TYPE_CHECKING:
    from ..api.client import Client


class Embedded(Protocol):
    """A server that this kernel started."""

    url: str
    token: str

    @property
    def alive(self) -> bool: ...
    def close(self) -> None: ...


class Connections:
    """Gives the client for an endpoint, and starts its server if it is embedded."""

    def __init__(
        self, folder: Path, fetch: Callable[[str], Path], serve: Callable[[str, str, str], Embedded]
    ) -> None:
        self.folder = folder
        self._fetch = fetch
        self._serve = serve
        self._clients: dict[tuple[str, str | None, bool], Client] = {}
        self._servers: dict[Endpoint, Embedded] = {}
        self._lock = threading.Lock()
        self._keyed: dict[Endpoint, Client] = {}
        """The clients whose key has been looked up."""

    def look_for_key_again(self) -> None:
        """Once for each turn, since the user may have changed it. Colab's secret is slow to read, and so is kept."""
        if not any(map(os.environ.get, KEY_NAMES)):
            kept = {
                endpoint: client
                for endpoint, client in self._keyed.items()
                if COLAB_SECRET in client.key_source
            }
            self._keyed = {
                endpoint: client for endpoint, client in kept.items() if not client.key_was_refused
            }
        else:
            self._keyed = {}

    @property
    def has_client(self) -> bool:
        """Whether the SDK is loaded, which takes a second."""
        return bool(self._clients)

    async def connect(self, endpoint: Endpoint, caller: Caller) -> "Client":
        if not endpoint.embedded and is_colab() and endpoint not in self._keyed:
            await caller.call(
                partial(self.client_for, endpoint)
            )  # only the kernel's thread can ask for a secret
        if not endpoint.embedded:
            return self.client_for(endpoint)
        server = self._servers.get(endpoint)
        if server is None or not server.alive:
            source = endpoint.source
            if endpoint.kind == "local" and not endpoint.url:  # on the kernel's thread, for the progress bar
                source = str(await caller.call(lambda: self._fetch(endpoint.source)))
            server = await asyncio.to_thread(self._start, endpoint, source)
        return self._client(server.url, server.token, vertex=False)

    def client_for(self, endpoint: Endpoint) -> "Client":
        """For an endpoint that is not embedded."""
        if endpoint.kind == "vertex":
            return self._client(endpoint.url, None, vertex=True)
        if client := self._keyed.get(endpoint):
            return client
        found = find_key(self.folder)
        if found is None:
            raise missing_key(self.folder)
        check_key(*found)
        client = self._keyed[endpoint] = self._client(endpoint.url, found[0], vertex=False)
        client.key_source, client.key_was_refused = found[1], False
        return client

    async def close(self) -> None:
        for client in self._clients.values():
            await client.close()
        for server in self._servers.values():
            server.close()

    def _client(self, url: str, key: str | None, *, vertex: bool) -> "Client":
        if (url, key, vertex) not in self._clients:
            with no_collection():
                from ..api.client import Client

                self._clients.setdefault((url, key, vertex), Client(url, key, vertex=vertex))
        return self._clients[url, key, vertex]

    def _start(self, endpoint: Endpoint, source: str) -> Embedded:
        with self._lock:
            if endpoint not in self._servers or not self._servers[endpoint].alive:
                for other in [other for other in self._servers if other.kind == endpoint.kind]:
                    self._servers.pop(other).close()  # a local model holds gigabytes
                kind = (
                    "only scripted" if endpoint.kind == "scripted" and endpoint.stands_in else endpoint.kind
                )
                self._servers[endpoint] = self._serve(kind, source, endpoint.url)
            return self._servers[endpoint]
