"""A sandbox process, and what it holds for the items of a fan-out."""

import json
import re
import weakref
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

from planner_agent.sandbox.clock import local_zone
from planner_agent.sandbox.inputs import Input
from planner_agent.sandbox.interpreter import Interpreter
from planner_agent.sandbox.jobs import OF_ONE_ITEM, Batch
from planner_agent.sandbox.program import Program
from planner_agent.sandbox.relay import Relay
from planner_agent.sandbox.tallies import with_tallies

SECONDS = 5.0
BYTES = 1 << 30
_HELPERS = ("basics", "missing", "patterns", "tallies", "leaving", "replies", "people", "zones")


@dataclass(frozen=True)
class Request:
    program: Program
    inputs: dict[str, Input]
    read: frozenset[str]
    """The inputs whose JSON texts are read as data."""
    noes: list[str]
    """The inputs' texts that the code's conditions take for false."""
    batch: Batch | None
    """Set if the code changes nothing, so that it may use a process after other items, and leave its inputs there."""


class Process:
    def __init__(self, interpreter: Interpreter | Relay) -> None:
        self.interpreter = interpreter
        self._batch: weakref.ref[Batch] | None = None
        self._held: dict[tuple[str, bool], weakref.ref[Input]] = {}

    @property
    def batch(self) -> Batch | None:
        """The fan-out whose inputs it holds."""
        return self._batch() if self._batch else None

    def _clean(self) -> None:
        self._batch, self._held = None, {}
        self.interpreter.reset(SECONDS, BYTES, local_zone(), _helpers())

    def run(self, request: Request) -> Any:
        if request.batch is None or request.batch is not self.batch:
            self._clean()
        self._batch = weakref.ref(request.batch) if request.batch else None
        arguments, own = [], {}
        for n, (name, input) in enumerate(request.inputs.items()):
            key = name, name in request.read
            if name in OF_ONE_ITEM:
                own[f"_own{n}"] = input.payload
                arguments.append(_unpacked(f"_own{n}", input, *key))
                continue
            if key not in self._held or self._held[key]() is not input:
                # On its own, so that loading a large input takes none of the code's time.
                source = f"_inputs[{key!r}] = {_unpacked('_sent', input, *key)}\n_sent = None"
                self.interpreter.run(source, {"_sent": input.payload})
                self._held[key] = weakref.ref(input)
            arguments.append(f"_inputs[{key!r}]")
        own["_sentences"] = request.noes
        start = f"begin({request.program.is_pure})\nset_noes(_sentences)"
        source = f"{request.program.source}\n{start}\nleave(_main({', '.join(arguments)}))"
        is_json, value, tallies = self.interpreter.run(source, own)
        return with_tallies(json.loads(value) if is_json else value, tallies)


def _unpacked(variable: str, input: Input, name: str, is_read: bool) -> str:
    if input.columns:  # a dict that is written out is built twice as fast as by `dict(zip(...))`
        row = ", ".join(f"{column!r}: _row[{n}]" for n, column in enumerate(input.columns))
        return f"[{{{row}}} for _row in zip(*{variable})]"
    source = f"json.loads({variable})" if input.is_json else variable
    if input.tallies:
        return f"with_tallies({source}, {input.tallies!r})"
    return f"read({source}, {name!r})" if is_read else source


@cache
def _helpers() -> str:
    """The modules of `inside` as one, in which the plan's code calls each function with an underscore before it."""
    source = "\n".join((files(__package__) / "inside" / f"{name}.py").read_text("utf-8") for name in _HELPERS)
    source = re.sub(r"(?m)^from planner_agent\..*", "", source)
    aliases = [f"_{name} = {name}" for name in re.findall(r"(?m)^def ([a-z]\w*)", source)]
    return "\n".join([source, *aliases, "_inputs = {}"])
