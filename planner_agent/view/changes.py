"""What one revision did to a plan."""

from dataclasses import dataclass, field
from typing import Literal

from planner_agent.plan import Subtask
from planner_agent.results import Problem, is_steer

Kind = Literal["re-plan", "steer", "round"]


@dataclass
class PlanChange:
    """A re-plan mends problems, a steer follows a person's message, and a round goes on from the results."""

    kind: Kind
    number: int
    start: float
    since: int
    """The position at which it began."""
    end: float | None = None
    position: int = 0
    """Of the first event that changed the DAG."""
    problems: list[Problem] = field(default_factory=list)
    added: list[Subtask] = field(default_factory=list)
    replaced: list[Subtask] = field(default_factory=list)
    dropped: list[Subtask] = field(default_factory=list)
    again: list[Subtask] = field(default_factory=list)
    """Those that had begun, and run again although the patch does not rewrite them."""
    before: dict[str, Subtask] = field(default_factory=dict)
    """The plan that it changed."""
    was_edited: bool = False

    @property
    def name(self) -> str:
        return f"{self.kind} {self.number}"

    @property
    def changes(self) -> dict[str, list[Subtask]]:
        groups = {"dropped": self.dropped, "added": self.added, "replaced": self.replaced, "run again": self.again}
        return {verb: group for verb, group in groups.items() if group}

    @property
    def kept(self) -> list[Subtask]:
        changed = {spec.id for group in self.changes.values() for spec in group}
        return [spec for id, spec in self.before.items() if id not in changed]

    @property
    def outline(self) -> str:
        return "; ".join(f"{verb} {names(group)}" for verb, group in self.changes.items()) or "no change"


def names(group: list[Subtask]) -> str:
    return ", ".join(spec.id for spec in group[:6]) + (f" and {len(group) - 6} more" if group[6:] else "")


def kind_of(problems: list[Problem]) -> Kind:
    return "steer" if is_steer(problems) else "re-plan"


def cause_of(problem: Problem) -> str:
    """What kind of thing was observed, in words."""
    words = {"steer": "a person said", "edit": "a person's edit", "gap": "missing from the answer"}
    return words.get(problem.kind, problem.kind)
