"""The model that the example graphs use."""

import os


def example_model() -> str:
    """PLANNER_AGENT_MODEL if it is set, else OpenAI if there is a key, else the small local model."""
    fallback = "openai:gpt-5.4-mini" if os.environ.get("OPENAI_API_KEY") else "local"
    return os.environ.get("PLANNER_AGENT_MODEL") or fallback
