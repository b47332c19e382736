"""An interpreter for a forked process. Monty's threads do not survive a fork, so a fresh Python drives it."""

import os
import pickle
import subprocess
import sys
from contextlib import suppress
from typing import Any

from planner_agent.sandbox import interpreter


class Relay:
    """As `Interpreter`."""

    def __init__(self) -> None:
        self._python = subprocess.Popen(
            [sys.executable, "-P", interpreter.__file__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        )

    def reset(self, seconds: float, memory: int, zone: Any, helpers: str) -> None:
        self._call("reset", seconds, memory, zone, helpers)

    def run(self, source: str, inputs: dict[str, Any]) -> Any:
        return self._call("run", source, inputs)

    def kill(self) -> None:
        self._python.terminate()

    def close(self) -> None:
        self.kill()
        with suppress(OSError), self._python:  # closes the pipes, and waits
            pass

    def _call(self, method: str, *args: Any) -> Any:
        assert self._python.stdin and self._python.stdout
        try:
            self._python.stdin.write(pickle.dumps((method, args)))
            self._python.stdin.flush()
            value, error = pickle.load(self._python.stdout)  # written by our script, never by the plan's code
        except (OSError, EOFError, pickle.UnpicklingError):
            raise ChildProcessError("the Python that drives the sandbox for this forked process ended") from None
        if error:
            raise error
        return value
