"""What a run leaves behind: steps, results and revisions."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict

from planner_agent.plan import Patch, Plan

Status = Literal["pending", "running", "waiting", "done", "failed", "skipped", "cancelled", "contradicted"]
RunStatus = Literal["done", "partial", "failed"]
Outcome = Literal["ok", "error", "contradiction", "rejected", "in_doubt", "held"]
Reasoning = Literal["full", "summary", "hidden"]
"""How much of each thought is shown."""


class _Record(BaseModel):
    model_config = ConfigDict(frozen=True)


class Call(_Record):
    """One use of a tool, or of a worker whose own calls cannot be seen."""

    name: str
    args: dict[str, Any] = {}
    effects: bool = False


class Step(_Record):
    """A thought, the call that it led to, and what came back. A worker's last step has no call."""

    thought: str = ""
    call: Call | None = None
    observation: Any = None
    artifact: Any = None
    outcome: Outcome = "ok"
    reused: bool = False
    """The call was not made again: this is the outcome of an identical one that an earlier attempt made."""
    update: dict[str, Any] = {}
    """What the call wrote to the keys of `state_schema`."""
    direct: bool = False
    """The tool has `return_direct`, so its reply is meant as the answer."""


def was_made(call: "Step | Effect") -> bool:
    """Whether a call with effects is known to have changed the world. A worker may have made calls before it failed."""
    if call.outcome == "in_doubt":
        return False
    inner = call.artifact if isinstance(call.artifact, list) else []
    return call.outcome == "ok" or any(map(_is_a_step_that_succeeded, inner))


def _is_a_step_that_succeeded(value: Any) -> bool:
    if type(value) is dict and {"call", "outcome"} <= value.keys():  # as it comes out of a saved run
        return bool(value["outcome"] == "ok")
    return isinstance(value, Step) and value.outcome == "ok"


class SubtaskResult(_Record):
    """How far one subtask, or one child of a fan-out, has come, and what it gave."""

    id: str
    status: Status
    output: Any = None
    """For a contradicted subtask, what was seen. For a fan-out, each child's output, or None where it has none."""
    artifact: Any = None
    """A planned call's artifact, or the last table, array or bytes that a worker's tools returned."""
    error: str | None = None
    """Why it is not done. If it is done all the same, why its output may be incomplete."""
    steps: list[Step] = []
    children: list["SubtaskResult"] = []
    item: Any = None
    """For a child of a fan-out, the item that it worked on."""
    reused: bool = False
    """Taken from an earlier run by `rerun`, or put together from calls with effects that were not made again."""
    taken: bool = True
    """False for a branch that was not taken, or an item that was filtered out. It is done, and nothing ran."""
    fell_back: bool = False
    """It failed, and the output is its fallback."""
    sub_plan: "SubPlan | None" = None
    """For a subtask that was planned in its turn, how that went."""

    @property
    def value(self) -> Any:
        """What a `Ref` to this subtask passes on."""
        return self.output if self.artifact is None else self.artifact

    @property
    def evidence(self) -> list[Step]:
        """The calls that succeeded, those of a fan-out's children included."""
        own = [step for step in self.steps if step.call and step.outcome == "ok"]
        return own + [step for child in self.children for step in child.evidence]


class Problem(_Record):
    """A reason to re-plan. A `gap` found while answering, or a person's `edit` or `steer`, has no subtask."""

    kind: Literal["contradiction", "failure", "gap", "edit", "steer"]
    subtask: str | None = None
    observation: str


class Revision(_Record):
    """A change of plan. One with no problems is a further round, written once the results so far had been seen."""

    patch: Patch
    problems: list[Problem]
    followed: bool = True
    """False for a steer that the plan could not be revised for, so that the run began nothing more."""

    @property
    def observation(self) -> str:
        """What was seen that caused the patch."""
        return "\n".join(problem.observation for problem in self.problems)


def is_steer(problems: Iterable[Problem]) -> bool:
    """A steer is always the only problem of its revision."""
    return any(problem.kind == "steer" for problem in problems)


def steers_in(revisions: Iterable[Revision]) -> list[str]:
    return [revision.observation for revision in revisions if is_steer(revision.problems)]


class SubPlan(_Record):
    """The finished run of one subtask's own plan. The fields mean what they do in the agent's result."""

    plan: Plan
    results: dict[str, SubtaskResult]
    revisions: list[Revision]
    status: RunStatus
    reason: str
    answer: str
    superseded: list[str] = []
    """The ids of its `effects` that none of its results shows."""


SubtaskResult.model_rebuild()


class InDoubt(_Record):
    """A call with effects that began, and whose outcome is unknown."""

    subtask: str
    call: Call
    id: str = ""
    """What `settle` takes."""


class Effect(_Record):
    """A call with effects that began, whatever became of its subtask."""

    id: str
    subtask: str
    call: Call
    outcome: Outcome | Literal["running"]
    observation: Any = None
    artifact: Any = None
    superseded: bool = False
    """Its subtask did not finish, or was replaced or dropped afterwards, so no result shows it."""
    waived: bool = False
    """It is in doubt, and a person has told `rerun` how to go on all the same."""
    # By these a later run knows the call again. See `storage.records.Intent`.
    attempt: str = ""
    identity: str = ""
    line: str = ""
    step: int = 0
    reused_after: str = ""
    instead_of: list[str] | None = None


def effects_from_steps(steps: Iterable[tuple[str, Step]]) -> list[Effect]:
    """For what release 0.1.0 has stored, which has no `effects`. Each step comes with its subtask's id."""
    return [
        Effect(id=f"step{n}", subtask=subtask, call=step.call, outcome=step.outcome, observation=step.observation)
        for n, (subtask, step) in enumerate(steps)
        if step.call
    ]


def unshown_bars(run: Mapping[str, Any]) -> list[Step]:
    """A nested run's doubts and rejections that no result shows, since a re-plan has taken their subtasks out.

    They bar the ways round its failure all the same.
    """
    if run.get("status") == "done":
        return []
    results = by_id(run.get("results", {}).values())
    shown = {step.outcome for result in results.values() for step in result.steps}
    bars = [
        Step(call=effect.call, outcome="in_doubt", observation=effect.observation or run["reason"])
        for effect in run.get("effects", ())
        if effect.outcome == "in_doubt"
    ]
    for event in run.get("events", ()) if results else ():
        if event["type"] == "tool_ended" and event["outcome"] == "rejected":
            result = results.get(event.get("within", [event["subtask"]])[0])
            if not (result and result.status == "done"):  # or it went on in a way that was approved
                bars.append(Step(call=Call(name=event["tool"]), outcome="rejected", observation=event["observation"]))
    return [step for step in bars if step.outcome not in shown]


def owner_of(id: str) -> str:
    """The subtask's own id, or for a child such as `vet[2]`, its fan-out's."""
    return id.partition("[")[0]


def has_acted(result: SubtaskResult) -> bool:
    return any(step.call and step.call.effects for step in result.evidence)


def leaves(results: Iterable[SubtaskResult]) -> list[SubtaskResult]:
    """The results with each fan-out replaced by its children, which did the work."""
    return [leaf for result in results for leaf in result.children or [result]]


def by_id(results: Iterable[SubtaskResult]) -> dict[str, SubtaskResult]:
    """The results, and the children of each fan-out too."""
    return {each.id: each for result in results for each in (result, *result.children)}
