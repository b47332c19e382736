"""Runs as versioned JSON."""

import json
from collections.abc import Mapping
from math import isfinite
from os import PathLike
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from planner_agent.errors import PlannerError
from planner_agent.events import Event, Question
from planner_agent.plan import Parameter, Plan, Subtask
from planner_agent.plan.subtask import FOR_JSON
from planner_agent.results import Effect, InDoubt, Reasoning, Revision, RunStatus, SubtaskResult, leaves
from planner_agent.text import is_only_described, jsonable, key_text
from planner_agent.usage import usage_of
from planner_agent.view.reading import events_of, questions_of
from planner_agent.view.reasoning import shown_steps
from planner_agent.view.run_view import RunView

File = str | PathLike[str]

FORMAT, VERSION = "planner-agent-run", 2
_DEEPEST = 100


class _Run(BaseModel):
    """The keys of a result that are saved. Inputs, messages and runtime context are not among them."""

    model_config = ConfigDict(allow_inf_nan=False)

    goal: str = ""
    status: RunStatus | None = None
    reason: str | None = None
    answer: str | None = None
    structured_response: Any = None
    plan: Plan | None = None
    revisions: list[Revision] = []
    results: dict[str, SubtaskResult] = {}
    effects: list[Effect] = []
    in_doubt: list[InDoubt] = []
    described: list[str] = []
    """The subtasks whose values are kept only as a description."""
    questions: list[Question] = []
    """What a paused run asks, in words."""
    events: list[Annotated[Event, Field(discriminator="type")]]


def _plain(value: Any, inside: tuple[int, ...] = ()) -> Any:
    """The JSON form."""
    if id(value) in inside or len(inside) > _DEEPEST:
        return "…"
    try:
        return _opened(value, (*inside, id(value)))
    except Exception:  # reading an object runs its own code
        return jsonable(value)


def _opened(value: Any, inside: tuple[int, ...]) -> Any:
    if isinstance(value, BaseModel):
        # A subtask's own serialisers write its refs and schemas.
        value = (
            value.model_dump(exclude_defaults=True, context=FOR_JSON)
            if isinstance(value, Subtask | Parameter)
            else dict(value)
        )
    if isinstance(value, dict):
        return {key_text(key): _plain(inner, inside) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner, inside) for inner in value]
    return str(value) if isinstance(value, float) and not isfinite(value) else jsonable(value)


def save_run(result: Mapping[str, Any], path: File, *, reasoning: Reasoning = "full") -> Path:
    """Writes a run as JSON. Outputs and steps are kept whole; what has no JSON form is described."""
    events = events_of(result, reasoning)
    run = {key: result[key] for key in _Run.model_fields if result.get(key) is not None} | {"events": events}
    run.pop("questions", None)
    if questions := questions_of(result):
        run["questions"] = questions
    described = [each.id for each in leaves(result.get("results", {}).values()) if is_only_described(each.value)]
    if described:
        run["described"] = list(dict.fromkeys([*run.get("described", ()), *described]))
    data = shown_steps(_plain(run), reasoning)
    text = json.dumps({"format": FORMAT, "version": VERSION, **data}, ensure_ascii=False, indent=1)
    # A lone surrogate becomes the JSON escape that reads back as itself.
    Path(path).write_text(text + "\n", encoding="utf-8", errors="backslashreplace")
    return Path(path)


def load_run(path: File) -> dict[str, Any]:
    """Reads what `save_run` wrote, in the shape of a result. Raises `PlannerError` for any other file."""
    try:
        data = json.loads(Path(path).read_bytes())
    except (ValueError, RecursionError) as error:
        raise PlannerError(f"{path} is not JSON, or is cut short: {error}") from None
    if not isinstance(data, dict) or data.get("format") != FORMAT:
        raise PlannerError(f"{path} is not a saved run: save_run() did not write it.")
    if (version := data.get("version")) not in range(1, VERSION + 1):
        newer = isinstance(version, int) and version > VERSION
        advice = "Upgrade planner-agent to read it." if newer else "The file is damaged."
        raise PlannerError(f"{path} has format version {version!r}, and this release reads up to {VERSION}. {advice}")
    try:
        run = _Run.model_validate(data)
        RunView(run.events)  # checks the plans and patches inside the events
    except ValidationError as error:
        first = error.errors()[0]
        raise PlannerError(f"{path} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except PlannerError as error:
        raise PlannerError(f"{path} is damaged: {error}") from None
    return {key: value for key, value in run if key in data} | {"usage": usage_of(run.events)}
