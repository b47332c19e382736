"""What both sides know of the Temporal server, and how they ride out its outages."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from datetime import timedelta
from time import monotonic
from typing import TypeVar

from temporalio.client import Client
from temporalio.service import RPCError, RPCStatusCode

from planner_agent.errors import SetupError

T = TypeVar("T")

_PAUSE = 0.5
# A broken connection shows as any of these. A poll also times out if this process was suspended.
_PASSING = {
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.UNKNOWN,
    RPCStatusCode.INTERNAL,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.ABORTED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
}


@dataclass(frozen=True)
class Server:
    address: str = ""
    outage_timeout: float = 300
    max_signals: int = 10_000

    async def request(self, send: Callable[[], Awaitable[T]]) -> T:
        """Send until it is answered; Temporal's client gives up within seconds. It may arrive more than once."""
        failing_since = None
        while True:
            try:
                return await send()
            except RPCError as error:
                if error.status not in _PASSING:
                    raise
                failing_since = failing_since or monotonic()
                if monotonic() - failing_since > self.outage_timeout:
                    raise SetupError(
                        f"Temporal at {self.address} has not answered for over {self.outage_timeout:g} s "
                        f"(outage_timeout): {error}. With a checkpointer, the run can resume once it is back."
                    ) from None
            await asyncio.sleep(_PAUSE)


async def is_down(client: Client) -> bool:
    try:
        await client.service_client.check_health(retry=False, timeout=timedelta(seconds=5))
    except RPCError as error:
        return error.status in _PASSING
    return False
