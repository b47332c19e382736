"""Doing without a feature that a server lacks. What is learnt is kept on the model, for every later call."""

from planner_agent.models.model import Ask, Model

_UNSUPPORTED = ("support", "unknown", "unrecognized", "requires", "implemented")


def best_form(model: Model) -> str:
    return next(form for form in ("native", "schema", "json") if form not in model.lacks)


def step_down(model: Model, ask: Ask, refusal: str, pinned: bool) -> bool:
    """Give up the feature that the server named in its refusal. False if it named none."""

    def names(*words: str) -> bool:
        return any(word in refusal.lower() for word in words)

    if ask.tool_choice and names("tool_choice", "tool choice"):
        model.lacks.add("tool_choice")
    elif ask.tools and not pinned and names("tool", "function", "notimplementederror") and names(*_UNSUPPORTED):
        model.lacks.add("native")
    elif ask.schema and not pinned and names("json_schema", "response_format", "text.format", "grammar"):
        model.lacks.add("schema")
    else:
        return False
    return True
