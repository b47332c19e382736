"""Runs the real command, as a process of its own."""

import os
import pty
import select
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

COMMAND = [sys.executable, "-m", "planner_agent"]


def environment(folder, **extra):
    """No key or model of the person who runs the tests, and runs kept under `folder`."""
    ours = ("OPENAI_", "PLANNER_AGENT_", "FORCE_COLOR", "VISUAL")
    kept = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
    return kept | {"PLANNER_AGENT_RUNS_DIR": str(folder / "runs"), "NO_PROXY": "127.0.0.1", **extra}


def wait_until(condition, explain=str):
    deadline = time.monotonic() + 240
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.02)


@contextmanager
def started(folder, *args, env=None, **options):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    options = {"cwd": folder, "env": environment(folder, **env or {}), "encoding": "utf-8", **pipes, **options}
    with subprocess.Popen([*COMMAND, *args], **options) as process:
        try:
            yield process
        finally:
            process.kill()


def command(folder, *args, **options):
    with started(folder, *args, **options) as process:
        out, err = process.communicate()
    assert "Traceback" not in err, err
    return subprocess.CompletedProcess(args, process.returncode, out, err)


class Terminal:
    """A person at a pseudo-terminal."""

    def __init__(self, process, fd):
        self.process, self._fd, self._bytes, self._read = process, fd, b"", 0

    @property
    def screen(self):
        with suppress(OSError):  # the other end has closed
            while select.select([self._fd], [], [], 0)[0] and (data := os.read(self._fd, 65536)):
                self._bytes += data
        return self._bytes.decode(errors="replace")

    def expect(self, text, then=None):
        wait_until(lambda: text in self.screen[self._read :] or self.process.poll() is not None, lambda: self.screen)
        assert text in self.screen[self._read :], self.screen
        self._read = self.screen.index(text, self._read) + len(text)
        if then is not None:
            os.write(self._fd, f"{then}\n".encode())

    def wait(self):
        wait_until(lambda: self.screen and self.process.poll() is not None)
        return self.process.returncode


@contextmanager
def terminal(folder, *args, env=None):
    ours, theirs = pty.openpty()
    env = {"TERM": "xterm", "COLUMNS": "100", **(env or {})}
    with started(folder, *args, env=env, stdin=theirs, stdout=theirs, stderr=theirs) as process:
        os.close(theirs)
        try:
            yield Terminal(process, ours)
        finally:
            os.close(ours)
