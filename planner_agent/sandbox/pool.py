"""The sandbox's processes, which all runs share."""

import threading
from functools import cache
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic_monty import Monty

SECONDS = 5
BYTES = 1 << 30

_starting = threading.Lock()


@cache
def _pool() -> "Monty":
    from pydantic_monty import Monty  # only a plan that computes pays for loading it

    return Monty(request_timeout=4 * SECONDS).__enter__()


def run(source: str, inputs: dict[str, Any]) -> Any:
    with _starting:
        pool = _pool()
    limits: Any = {"max_feed_duration_secs": SECONDS, "max_memory": BYTES}
    with pool.checkout(limits=limits, os_policy={"sleep": "zero"}) as session:
        return session.feed_run(source, inputs=inputs, print_callback=lambda stream, text: None)
