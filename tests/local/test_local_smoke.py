"""The whole agent on the real 360M model. Its answers are poor, so only their form is checked."""

from importlib.util import find_spec
from typing import Literal

import pytest

from planner_agent import Limits, create_planner_agent, read_only


@pytest.mark.skipif(not find_spec("xllamacpp"), reason="needs the extra 'local'")
@pytest.mark.timeout(600)  # the first run downloads the model
def test_a_real_model_plans_calls_a_tool_and_answers():
    asked = []

    @read_only
    def population(city: Literal["Seoul", "부산"]) -> str:
        """How many people live in a city."""
        asked.append(city)
        return f"{city} has 1234 people."

    agent = create_planner_agent("local:360m", [population], limits=Limits(max_replans=0))

    result = agent.invoke({"goal": "How many people live in Seoul?"})

    assert result["status"] == "done", result["reason"]
    assert result["plan"]["step1"].tool == "population"
    assert asked and set(asked) <= {"Seoul", "부산"}
    assert result["answer"]
    assert result["usage"].by_role["planner"].calls == 1  # the grammar left nothing to repair
    assert result["usage"].by_role["responder"].output_tokens > 0
