"""How the command speaks and exits. Standard output holds the result; all else goes to standard error."""

import sys
from collections.abc import Callable
from enum import IntEnum
from functools import wraps
from io import TextIOWrapper
from typing import Any

import typer
from rich.console import Console

from planner_agent.errors import PlannerError

console = Console(stderr=True, markup=False, highlight=False, emoji=False)


class Exit(IntEnum):
    done = 0
    failed = 1
    setup = 2  # as for a wrong option
    partial = 3
    paused = 4
    interrupted = 130


def say(text: str, style: str = "", end: str = "\n") -> None:
    from planner_agent.view.text import printable

    console.print(printable(text), style=style, end=end, soft_wrap=True)


def reporting(command: Callable[..., None]) -> Callable[..., None]:
    """Turns each expected error of a command into a message and an exit code."""

    @wraps(command)
    def reported(*args: Any, **kwargs: Any) -> None:
        for stream in (sys.stdout, sys.stderr):
            if isinstance(stream, TextIOWrapper):  # a terminal keeps its own encoding
                stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="replace")
        try:
            command(*args, **kwargs)
        except BrokenPipeError:
            raise  # Typer ends quietly when the reader has gone
        except (PlannerError, OSError) as error:
            say(f"Error: {error}", "red")
            raise typer.Exit(Exit.setup) from None
        except KeyboardInterrupt:
            raise typer.Exit(Exit.interrupted) from None

    return reported
