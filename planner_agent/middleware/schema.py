"""The graph's schemas, with the keys that `state_schema` and the middleware add."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

from langchain.agents import AgentState
from langgraph.channels import DeltaChannel, UntrackedValue
from langgraph.graph import StateGraph
from typing_extensions import TypedDict, is_typeddict

from planner_agent.compat.middleware import merge_schemas
from planner_agent.errors import SetupError
from planner_agent.workers.sharing import merge_files

ENDED = "middleware_ended"
WITHHELD = "middleware_withheld"


class Notes(TypedDict, total=False):
    """What the hooks have decided in this run. It is kept as state is, and so outlasts a resume."""

    middleware_ended: Annotated[str, UntrackedValue]
    middleware_withheld: Annotated[dict[str, list[str]], UntrackedValue]
    """By attempt, or under "" for the plan, the tools that a hook has taken from the latest request."""


class Files(TypedDict, total=False):
    files: Annotated[dict[str, Any], merge_files]


@dataclass(frozen=True)
class Keys:
    """The added keys, with their annotations."""

    state: dict[str, Any]
    input: dict[str, Any]
    output: dict[str, Any]
    replaced: dict[str, Any]
    """Keys of our own that take the schema's annotation."""

    @classmethod
    def of(cls, schemas: Sequence[type[Any]], ours: type[Any]) -> "Keys":
        for schema in schemas:
            if not is_typeddict(schema):
                raise SetupError(f"`state_schema` must be a TypedDict, such as a subclass of AgentState: {schema!r}.")
        merged = merge_schemas(list(schemas))
        state, input, output = map(_added_by, merged)
        if taken := sorted(state.keys() & _hints(ours).keys()):
            raise SetupError(f"The state key {taken[0]!r} is one of the agent's own. Rename it in `state_schema`.")
        return cls(state | _hints(Notes), input, output, _delta_messages(merged[0]))


def extended(schema: type[Any], keys: dict[str, Any]) -> type[Any]:
    made: type[Any] = TypedDict(schema.__name__, _hints(schema) | keys, total=False)  # type: ignore[misc]
    return made


def _hints(schema: type[Any]) -> dict[str, Any]:
    return get_type_hints(schema, include_extras=True)


def _added_by(schema: type[Any]) -> dict[str, Any]:
    return {key: hint for key, hint in _hints(schema).items() if key not in AgentState.__annotations__}


def _delta_messages(schema: type[Any]) -> dict[str, Any]:
    """A `DeltaChannel` decides how `messages` is stored, so without it the history of its threads would be empty."""
    is_delta = isinstance(StateGraph(schema).channels.get("messages"), DeltaChannel)
    return {"messages": _hints(schema)["messages"]} if is_delta else {}
