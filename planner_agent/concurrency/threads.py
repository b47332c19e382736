"""Threads for sync work. There is no limit on their number, so a hung call never keeps another waiting."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

Job = Callable[[], object]


class Threads:
    """With `reuse`, a finished thread takes the next job, until `close`."""

    def __init__(self, reuse: bool) -> None:
        self._reuse = reuse
        self._idle = 0
        self._jobs: SimpleQueue[Job | None] = SimpleQueue()
        self._lock = threading.Lock()

    def start(self, job: Job) -> None:
        with self._lock:
            if self._idle:
                self._idle -= 1
                self._jobs.put(job)
                return
        # A daemon, so that a call that never returns does not keep the process alive.
        threading.Thread(target=self._serve, args=([job],), name="planner-agent", daemon=True).start()

    def _serve(self, first: list[Job]) -> None:
        job: Job | None = first.pop()
        while job:
            job()
            del job  # an idle thread holds on to nothing
            with self._lock:
                if not self._reuse:
                    return
                self._idle += 1
            job = self._jobs.get()

    def close(self) -> None:
        with self._lock:
            for _ in range(self._idle):
                self._jobs.put(None)
            self._reuse, self._idle = False, 0
