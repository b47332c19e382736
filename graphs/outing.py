"""A weekend outing that is re-planned when the forecast says rain. Run: python -m graphs.outing [GOAL]"""

import sys

from rich.console import Console

from graphs.model import example_model, model_name
from graphs.outing_tools import TOOLS
from graphs.serving import on_demand
from planner_agent import PlannerError, Role, create_planner_agent
from planner_agent.compiled import PlannerAgent
from planner_agent.models.model import ModelLike
from planner_agent.plan.writing import write
from planner_agent.view.terminal import progress

GOAL = "Find a park to visit in Seoul this weekend, and a restaurant."


def outing_agent(model: ModelLike) -> PlannerAgent:
    return create_planner_agent(
        model,
        TOOLS,
        # Without this, the small local model states no assumption, and so the rain contradicts nothing.
        planner=Role(instructions="The forecast step assumes dry weather. Find places after it."),
    )


@on_demand
def graph() -> PlannerAgent:
    return outing_agent(example_model())


def main(goal: str) -> int:
    print(f"Goal: {goal}\nModel: {model_name()}. The tools give sample data.\n", flush=True)
    agent = outing_agent(example_model())
    with progress(Console(stderr=True)) as show:
        for mode, chunk in agent.stream({"goal": goal}, stream_mode=["custom", "values"]):
            if mode == "custom":
                show(chunk)
            else:
                result = chunk
    for revision in result["revisions"]:
        cause = f"Seen: {revision.observation}\nPatch:" if revision.problems else "Further lines:"
        print(f"\n{cause}\n{write(revision.patch)}")
    print(f"\nAnswer: {result['answer']}")
    return 0 if result["status"] == "done" else 1


if __name__ == "__main__":
    try:
        sys.exit(main(" ".join(sys.argv[1:]) or GOAL))
    except PlannerError as error:
        sys.exit(str(error))
