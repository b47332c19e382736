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
    elif call.tools and not pinned and names("reasoning_content"):
        model.lacks.add("native")  # DeepSeek wants it back with each call, and no LangChain client sends it
    elif call.schema and not pinned and names("schema", "response_format", "text.format", "output_config", "grammar"):
        model.lacks.add("schema")
    else:
        return False
    return True
