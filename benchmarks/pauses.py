"""The CPU time of a run whose calls are approved one by one. The model is scripted, and the tool answers at once.

python -m benchmarks.pauses
"""

import tempfile
from pathlib import Path
from secrets import token_hex
from time import process_time

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

from benchmarks.peers.report import markdown
from benchmarks.storage import APPROVE, THREAD
from planner_agent import Limits, Plan, Ref, Subtask, create_planner_agent
from planner_agent.testing import ScriptedModel

SIZES = (30, 300)


def sign(n: int) -> str:
    """Sign."""
    return token_hex(50)


def signer(calls):
    return ScriptedModel(subtasks={"react": [*(("sign", {"n": n}) for n in range(calls)), "Signed."]})


def ours(saver, subtasks, model=None):
    limits = Limits(max_steps=1000)
    agent = create_planner_agent(model, [sign], interrupt_on={"sign": True}, checkpointer=saver, limits=limits)
    return agent, {"plan": Plan(subtasks=subtasks)}


def chain(saver, calls):
    after = [[], *([f"s{n}"] for n in range(calls))]
    steps = [Subtask(id=f"s{n}", task="Sign", tool="sign", args={"n": n}, depends_on=after[n]) for n in range(calls)]
    return ours(saver, steps)


def fan_out(saver, calls):
    return ours(saver, [Subtask(id="s", task="Sign", tool="sign", args={"n": Ref("item")}, for_each=[*range(calls)])])


def react(saver, calls):
    return ours(saver, [Subtask(id="react", task="Sign")], signer(calls))


def plain_agent(saver, calls):
    middleware = [HumanInTheLoopMiddleware({"sign": True})]
    return create_agent(signer(calls), [sign], middleware=middleware, checkpointer=saver), {"messages": "Sign"}


def seconds(shape, saver, pauses):
    agent, input = shape(saver, pauses)
    began = process_time()
    result = agent.invoke(input, THREAD)
    for _ in range(pauses):
        result = agent.invoke(Command(resume={result["__interrupt__"][0].id: APPROVE.resume}), THREAD)
    assert "__interrupt__" not in result
    return process_time() - began


def row(shape):
    figures = [seconds(shape, InMemorySaver(), pauses) for pauses in SIZES]
    for pauses in SIZES:
        with tempfile.TemporaryDirectory() as folder, SqliteSaver.from_conn_string(str(Path(folder, "db"))) as saver:
            figures.append(seconds(shape, saver, pauses))
    return [f"{figure:.1f} s" for figure in figures]


SHAPES = {
    "A chain of planned calls": chain,
    "A fan-out": fan_out,
    "One ReAct subtask": react,
    "`create_agent`": plain_agent,
}

if __name__ == "__main__":
    heads = [f"{pauses} on {saver}" for saver in ("`InMemorySaver`", "`SqliteSaver`") for pauses in SIZES]
    print(markdown(["Approvals", *heads], [[name, *row(shape)] for name, shape in SHAPES.items()]))
