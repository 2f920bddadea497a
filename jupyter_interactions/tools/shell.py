"""Shell commands: approved, limited in time, without the API key, and stopped with their children."""

import asyncio
import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from ..errors import ToolError
from ..masking import KEY_NAMES
from ..questions import Question
from ..turn.tool import Call
from .reading import FileTools

KEPT_BYTES = 15_000
"""Of the output's start, and of its end."""
_running: set["asyncio.Task[int | None]"] = set()


def without_keys() -> dict[str, str]:
    """The environment, less every variable that holds the API key."""
    values = [os.environ.get(name, "").strip() for name in KEY_NAMES]
    keys = [value for value in values if len(value) >= 8]
    environment = {}
    for name, value in os.environ.items():
        holds_key = any(key in value for key in keys)
        if name.upper() not in KEY_NAMES and not holds_key:
            environment[name] = value
    return environment


class Command(asyncio.SubprocessProtocol):
    """Keeps both ends of a command's output, however much it writes."""

    def __init__(self) -> None:
        self._head, self._tail, self._size = b"", b"", 0
        self._exited, self._drained = asyncio.Event(), asyncio.Event()

    @property
    def output(self) -> str:
        dropped = self._size - len(self._head) - len(self._tail)
        gap = b""
        if dropped:
            gap = f"\n… {dropped:,} bytes were left out here …\n".encode()
        return (self._head + gap + self._tail).decode(errors="replace").rstrip()

    async def run(self, line: str, folder: Path, seconds: float, *, with_errors: bool = True) -> int | None:
        """The exit code, or None if time ran out."""
        shell = None
        if Path("/bin/bash").exists():
            shell = "/bin/bash"
        transport, _ = await asyncio.get_running_loop().subprocess_shell(
            lambda: self,
            line,
            stdin=subprocess.DEVNULL,
            stderr=subprocess.STDOUT if with_errors else subprocess.DEVNULL,
            cwd=folder,
            env=without_keys() | {"PAGER": "cat", "GIT_PAGER": "cat", "PYTHONIOENCODING": "utf-8"},
            start_new_session=True,
            executable=shell,
        )
        try:
            with suppress(TimeoutError):
                await asyncio.wait_for(self._exited.wait(), seconds)
            code = transport.get_returncode()
            _kill_tree(transport.get_pid())
            with suppress(TimeoutError):
                await asyncio.wait_for(self._drained.wait(), 1)
            return code
        except asyncio.CancelledError:
            _kill_tree(transport.get_pid())
            raise
        finally:
            transport.close()

    def pipe_data_received(self, fd: int, data: bytes) -> None:
        room = KEPT_BYTES - len(self._head)
        self._head += data[:room]
        self._tail = (self._tail + data[room:])[-KEPT_BYTES:]
        self._size += len(data)

    def pipe_connection_lost(self, fd: int, exc: Exception | None) -> None:
        self._drained.set()

    def process_exited(self) -> None:
        self._exited.set()


def _kill_tree(pid: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/T", "/F", "/PID", str(pid)], capture_output=True)
    else:
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(pid, signal.SIGKILL)


class ShellTools(FileTools):
    """The tool that runs a command in a folder of the workspace."""

    async def run_shell_command(
        self,
        call: Call,
        command: str,
        description: str = "",
        dir_path: str = ".",
        is_background: bool = False,
        delay_ms: int = 500,
    ) -> str:
        """Run a shell command after the user approves it, and return its output. It has no stdin, and a time limit.

        With `is_background`, return after `delay_ms` and leave it running until that limit.
        """
        folder, seconds = self.workspace.resolve(dir_path, writing=True), call.context.settings.shell_timeout
        where = ""
        if folder != self.workspace.root:
            where = f" in {self.workspace.name(folder)}"
        question = Question(call.spec.who, f"wants to run this command{where}:", command, "sh")
        async with self.approvals.acting(call, "run_shell_command", question):
            process = Command()
            task = asyncio.create_task(process.run(command, folder, seconds))
            _running.add(task)
            task.add_done_callback(_running.discard)
            if is_background:
                await asyncio.wait([task], timeout=min(delay_ms / 1000, seconds))
                if not task.done():
                    return f"{process.output}\nIt is still running, for at most {seconds:g} s.".lstrip()
            code = await task
        if code is None:
            raise ToolError(f"{process.output}\nStopped at the limit of {seconds:g} s.".lstrip())
        if code != 0:
            raise ToolError(f"{process.output}\nExit code {code}.".lstrip())
        return process.output
