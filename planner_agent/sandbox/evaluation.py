"""The value of a piece of a plan's code."""

from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from planner_agent.plan.code import names_in
from planner_agent.sandbox import process
from planner_agent.sandbox.direct import NeedsSandbox, direct_value, truth
from planner_agent.sandbox.inputs import input_of
from planner_agent.sandbox.jobs import Job
from planner_agent.sandbox.pool import pool
from planner_agent.sandbox.process import Request
from planner_agent.sandbox.program import Purpose, has_conditions, program_of
from planner_agent.sandbox.shapes import shape
from planner_agent.sandbox.values import with_zones
from planner_agent.storage.codec import Unsaved
from planner_agent.text import describe_error, preview

_NEEDS_TEXT = ("unhashable", "not supported between instances of 'dict' and 'dict'")


class CodeError(Exception):
    """The code could not be computed. The message shows the shapes of the values that it used."""


def evaluate(code: str, values: Mapping[str, Any], purpose: Purpose = "value", job: Job | None = None) -> Any:
    """This blocks. Raises `CodeError`."""
    quoted = f"`{preview(code, 300)}`"
    if missing := [name for name in names_in(code) if name not in values]:
        raise CodeError(f"{quoted} uses {missing[0]!r}, which has no value.")
    used = {name: values[name] for name in names_in(code)}
    if lost := [value for value in used.values() if isinstance(value, Unsaved)]:
        raise CodeError(f"{quoted} uses a value that could not be saved: {lost[0].description}")
    try:
        with suppress(NeedsSandbox):
            value = direct_value(code, used)
            return truth(value) if purpose == "truth" else value
        return _in_sandbox(code, used, purpose, job or Job())
    except Exception as error:
        shapes = "".join(f"\n{shape(name, value)}" for name, value in list(used.items())[:5])
        raise CodeError(f"{quoted} {_what_happened(error)}{shapes}") from None


def _in_sandbox(code: str, used: dict[str, Any], purpose: Purpose, job: Job) -> Any:
    inputs = {name: job.batch.input_of(name, value) if job.batch else input_of(value) for name, value in used.items()}
    zones = frozenset(zone for input in inputs.values() for zone in input.zones)
    is_tested = purpose == "truth" or has_conditions(code)
    noes = [text for input in inputs.values() for text in input.noes] if is_tested else []
    grows_when_read = any(kind != "Counter" for input in inputs.values() for kind in input.tallies.values())

    def run(*json_texts: str) -> Any:
        read = frozenset(name for name, input in inputs.items() if input.json_texts in json_texts)
        program = program_of(code, purpose, bool(read), bool(noes), zones)
        may_share = program.is_pure and not grows_when_read
        value = pool().run(Request(program, inputs, read, noes, job.batch if may_share else None), job)
        return with_zones(value, zones) if zones else value

    # A list is taken for replies with data only if all its texts are JSON. Code that fails on that meant the other.
    kinds = {input.json_texts for input in inputs.values()}
    try:
        return run("whole", "all")
    except RuntimeError as error:
        with suppress(RuntimeError):
            if "all" in kinds and any(sign in str(error) for sign in _NEEDS_TEXT):
                return run("whole")
            if "some" in kinds:
                return run("whole", "all", "some")
        raise


def _what_happened(error: Exception) -> str:
    if isinstance(error, TimeoutError):
        return f"was stopped at its time limit of {process.SECONDS:g} seconds."
    if isinstance(error, MemoryError):
        return f"was stopped at its memory limit of {process.BYTES >> 20} MB."
    if isinstance(error, OSError):
        return f"could not be run in the sandbox: {preview(str(error), 300)}"
    return f"raised {preview(str(error) if type(error) is RuntimeError else describe_error(error), 400)}"
