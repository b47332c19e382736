"""The one stream of events behind `stream_mode="custom"`, pictures, saved runs and usage.

Events are plain JSON. Long values appear as previews; the whole values are in the results.
"""

from collections.abc import Sequence
from typing import Any, Literal, NotRequired

from typing_extensions import TypedDict

from planner_agent.results import Outcome, RunStatus, Status

PREVIEW_CHARS = 2000


class _Event(TypedDict):
    at: float
    """Seconds of running time since the run began. The clock stands still while the run is paused or dead."""
    subtask: str | None
    """A subtask's id, `id[0]` for a child of a fan-out, or None for the run itself."""
    step: NotRequired[str]
    """On a thought or the end of a tool call: a name that is unique in the run."""
    within: NotRequired[list[str]]
    """On an event of a nested planner agent: the enclosing subtasks, outermost first."""


class RunStarted(_Event):
    type: Literal["run_started"]
    goal: str
    origin: NotRequired[str]
    """Names the run. Its reruns and forks have the same one."""


class SubtaskPlanned(_Event):
    """The planner has closed one subtask and is still writing. `plan_ready` supersedes these."""

    type: Literal["subtask_planned"]
    spec: dict[str, Any]


class PlanReady(_Event):
    type: Literal["plan_ready"]
    plan: dict[str, Any]


class SubtaskStarted(_Event):
    """A worker has taken the subtask up: for the first time, as a replacement, or after a pause."""

    type: Literal["subtask_started"]
    item: NotRequired[str]


class SubtaskEnded(_Event):
    """A subtask stopped running or was settled without running. `pending` means that it will run again."""

    type: Literal["subtask_ended"]
    status: Status
    output: str | None
    error: str | None
    reused: bool
    taken: NotRequired[bool]
    """False for a branch that was not taken, or an item that was filtered out."""
    fell_back: NotRequired[bool]
    """True if it failed, and the output is its fallback."""
    tally: NotRequired[dict[str, int]]
    """A fan-out's items by status, or as `not taken`. It counts those that a re-plan kept, which send no event."""


class ModelCalled(_Event):
    """Sent when the call ends; it began at `at - seconds`. Unknown usage is None."""

    type: Literal["model_called"]
    role: str
    seconds: float
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    cached: bool


class Thought(_Event):
    type: Literal["thought"]
    text: str


class ToolStarted(_Event):
    type: Literal["tool_started"]
    tool: str
    args: str


class ToolEnded(_Event):
    """Sent when the call ends or is refused; it began at `at - seconds`."""

    type: Literal["tool_ended"]
    tool: str
    args: str
    seconds: float
    outcome: Outcome
    observation: str


class ReplanStarted(_Event):
    type: Literal["replan_started"]
    problems: list[dict[str, Any]]


class PlanRevised(_Event):
    """An empty patch means that the problems were not mended."""

    type: Literal["plan_revised"]
    patch: dict[str, Any]
    problems: list[dict[str, Any]]


class TemplateWritten(_Event):
    """The latest plan's `answer` line, which the planner wrote while the plan ran."""

    type: Literal["template_written"]
    code: str


class AnswerToken(_Event):
    """Streamed only, never kept in `result["events"]`. `restart` voids the text sent so far."""

    type: Literal["answer_token"]
    text: str
    restart: NotRequired[bool]


class RunEnded(_Event):
    type: Literal["run_ended"]
    status: RunStatus
    reason: str
    answer: str


Event = (
    RunStarted
    | SubtaskPlanned
    | PlanReady
    | SubtaskStarted
    | SubtaskEnded
    | ModelCalled
    | Thought
    | ToolStarted
    | ToolEnded
    | ReplanStarted
    | PlanRevised
    | TemplateWritten
    | AnswerToken
    | RunEnded
)
"""Any event. Its `type` says which."""


def is_event(chunk: Any) -> bool:
    """A tool may write things of its own to the same stream."""
    return isinstance(chunk, dict) and {"type", "at", "subtask"} <= chunk.keys()


def origin_of(events: Sequence[Event]) -> str:
    """Empty for a run of release 0.1.0."""
    return events[0].get("origin", "") if events and events[0]["type"] == "run_started" else ""
