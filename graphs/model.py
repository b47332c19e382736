"""The model that the example graphs use. The command reads the same variables."""

import os

from planner_agent.cli.options import OPENAI_DEFAULT
from planner_agent.models.loading import load_model
from planner_agent.models.model import ModelLike


def model_name() -> str:
    """PLANNER_AGENT_MODEL if it is set, else OpenAI if there is a key, else the small local model."""
    fallback = OPENAI_DEFAULT if os.environ.get("OPENAI_API_KEY") else "local"
    return os.environ.get("PLANNER_AGENT_MODEL") or fallback


def example_model() -> ModelLike:
    return load_model(model_name(), os.environ.get("PLANNER_AGENT_BASE_URL"))
