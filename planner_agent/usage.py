"""Calls, tokens and cost, added up from a run's events."""

from collections import defaultdict
from collections.abc import Iterable

from pydantic import BaseModel, ConfigDict

from planner_agent.events import Event, ModelCalled
from planner_agent.results import owner_of


class Spend(BaseModel):
    """A figure is None when any call left it unknown. Calls answered from the cache count for nothing."""

    model_config = ConfigDict(frozen=True)

    calls: int = 0
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    cost: float | None = 0

    @property
    def tokens(self) -> int | None:
        if self.input_tokens is None or self.output_tokens is None:
            return None
        return self.input_tokens + self.output_tokens


class Usage(Spend):
    by_role: dict[str, Spend] = {}
    by_subtask: dict[str, Spend] = {}


def _add(calls: list[ModelCalled]) -> Spend:
    columns = {
        "input_tokens": [call["input_tokens"] for call in calls],
        "output_tokens": [call["output_tokens"] for call in calls],
        "cost": [call["cost"] for call in calls],
    }
    totals = {name: None if None in column else sum(filter(None, column)) for name, column in columns.items()}  # type: ignore[operator, call-overload]
    return Spend.model_validate({"calls": len(calls), **totals})


def usage_of(events: Iterable[Event]) -> Usage:
    calls = [event for event in events if event["type"] == "model_called" and not event["cached"]]
    roles, subtasks = defaultdict(list), defaultdict(list)
    for call in calls:
        roles[call["role"]].append(call)
        outermost = call["within"][0] if "within" in call else call["subtask"]
        if outermost:
            subtasks[owner_of(outermost)].append(call)
    return Usage(
        **dict(_add(calls)),
        by_role={role: _add(group) for role, group in roles.items()},
        by_subtask={id: _add(group) for id, group in subtasks.items()},
    )
