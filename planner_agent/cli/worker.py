"""`planner-agent worker`: run an agent's subtasks for coordinators elsewhere."""

import asyncio
import signal
import sys
from contextlib import suppress
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from typer import Argument, Option

from planner_agent.cli.output import say
from planner_agent.errors import SetupError


def worker(
    agent: Annotated[str, Argument(metavar="MODULE:AGENT", help="An agent that has a TemporalExecutor.")],
    queue: Annotated[
        str | None, Option(metavar="NAME", help="One of the executor's routes, in place of its own queue.")
    ] = None,
    slots: Annotated[int, Option(min=1, help="Subtasks at once. Use 1 where they keep a core busy.")] = 32,
) -> None:
    """Run an agent's subtasks from a Temporal queue, until stopped."""
    from planner_agent.temporal import serve

    found = _load(agent)

    async def until_stopped() -> None:
        serving = asyncio.create_task(serve(found, queue, slots))
        with suppress(NotImplementedError):  # on Windows
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, serving.cancel)
        with suppress(asyncio.CancelledError):
            await serving

    say(f"Serving {agent}. Ctrl-C stops.")
    asyncio.run(until_stopped())


def _load(name: str) -> Any:
    if not all(name.partition(":")):
        raise SetupError(f"Name the agent as MODULE:AGENT, such as app:agent, not {name!r}.")
    sys.path.insert(0, str(Path.cwd()))
    try:
        return resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise SetupError(f"Cannot load {name}: {error}") from error
