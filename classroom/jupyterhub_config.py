"""Gives each student a capped key of their own when their server starts; see docs/classroom.md."""

import hmac
import json
import os
from hashlib import sha256
from typing import Any

from jupyterhub.spawner import Spawner
from tornado.httpclient import AsyncHTTPClient, HTTPClientError

GATEWAY = os.environ.get("CLASS_GATEWAY", "http://127.0.0.1:4000").rstrip("/")
DOLLARS = float(os.environ.get("CLASS_DOLLARS", "5"))
REQUESTS_A_MINUTE = 120
MASTER_KEY = os.environ["LITELLM_MASTER_KEY"]


def key_of(student: str) -> str:
    """The same for a student every time, so no restart gives them a new allowance."""
    return "sk-" + hmac.new(MASTER_KEY.encode(), student.encode(), sha256).hexdigest()


async def call_gateway(path: str, body: dict[str, Any] | None = None) -> None:
    await AsyncHTTPClient().fetch(
        GATEWAY + path,
        method="POST" if body else "GET",
        headers={"Authorization": f"Bearer {MASTER_KEY}", "Content-Type": "application/json"},
        body=json.dumps(body) if body else None,
    )


async def give_key(spawner: Spawner) -> None:
    student = spawner.user.name
    key = key_of(student)
    try:
        await call_gateway(
            f"/key/info?key={sha256(key.encode()).hexdigest()}"
        )  # the hash, since URLs are logged
    except HTTPClientError as error:
        if error.code != 404:
            raise
        limits = {
            "max_budget": DOLLARS,
            "rpm_limit": REQUESTS_A_MINUTE,
            "allowed_routes": ["/v1beta/interactions"],
        }
        await call_gateway("/key/generate", {"key": key, "key_alias": student, **limits})
    spawner.environment = {**spawner.environment, "GEMINI_API_KEY": key, "GOOGLE_GEMINI_BASE_URL": GATEWAY}


c = get_config()  # noqa: F821 (JupyterHub defines it)
c.Spawner.pre_spawn_hook = give_key
