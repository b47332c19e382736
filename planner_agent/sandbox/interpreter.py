"""One process of pydantic-monty. `relay` runs this file as a script, so it imports nothing of ours."""

import os
import pickle
import signal
import sys
from contextlib import ExitStack, suppress
from datetime import datetime, timezone
from typing import Any
from zoneinfo import ZoneInfo

_MAX_ZONE_LOOKUPS = 50_000  # the clock stands still during each, so they need a limit of their own


class Interpreter:
    """Besides the errors of its limits, it raises RuntimeError if the code did, and ChildProcessError if it died."""

    def __init__(self) -> None:
        from pydantic_monty import Monty  # only a plan that computes pays for loading it

        self._monty = Monty(max_processes=1, checkout_timeout=10, request_timeout=60).__enter__()
        self._checkout = ExitStack()
        self._pid: int | None = None
        self._is_killed = False
        self._with_helpers: bytes | None = None  # loading this is quicker than compiling them again

    def reset(self, seconds: float, memory: int, zone: Any, helpers: str) -> None:
        """Forget everything but `helpers`, a source that never changes. Each later `run` has these limits."""
        from pydantic_monty import MontyError

        try:
            self._checkout.close()
            session = self._monty.checkout(
                limits={"max_feed_duration_secs": seconds, "max_memory": memory, "max_suspensions": _MAX_ZONE_LOOKUPS},
                os_policy={"sleep": "zero", "timezone": zone},  # a sleep would not count as time
            )
            self._session = self._checkout.enter_context(session)
            if self._with_helpers:
                self._session.load_session(self._with_helpers)
            else:
                self._session.feed_run(helpers)
                self._with_helpers = self._session.dump()
        except (MontyError, RuntimeError, TimeoutError) as error:
            raise ChildProcessError(str(error)) from None
        self._pid = self._session.worker_pid

    def run(self, source: str, inputs: dict[str, Any]) -> Any:
        from pydantic_monty import MontyCrashedError, MontyError

        if self._is_killed:  # while it was starting, and had no process yet
            raise ChildProcessError("it was stopped")
        try:
            return self._session.feed_run(
                source, inputs=inputs, external_lookup={"in_zone": in_zone}, print_callback=lambda stream, text: None
            )
        except MontyCrashedError as error:
            raise (TimeoutError if error.timed_out else ChildProcessError)(str(error)) from None
        except MontyError as error:
            kind = type(error.exception())
            raise (kind if kind in (TimeoutError, MemoryError) else RuntimeError)(str(error)) from None
        except RuntimeError as error:  # the exchange with the process broke down
            raise (MemoryError if "memory" in str(error) else ChildProcessError)(str(error)) from None

    def kill(self) -> None:
        """From any thread, while it runs."""
        self._is_killed = True
        if pid := self._pid:
            with suppress(OSError):
                os.kill(pid, signal.SIGTERM)

    def close(self) -> None:
        self._pid = None
        with suppress(Exception):  # it may be dead already
            self._checkout.close()
        self._monty.__exit__(None, None, None)


def in_zone(moment: datetime, key: str) -> datetime:
    """A wall time or an instant at the zone's offset of that moment. The sandbox has only fixed offsets."""
    local = moment.astimezone(ZoneInfo(key)) if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(key))
    offset = local.utcoffset()
    assert offset is not None
    return local.replace(tzinfo=timezone(offset, key))


def _serve() -> None:
    """Take calls from a `Relay`, until its process closes the pipe or ends."""
    interpreter = Interpreter()

    def stop(*_: object) -> None:
        interpreter.kill()
        os._exit(0)

    signal.signal(signal.SIGTERM, stop)
    signal.signal(signal.SIGINT, stop)
    with suppress(EOFError, BrokenPipeError):
        while True:
            method, args = pickle.load(sys.stdin.buffer)
            try:
                reply = pickle.dumps((getattr(interpreter, method)(*args), None))
            except Exception as error:
                reply = pickle.dumps((None, error))
            sys.stdout.buffer.write(reply)
            sys.stdout.buffer.flush()
    stop()


if __name__ == "__main__":
    _serve()
