"""Doing without a feature that a server lacks. What is learnt is kept on the model, for every later call."""

from planner_agent.models.model import Model, ModelCall

_UNSUPPORTED = ("support", "unknown", "unrecognized", "requires", "implemented")


def best_protocol(model: Model) -> str:
    return next(name for name in ("native", "schema", "json") if name not in model.lacks)


def step_down(model: Model, call: ModelCall, refusal: str, pinned: bool) -> bool:
    """Give up the feature that the server named in its refusal. False if it named none."""

    def names(*words: str) -> bool:
        return any(word in refusal.lower() for word in words)

    if call.tool_choice and names("tool_choice", "tool choice"):
        model.lacks.add("tool_choice")
    elif call.tools and not pinned and names("tool", "function", "notimplementederror") and names(*_UNSUPPORTED):
        model.lacks.add("native")
    elif call.schema and not pinned and names("json_schema", "response_format", "text.format", "grammar"):
        model.lacks.add("schema")
    else:
        return False
    return True
