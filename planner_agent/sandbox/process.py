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
from planner_agent.sandbox.jobs import Batch
from planner_agent.sandbox.relay import Relay

SECONDS = 5.0
BYTES = 1 << 30
_HELPERS = ("basics", "missing", "patterns", "leaving", "replies", "people", "zones")


@dataclass(frozen=True)
class Request:
    source: str
    """It defines `_main`, whose parameters are the inputs."""
    inputs: dict[str, Input]
    read: frozenset[str] = frozenset()
    """The inputs whose JSON texts are read as data."""
    batch: Batch | None = None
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
        keys = [(name, name in request.read) for name in request.inputs]
        lines, sent = [], {}
        for n, (key, input) in enumerate(zip(keys, request.inputs.values(), strict=True)):
            if key not in self._held or self._held[key]() is not input:
                sent[f"_sent{n}"] = input.payload
                value = f"json.loads(_sent{n})" if input.is_json else f"_sent{n}"
                lines.append(f"_inputs[{key!r}] = " + (f"read({value}, {key[0]!r})" if key[1] else value))
                lines.append(f"_sent{n} = None")
        if sent:  # on its own, so that loading large inputs takes none of the code's time
            self.interpreter.run("\n".join(lines), sent)
            self._held.update(zip(keys, map(weakref.ref, request.inputs.values()), strict=True))
        arguments = ", ".join(f"_inputs[{key!r}]" for key in keys)
        is_json, value = self.interpreter.run(f"{request.source}\nbegin()\nleave(_main({arguments}))", {})
        return json.loads(value) if is_json else value


@cache
def _helpers() -> str:
    """The modules of `inside` as one, in which the plan's code calls each function with an underscore before it."""
    source = "\n".join((files(__package__) / "inside" / f"{name}.py").read_text("utf-8") for name in _HELPERS)
    source = re.sub(r"(?m)^from planner_agent\..*", "", source)
    aliases = [f"_{name} = {name}" for name in re.findall(r"(?m)^def ([a-z]\w*)", source)]
    return "\n".join([source, *aliases, "_inputs = {}"])
