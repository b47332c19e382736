"""Short ways to write plans and decisions."""

from langgraph.types import Command

from planner_agent import Plan, Subtask

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


def task(id, *needs, **fields):
    return Subtask(id=id, task=f"Do {id}", depends_on=list(needs), **fields)


def call(id, tool, *needs, **args):
    return task(id, *needs, tool=tool, args=args)


def plan(*subtasks):
    return {"plan": Plan(goal="g", subtasks=list(subtasks))}


def statuses(result):
    return {id: each.status for id, each in result["results"].items()}
