"""The run's named inputs. Small ones go with each subtask, and a worker fetches any other when it is used."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from functools import cached_property
from math import inf
from typing import Any
from weakref import WeakKeyDictionary

from planner_agent.react.input import SubtaskInput
from planner_agent.runtime.run import Run
from planner_agent.temporal import messages as m
from planner_agent.temporal.link import Link
from planner_agent.temporal.wire import Unsendable, encode, why_unsendable

_BYTES_IN_AN_ORDER = 64_000
_sizes: WeakKeyDictionary[Run, dict[str, float]] = WeakKeyDictionary()  # measured once, not for each subtask


# On the coordinator.


def inputs_to_send(run: Run, inputs: dict[str, Any]) -> dict[str, Any]:
    """The smallest, as far as they fit, and a marker for each of the others."""
    sizes = _sizes.setdefault(run, {})
    for name, value in inputs.items():
        if name not in sizes:
            sizes[name] = inf if why_unsendable(value) else len(encode(value))
    sent, total = dict(inputs), 0.0
    for name in sorted(inputs, key=sizes.__getitem__):
        total += sizes[name]
        if total > _BYTES_IN_AN_ORDER:
            sent[name] = m.Withheld()
    return sent


def answer_about_inputs(input: SubtaskInput, ask: m.AskAboutInputs) -> Any:
    match ask:
        case m.AskBrief(scale, readable):
            return input.brief(scale, readable)
        case m.AskText(name, start, stop):
            text = input.sources[name]
            return text[start:stop], len(text)
        case m.AskInput(name):
            if why := why_unsendable(input.inputs[name]):
                raise Unsendable(f"It {why}")
            return input.inputs[name]


def without_markers(values: dict[str, Any], own: Mapping[str, Any]) -> dict[str, Any]:
    return {name: own[name] if isinstance(value, m.Withheld) else value for name, value in values.items()}


# On a worker.


def with_markers(values: Mapping[str, Any], subtasks: Mapping[str, Any]) -> dict[str, Any]:
    """For sending home. A marker replaces each value that is the subtask's own, since the coordinator has those."""
    if values is subtasks:
        return dict.fromkeys(values, m.Withheld())
    # They are a nested agent's.
    return {
        name: m.Withheld() if name in subtasks and subtasks[name] is value else value for name, value in values.items()
    }


def on_demand(link: Link, input: SubtaskInput, fetch_all: bool) -> SubtaskInput:
    """The input of an order, with its markers made good. With `fetch_all`, its `inputs` are a plain dict."""
    if not any(isinstance(value, m.Withheld) for value in input.inputs.values()):
        return input
    inputs = FetchedInputs(link, input.inputs, {})
    if fetch_all:
        return replace(input, inputs=dict(inputs))
    given = {field.name: getattr(input, field.name) for field in fields(input)}
    given["inputs"] = inputs
    return _InputOnDemand(**given)


class FetchedInputs(Mapping[str, Any]):
    """No subclass of dict, since compiled code would read past it and find the markers."""

    def __init__(self, link: Link, values: dict[str, Any], fetched: dict[str, Any]) -> None:
        self.link, self._values, self._fetched = link, values, fetched

    def is_withheld(self, name: str) -> bool:
        return isinstance(self._values[name], m.Withheld)

    def __getitem__(self, name: str) -> Any:
        if not self.is_withheld(name):
            return self._values[name]
        if name not in self._fetched:
            self._fetched.setdefault(name, self.link.ask_blocking(m.AskInput(name)))
        return self._fetched[name]

    def __contains__(self, name: object) -> bool:
        return name in self._values

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __or__(self, other: dict[str, Any]) -> "FetchedInputs":
        return FetchedInputs(self.link, self._values | other, self._fetched)

    def __repr__(self) -> str:
        return f"FetchedInputs({', '.join(self._values)})"


@dataclass(frozen=True)
class _FetchedText:
    """As much of a string as `read_more` needs."""

    link: Link
    name: str

    def __getitem__(self, piece: slice) -> str:
        return str(self.link.ask_blocking(m.AskText(self.name, piece.start, piece.stop))[0])

    def __len__(self) -> int:
        return int(self.link.ask_blocking(m.AskText(self.name, 0, 0))[1])


class _InputOnDemand(SubtaskInput):
    """The coordinator puts the inputs into words, so that a model can be shown one that was never sent."""

    inputs: FetchedInputs  # type: ignore[assignment]

    def brief(self, scale: float = 1, readable: bool = False) -> str:
        return str(self.inputs.link.ask_blocking(m.AskBrief(scale, readable)))

    @cached_property
    def sources(self) -> dict[str, Any]:
        inputs = self.inputs
        at_hand = {name: "" if inputs.is_withheld(name) else inputs[name] for name in inputs}
        texts = SubtaskInput(self.goal, self.subtask, self.id, needs=self.needs, inputs=at_hand).sources
        return {
            name: _FetchedText(inputs.link, name) if name in inputs and inputs.is_withheld(name) else text
            for name, text in texts.items()
        }
