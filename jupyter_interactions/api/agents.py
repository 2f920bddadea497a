"""Managed agents and their sandboxes."""

import base64
import json
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from ..masking import mask
from ..steps import Json
from . import failures
from .failures import upload_errors
from .retry import with_retries

if TYPE_CHECKING:
    from .client import Client

MOST_PAGES = 50
LARGEST_SOURCE = 700_000
LARGEST_SOURCES = 1_400_000
"""Bytes. As base64, these stay under the service's 1 MB for one inline source and 2 MB for all."""


def inline_source(target: str, data: bytes) -> Json:
    return {
        "type": "inline",
        "target": target,
        "content": base64.b64encode(mask(data)).decode(),
        "encoding": "base64",
    }


def fit_inline(sizes: list[int]) -> bool:
    return sum(sizes) <= LARGEST_SOURCES and max(sizes, default=0) <= LARGEST_SOURCE


class AgentsApi:
    """The service's calls for custom managed agents, sandboxes and their files, with retries and paging."""

    def __init__(self, client: "Client", retries: int) -> None:
        self._client = client
        self._retries = retries
        self._agents = client.sdk.agents.with_raw_response
        self._environments = client.sdk.environments

    async def agents(self) -> list[Json]:
        return await self._pages("agents", self._agents.list)

    async def publish(self, agent: Json) -> None:
        await self._call(partial(self._agents.create, **mask(agent)))

    async def unpublish(self, id: str) -> None:
        await self._call(partial(self._agents.delete, id))

    async def new_environment(self, fields: Json) -> str:
        create = self._environments.with_raw_response.create_environment
        return str((await self._json(partial(create, **fields)))["id"])

    async def environment(self, id: str) -> Json:
        return await self._json(partial(self._environments.with_raw_response.get_environment, id))

    async def files(self, environment: str) -> list[Json]:
        listing = self._environments.files.with_raw_response.list
        return await self._pages("files", partial(listing, environment, "", recursive=True))

    async def put(self, environment: str, path: str, content: bytes | Path) -> None:
        upload = self._environments.files.upload
        with upload_errors(of_files_api=False):
            await self._call(
                partial(upload, environment=environment, path=path, file=content, overwrite=True)
            )

    async def fetch(self, environment: str, path: str) -> bytes:
        """A file's content, or a folder as a tar archive."""
        download = self._environments.files.download
        return bytes(await self._call(partial(download, environment=environment, path=quote(path))))

    async def _call(self, call: Callable[[], Awaitable[Any]]) -> Any:
        async def send() -> Any:
            with self._client.errors():
                return await call()

        return await with_retries(send, self._retries)

    async def _json(self, call: Callable[[], Awaitable[Any]]) -> Json:
        try:
            response = await self._call(call)
            return dict(json.loads(await response.read()))
        except (ValueError, TypeError):
            raise failures.cut("The server's reply cannot be read; check the base URL") from None

    async def _pages(self, name: str, call: Callable[..., Awaitable[Any]]) -> list[Json]:
        items: list[Json] = []
        token = None
        for _ in range(MOST_PAGES):
            page = await self._json(partial(call, page_token=token))
            items += page.get(name) or ()
            token = page.get("next_page_token")
            if not token:
                break
        return items
