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
    runs: NotRequired[list[str]]
    """For each of `within`, a name for the run inside it. One subtask may run several agents at once."""


class Question(TypedDict):
    id: str
    """The interrupt's."""
    kind: Literal["call", "plan", "question"]
    text: str
    """The call with its arguments, the plan or patch as text, or what was given to `interrupt()`."""


class RunStarted(_Event):
    type: Literal["run_started"]
    goal: str
    origin: NotRequired[str]
    """Names the run. Its reruns and forks have the same one."""


class SubtaskPlanned(_Event):
    """The planner has written one subtask and is still writing. `plan_ready` supersedes these.

    A fan-out over a written list may come several times, each with more items.
    """

    type: Literal["subtask_planned"]
    spec: dict[str, Any]


class PlanReady(_Event):
    type: Literal["plan_ready"]
    plan: dict[str, Any]
    up_to: NotRequired[list[str]]
    """The subtasks at which the run has been asked to stop."""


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
    item: NotRequired[str]
    """Of a fan-out's child that did not run."""
    kept_from: NotRequired[str]
    """Its work was done before a revision, under this id. An item's id changes when it moves in its list."""
    edited: NotRequired[bool]
    """A person gave the output, to `rerun`."""
    questions: NotRequired[list[Question]]
    """What it waits for."""


class FannedOut(_Event):
    """The number of a fan-out's items is known."""

    type: Literal["fanned_out"]
    items: int


class SubtasksReset(_Event):
    """A revision has changed these subtasks or items, or what they rest on. They are pending again."""

    type: Literal["subtasks_reset"]
    ids: list[str]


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
    edited: NotRequired[bool]
    """A person wrote it, for `rerun`."""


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
    reused: NotRequired[bool]
    """The call was not made again: this is the outcome of an earlier one."""
    edited_from: NotRequired[str]
    """The call as it was asked for, before a person changed it."""
    answered: NotRequired[bool]
    """A person gave the observation, and no call was made."""


class ReplanStarted(_Event):
    type: Literal["replan_started"]
    problems: list[dict[str, Any]]


class PlanRevised(_Event):
    """An empty patch means that the problems were not mended."""

    type: Literal["plan_revised"]
    patch: dict[str, Any]
    problems: list[dict[str, Any]]
    edited: NotRequired[bool]
    """A person changed the patch when they reviewed it."""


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
    left_out: NotRequired[list[str]]
    """What is undone and has no line in the plan, so that running the plan again would not do it."""


Event = (
    RunStarted
    | SubtaskPlanned
    | PlanReady
    | SubtaskStarted
    | SubtaskEnded
    | FannedOut
    | SubtasksReset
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
