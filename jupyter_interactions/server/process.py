"""The server as a child process: llama.cpp can neither crash a kernel nor print into its cells."""

import json
import subprocess
import sys
import tempfile

from ..errors import SetupError
from ..steps import clip


class ServerProcess:
    """A server that runs in a child process. It ends when it is closed, or when its parent dies."""

    def __init__(self, kind: str, name: str | None, url: str | None = None) -> None:
        """The arguments are those of `make_source`."""
        with tempfile.TemporaryFile() as log:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", __package__],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,  # an interrupt goes to the kernel's whole process group
                creationflags=getattr(subprocess, "CREATE_NEW_PROCESS_GROUP", 0),
            )
            assert self._process.stdin and self._process.stdout
            self._process.stdin.write(json.dumps([kind, name, url]).encode() + b"\n")
            self._process.stdin.flush()
            reply = json.loads(self._process.stdout.readline() or "{}")
            if "url" not in reply:
                self.close()
                log.seek(0)
                last = clip(log.read()[-300:].decode(errors="replace"), 300)
                raise SetupError(reply.get("error") or f"The embedded server stopped as it started: {last}")
        self.url: str = reply["url"]
        self.token: str = reply["token"]

    @property
    def alive(self) -> bool:
        return self._process.poll() is None

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
