"""Start one server process for each model file, and end it with this process.

A process of its own keeps llama.cpp's logs, signal handlers and crashes away from the user's program.
"""

import atexit
import json
import os
import secrets
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

from planner_agent.errors import SetupError


class Server:
    def __init__(self, model: Path) -> None:
        self.key = secrets.token_urlsafe()
        with tempfile.TemporaryFile("w+", encoding="utf-8", errors="replace") as log:
            self.process = subprocess.Popen(
                [sys.executable, "-P", Path(__file__).with_name("serve.py")],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                # Threads that spin while they wait are far slower once anything else wants a core.
                env={"OMP_WAIT_POLICY": "PASSIVE", **os.environ},
                start_new_session=True,  # interrupting a notebook cell must not end the server
            )
            assert self.process.stdin and self.process.stdout
            try:
                # Through a pipe, since other users can read a command line.
                print(json.dumps({"path": str(model), "key": self.key}), file=self.process.stdin, flush=True)
                self.address = self.process.stdout.readline().strip()
                if not self.address:
                    self.process.wait()
                    log.seek(0)
                    raise SetupError(f"llama.cpp could not load {model} as a GGUF model.\n{log.read(2000)}")
            except BaseException:
                self.stop()
                raise
        atexit.register(self.stop)

    def stop(self) -> None:
        self.process.kill()
        self.process.communicate()


_servers: dict[Path, Server] = {}
_lock = threading.Lock()


def server_for(model: Path) -> Server:
    with _lock:
        if model not in _servers or _servers[model].process.poll() is not None:
            _servers[model] = Server(model)
        return _servers[model]
