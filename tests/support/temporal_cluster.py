"""A throwaway Temporal server on loopback, and worker processes for it."""

import multiprocessing
import os
import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from importlib.util import find_spec


def available():
    return bool(shutil.which("temporal") and find_spec("temporalio"))


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


def wait_for(condition, seconds=90):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.05)
    return found


@contextmanager
def temporal_server(*settings):
    """Gives its address. Each setting is a `KEY=VALUE` of its dynamic configuration."""
    port = str(free_port())
    start = ["temporal", "server", "start-dev", "--headless", "--ip", "127.0.0.1", "--port", port]
    for setting in settings:
        start += ["--dynamic-config-value", setting]
    quiet = {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([*start, "--log-level", "never"], **quiet) as server:
        try:
            # It prints its address once it is ready.
            if not any(port.encode() in line for line in server.stdout):
                raise RuntimeError("Temporal did not start.")
            yield f"127.0.0.1:{port}"
        finally:
            server.kill()


class Proxy:
    """A way to a server on loopback that can be cut."""

    def __init__(self, target):
        host, port = target.split(":")
        self._target, self._sockets, self._is_cut = (host, int(port)), [], False
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address = f"127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, daemon=True).start()

    def cut(self):
        self._is_cut = True
        while self._sockets:
            _hang_up(self._sockets.pop())

    def mend(self):
        self._is_cut = False

    def close(self):
        _hang_up(self._listener)
        self.cut()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, _ = self._listener.accept()
                if self._is_cut:
                    _hang_up(near)
                    continue
                far = socket.create_connection(self._target)
                self._sockets += [near, far]
                for ends in [(near, far), (far, near)]:
                    threading.Thread(target=_pipe, args=ends, daemon=True).start()


def _pipe(source, sink):
    with suppress(OSError):
        while data := source.recv(65536):
            sink.sendall(data)


def _hang_up(connection):
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)
    connection.close()


def _child(environment, function, *arguments):
    os.environ.update(environment)
    parent = multiprocessing.parent_process()
    threading.Thread(target=lambda: (parent.join(), os._exit(1)), daemon=True).start()
    function(*arguments)


def fork(function, *arguments):
    """A new process that has the imports done already, and that cannot outlive this one."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["planner_agent.temporal", "planner_agent.agent", "langchain.agents"])
    process = context.Process(target=_child, args=(dict(os.environ), function, *arguments))
    process.start()
    return process


def _command(*arguments):
    from planner_agent.cli import app

    app(arguments)


class Workers:
    """Processes of `planner-agent worker`, all killed on leaving the `with` block."""

    def __init__(self, agent):
        self.agent, self.processes = agent, []

    def start(self, *options):
        self.processes.append(fork(_command, "worker", self.agent, *options))
        return self.processes[-1]

    def keep(self, number, *options):
        """Start as many as are missing."""
        for _ in range(number - sum(process.is_alive() for process in self.processes)):
            self.start(*options)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        for process in self.processes:
            process.kill()
            process.join()
