"""The sandbox's processes, which all runs share. They are started as needed, so a runaway keeps nobody waiting."""

import atexit
import ctypes
import os
import threading
from typing import Any

from planner_agent.sandbox.interpreter import Interpreter
from planner_agent.sandbox.jobs import Batch, Job
from planner_agent.sandbox.process import Process, Request
from planner_agent.sandbox.relay import Relay

MAX_BUSY = 64
MAX_IDLE = 8
_PATIENCE = 0.05  # seconds. Most code ends sooner than another process would start.


class Pool:
    def __init__(self, is_forked: bool) -> None:
        self._start = Relay if is_forked else Interpreter
        self._slots = threading.Semaphore(MAX_BUSY)
        self._changed = threading.Condition()
        self._idle: list[Process] = []
        self._busy: set[Process] = set()
        self._is_closed = False

    def run(self, request: Request, job: Job) -> Any:
        with job.turn(self._slots):
            try:
                return self._run_on(self._take(request.batch), request, job)
            except ChildProcessError:  # somebody may have killed it, and code has no effects, so it can run again
                job.check()
                return self._run_on(self._new(), request, job)

    def close(self) -> None:
        with self._changed:
            self._is_closed = True
            for process in self._busy:
                process.interpreter.kill()
            idle, self._idle = self._idle, []
        for process in idle:
            process.interpreter.close()

    def _run_on(self, process: Process, request: Request, job: Job) -> Any:
        is_sound = overran = False
        try:
            with job.stoppable_by(process.interpreter.kill):
                value = process.run(request)
            is_sound = True
            return value
        except RuntimeError:
            is_sound = True
            raise
        except (TimeoutError, MemoryError):
            overran = True
            raise
        finally:
            if job.batch:
                job.batch.note(overran)
            self._give_back(process, is_sound)

    def _take(self, batch: Batch | None) -> Process:
        with self._changed:
            if len(self._busy) >= MAX_IDLE:
                self._changed.wait_for(lambda: self._idle, _PATIENCE)
            fitting = [each for each in self._idle if each.batch is batch]
            fitting = fitting or [each for each in self._idle if each.batch is None]
            if not fitting and len(self._idle) + len(self._busy) >= MAX_IDLE:
                fitting = self._idle[:1]  # the fan-out that has gone longest without it loses its inputs
            if not fitting:
                return self._new()
            self._idle.remove(fitting[-1])
            self._busy.add(fitting[-1])
            return fitting[-1]

    def _new(self) -> Process:
        with self._changed:
            if self._is_closed:
                raise InterruptedError("Python is shutting down")
            process = Process(self._start())
            self._busy.add(process)
            return process

    def _give_back(self, process: Process, is_sound: bool) -> None:
        with self._changed:
            self._busy.remove(process)
            if is_sound and len(self._idle) < MAX_IDLE and not self._is_closed:
                self._idle.append(process)
                self._changed.notify()
                return
        process.interpreter.close()


_pools: dict[int, Pool] = {}
"""By process id. One from before a fork talks to the parent's processes, so it is neither used nor closed."""


def pool() -> Pool:
    pid = os.getpid()
    if pid not in _pools:
        _pools.setdefault(pid, Pool(is_forked=any(other != pid for other in list(_pools))))
    return _pools[pid]


@atexit.register
def _close() -> None:
    for pid, each in list(_pools.items()):
        if pid == os.getpid():
            each.close()
        else:
            # Even freeing it would take the pipes off the poller that it shares with the parent, which then hangs.
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(each))
