"""LiteLLM's real proxy, with PostgreSQL behind it, in front of our server. `.ci/classroom` installs it."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from contextlib import contextmanager, suppress
from pathlib import Path

import httpx2
import psutil
import pytest
from harness import ROOT, TOKEN, clean_environment, until

from jupyter_interactions.server import Script, Server

MASTER_KEY = "sk-dummy-master-key-of-the-teacher"


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


@contextmanager
def running(command, folder, environment, health):
    """A program that answers at `health`. It ends with all of its children."""
    log = folder / "log.txt"
    with log.open("ab") as output:
        process = psutil.Popen(command, cwd=folder, env=environment, stdout=output, stderr=output)

    def is_up():
        assert process.poll() is None, log.read_text("utf-8")[-3000:]
        with suppress(httpx2.TransportError):
            return httpx2.get(health, trust_env=False).is_success

    try:
        until(is_up, 150)
        yield process
    finally:
        if process.poll() is None:
            family = [process, *process.children(recursive=True)]
            process.terminate()
            psutil.wait_procs([process], 20)
            for member in family:
                with suppress(psutil.NoSuchProcess):
                    member.kill()


@pytest.fixture(scope="session")
def tools():
    if "CLASSROOM_TOOLS" not in os.environ:
        pytest.fail("Run these tests with .ci/classroom, which installs what they need.")
    return Path(os.environ["CLASSROOM_TOOLS"])


@pytest.fixture(scope="session")
def database(tools):
    """The address of a new PostgreSQL server with LiteLLM's tables."""
    initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"))
    programs = Path(initdb).resolve().parent
    owner = "postgres" if os.getuid() == 0 else None  # it refuses to run as root
    port = free_port()
    url = f"postgresql://litellm@127.0.0.1:{port}/postgres"
    with tempfile.TemporaryDirectory() as place:

        def run(program, *arguments, **more):
            subprocess.run([programs / program, *arguments], cwd=place, user=owner, check=True, **more)

        if owner:
            shutil.chown(place, owner)
        run("initdb", "-D", "data", "-U", "litellm", "-A", "trust", "-E", "UTF8", "--no-sync")
        run("pg_ctl", "-D", "data", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {place} -F", "start")
        try:
            for step in sorted(tools.glob("lib/*/site-packages/litellm_proxy_extras/migrations/*/*.sql")):
                run("psql", url, "-q", "-v", "ON_ERROR_STOP=1", input=step.read_bytes(), capture_output=True)
            yield url
        finally:
            run("pg_ctl", "-D", "data", "-m", "immediate", "stop")


@pytest.fixture(scope="session")
def upstream():
    with Server(Script(), token=TOKEN, remember=10_000) as server:
        server.rules, server.bodies = server.service.source.rules, server.service.bodies
        server.requests = server.service.requests
        yield server


@pytest.fixture
def server(upstream):
    """The proxy is slow to start, so its tests share one server."""
    for kept in (upstream.rules, upstream.bodies, upstream.requests):
        kept.clear()
    return upstream


@pytest.fixture(scope="session")
def proxy(tools, database, upstream, tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("proxy"), free_port()
    engine = Path(__file__).with_name("query_engine.mjs")
    local = "MODEL_COST_MAP ANTHROPIC_BETA_HEADERS AUTOROUTER_PRESETS BLOG_POSTS POLICY_TEMPLATES"
    environment = clean_environment(
        folder,
        PATH=f"{tools}/bin{os.pathsep}{os.environ['PATH']}",
        GEMINI_API_KEY=TOKEN,
        GEMINI_API_BASE=upstream.url,
        LITELLM_MASTER_KEY=MASTER_KEY,
        DATABASE_URL=database,
        DISABLE_SCHEMA_UPDATE="true",
        CHECKPOINT_DISABLE="1",
        PRISMA_BINARY_CACHE_DIR=tools / "node",
        PRISMA_QUERY_ENGINE_BINARY=engine,
        PRISMA_QUERY_ENGINE_LIBRARY=engine,
        PRISMA_SCHEMA_ENGINE_BINARY="/bin/false",
        **{f"LITELLM_LOCAL_{name}": "True" for name in local.split()},
    )
    config = ROOT / "classroom/litellm.yaml"
    command = [tools / "bin/litellm", "--config", config, "--host", "127.0.0.1", "--port", str(port)]
    url = f"http://127.0.0.1:{port}"
    with running(command, folder, environment, f"{url}/health/readiness"):
        yield url


class Teacher:
    """The proxy's own API for keys, with the master key."""

    def __init__(self, http):
        self.http = http

    def post(self, path, **body):
        return self.http.post(path, json=body).raise_for_status().json()

    def info(self, key):
        return self.http.get("/key/info", params={"key": key}).raise_for_status().json()["info"]

    def id_of(self, student):
        query = {"key_alias": student, "return_full_object": "true"}
        (found,) = self.http.get("/key/list", params=query).raise_for_status().json()["keys"]
        assert {"spend", "max_budget"} <= set(found)
        return found["token"]

    def sees_spent(self, key, dollars):
        """The proxy writes what is spent to its database every few seconds."""
        until(lambda: self.info(key)["spend"] == pytest.approx(dollars), 60)


@pytest.fixture(scope="session")
def teacher(proxy):
    headers = {"Authorization": f"Bearer {MASTER_KEY}"}
    with httpx2.Client(base_url=proxy, headers=headers, trust_env=False, timeout=30) as http:
        yield Teacher(http)


TEST_HUB = """
load_subconfig({recipe!r})
c.JupyterHub.bind_url = "http://127.0.0.1:{ports[0]}"
c.JupyterHub.hub_bind_url = "http://127.0.0.1:{ports[1]}"
c.ConfigurableHTTPProxy.api_url = "http://127.0.0.1:{ports[2]}"
c.JupyterHub.authenticator_class = "null"
c.JupyterHub.spawner_class = "simple"
c.JupyterHub.services = [{{"name": "test", "api_token": {token!r}}}]
c.JupyterHub.load_roles = [{{"name": "test", "services": ["test"], "scopes": ["admin:users", "admin:servers"]}}]
c.SimpleLocalProcessSpawner.home_dir_template = {homes!r}
c.Spawner.args = ["--allow-root"]
"""


class Hub:
    """A real JupyterHub with the recipe's configuration."""

    def __init__(self, process, http):
        self.process, self.http = process, http

    def visit(self, student):
        """Starts and stops the student's server, and gives the environment that it had."""
        user = f"/users/{student}"
        self.http.post(user)
        self.http.post(f"{user}/server").raise_for_status()
        until(lambda: self.http.get(user).json()["server"], 60)
        environments = [child.environ() for child in self.process.children()]
        self.http.delete(f"{user}/server").raise_for_status()
        until(lambda: not self.http.get(user).json()["servers"], 60)
        (found,) = [names for names in environments if names.get("JUPYTERHUB_USER") == student]
        return found


@pytest.fixture(scope="session")
def new_hub(tools, proxy, tmp_path_factory):
    """Starts a hub that remembers nothing of any earlier one. Its students have $1 each."""

    @contextmanager
    def start():
        folder, ports, token = (
            tmp_path_factory.mktemp("hub"),
            [free_port() for _ in range(3)],
            uuid.uuid4().hex,
        )
        recipe = str(ROOT / "classroom/jupyterhub_config.py")
        config = TEST_HUB.format(recipe=recipe, ports=ports, token=token, homes=f"{folder}/{{username}}")
        (folder / "jupyterhub_config.py").write_text(config, "utf-8")
        environment = clean_environment(
            folder,
            PATH=os.pathsep.join([f"{tools}/bin", f"{tools}/node/node_modules/.bin", os.environ["PATH"]]),
            GEMINI_API_KEY=TOKEN,
            LITELLM_MASTER_KEY=MASTER_KEY,
            CLASS_GATEWAY=proxy,
            CLASS_DOLLARS=1,
        )
        api = f"http://127.0.0.1:{ports[0]}/hub/api"
        with (
            running([tools / "bin/jupyterhub"], folder, environment, f"{api}/") as process,
            httpx2.Client(
                base_url=api, headers={"Authorization": f"token {token}"}, trust_env=False, timeout=60
            ) as http,
        ):
            yield Hub(process, http)

    return start


@pytest.fixture(scope="session")
def hub(new_hub):
    with new_hub() as started:
        yield started


@pytest.fixture(scope="session")
def new_key(hub, teacher):
    """Makes a key with the limits that the hub gives a student, without the wait for a server."""
    given = teacher.info(hub.visit("model-student")["GEMINI_API_KEY"])
    limits = {name: given[name] for name in ("max_budget", "rpm_limit", "allowed_routes")}
    return lambda **changes: teacher.post("/key/generate", **limits | changes)["key"]


@pytest.fixture
def student(nb, proxy, new_key):
    """A kernel that reaches the server only through the proxy, with $1."""
    nb.name = uuid.uuid4().hex
    nb.key = new_key(key_alias=nb.name)
    nb.return_with = lambda key: nb.restart(GEMINI_API_KEY=key, GOOGLE_GEMINI_BASE_URL=proxy)
    nb.return_with(nb.key)
    return nb
