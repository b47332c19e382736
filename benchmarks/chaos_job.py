"""The job that `chaos.py` kills: a scripted model that never repeats itself, and tools that write to a log.

Every plan, patch, reply and reading carries a fresh random mark, so work that is done twice, or that belongs
to an abandoned plan, cannot pass for the original. The log knows nothing of checkpoints.
"""

import asyncio
import json
import os
import random
import re
import secrets
import time
from dataclasses import dataclass
from pathlib import Path

from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.types import Command

from planner_agent import Contradiction, Patch, Plan, Ref, Subtask, create_planner_agent, read_only
from planner_agent.testing import ScriptedModel

GUESTS = ["ann", "bo", "chul"]
MARK = re.compile(r"(?:plan|patch|inner)-[0-9a-f]{8}")


@dataclass
class Log:
    path: Path
    pipe: int | None = None
    """Tells the killer of each line."""

    def add(self, kind, **facts):
        with self.path.open("ab", buffering=0) as file:
            file.write(json.dumps({"kind": kind, **facts}).encode() + b"\n")
        if self.pipe:
            os.write(self.pipe, f"{kind}\n".encode())

    def read(self):
        return [json.loads(line) for line in self.path.read_text().split("\n")[:-1]]


class Written(BaseCallbackHandler):
    """Notes when the model has written the whole of a plan or a patch."""

    run_inline = True

    def __init__(self, log):
        self.log = log

    def on_llm_end(self, response, **kwargs):
        text = response.generations[0][0].text
        if text.endswith("\nend") and (mark := MARK.search(text)):
            self.log.add("written", mark=mark[0])


def fresh(kind):
    return f"{kind}-{secrets.token_hex(4)}"


def tools(log):
    def act(what, mark, basis):
        log.add("effect", what=what, mark=mark, basis=basis)
        time.sleep(random.uniform(0, 0.02))
        log.add("effect ended", what=what, receipt=(receipt := fresh(what)))
        return receipt

    @read_only
    def read(what: str, mark: str) -> str:
        """Take a reading."""
        time.sleep(random.uniform(0, 0.03))
        if what == "storm":
            raise Contradiction("A storm is coming")
        while what == "late" and not any(line["kind"] == "replanning" for line in log.read()):
            time.sleep(0.01)
        log.add("reading", what=what, mark=mark, value=(value := fresh(what)))
        return value

    def send(what: str, mark: str, basis: str = "") -> str:
        """Send something."""
        receipt = act(what, mark, basis)
        if what == "probe":
            raise Contradiction("A storm is coming")
        return receipt

    def pay(what: str, mark: str, basis: str) -> str:
        """Pay for something."""
        return act(what, mark, basis)

    return [read, send, pay]


def step(id, tool, mark, what=None, basis=None, **fields):
    args = {"what": what or id, "mark": mark} | ({"basis": Ref(basis)} if basis else {})
    return Subtask(id=id, task=f"Do {id}", tool=tool, args=args, **fields)


def build(log, saver, witness):
    """`witness` is who sees the contradiction: the "model", a "reading" or an "effect"."""

    def plan(messages):
        log.add("planning")
        mark = fresh("plan")
        weather = {
            "model": step("weather", "read", mark, assumes="It is dry"),
            "reading": step("weather", "read", mark, "storm"),
            "effect": step("weather", "send", mark, "probe"),
        }
        subtasks = [
            weather[witness],
            step("picnic", "send", mark, basis="weather"),
            # Ready only once the re-planner is at work, whose patch drops it.
            step("late", "read", mark),
            step("tent", "send", mark, basis="late"),
            step("price", "read", mark),
            step("deposit", "pay", mark, basis="price"),
            step("thanks", "send", mark, basis="deposit"),
            step("notice", "send", mark),
            step("invite", "send", mark, Ref("item"), "price", for_each=GUESTS),
            Subtask(id="errand", task=f"Run the errand of {mark}"),
            Subtask(id="delegate", task="Order the cake", worker="inner"),
        ]
        return Plan(subtasks=random.sample(subtasks, len(subtasks)))

    def patch(messages):
        if "contradiction in weather" not in messages[-1].text:
            return Patch()
        log.add("replanning")
        mark = fresh("patch")
        added = [step("hall", "read", mark), step("booking", "send", mark, basis="hall")]
        return Patch(add=added, drop=["picnic", "tent"])

    def errand(messages):
        seen = [message.text for message in messages if message.type == "tool"]
        mark = re.search(f"errand of ({MARK.pattern})", messages[1].text)[1]
        if not seen:
            return fresh("thought"), "read", {"what": "errand", "mark": mark}
        if len(seen) == 1:
            return fresh("thought"), "send", {"what": "errand", "mark": mark, "basis": seen[0]}
        return stubborn(messages) if "In doubt" in seen[-1] else seen[-1]

    def stubborn(messages):
        """Told that a call is in doubt, a worker tries it once more."""
        said = "\n".join(message.text for message in messages[1:])
        if said.count("In doubt:") >= 2:
            return "unknown"
        if made := [call for message in messages for call in getattr(message, "tool_calls", ())]:
            return made[-1]["name"], made[-1]["args"]
        name, arguments = re.search(r"You called (\w+)\((.*)\)\. Observation", said).groups()
        return name, dict(re.findall(r'(\w+)="(.*?)"', arguments))

    def inner_plan(messages):
        mark = fresh("inner")
        return Plan(subtasks=[step("baker", "read", mark), step("cake", "send", mark, basis="baker")])

    def answer(messages):
        log.add("answering")
        return fresh("answer")

    effects = dict.fromkeys(["deposit", "thanks", "notice", "invite", "booking", "cake"], stubborn)
    replies = {**effects, "errand": errand, "weather": Contradiction("A storm is coming")}
    shared = {"subtasks": replies, "latency": 0.01, "callbacks": [Written(log)]}
    inner = create_planner_agent(ScriptedModel(plan=inner_plan, **shared), tools(log))
    return create_planner_agent(
        ScriptedModel(plan=plan, patches=[patch] * 4, answer=answer, **shared),
        tools(log),
        workers={"inner": inner},
        interrupt_on={"pay": True},
        checkpointer=saver,
    )


def next_input(log, state):
    """What a person gives a run in this state."""
    if state.created_at is None:
        return {"goal": "Throw a party"}
    if not state.interrupts:
        return None
    log.add("paused")
    time.sleep(0.03)
    log.add("approved")
    return Command(resume={ask.id: {"decisions": [{"type": "approve"}]} for ask in state.interrupts})


def report(log, result):
    tops = result["results"].values()
    results = {each.id: [each.status, each.output] for top in tops for each in top.children or [top]}
    log.add(
        "finished",
        status=result["status"],
        reason=result["reason"],
        marks=sorted(set(MARK.findall(result["plan"].model_dump_json()))),
        results=results,
        in_doubt=[doubt.call.args["what"] for doubt in result["in_doubt"]],
    )


def carry_on(log, database, is_async, witness):
    """Start the job, or resume it from wherever it was, and see it through."""
    config = {"configurable": {"thread_id": log.path.stem}}
    savers = SqliteSaver, AsyncSqliteSaver
    if database.startswith("postgresql:"):
        from langgraph.checkpoint.postgres import PostgresSaver
        from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

        savers = PostgresSaver, AsyncPostgresSaver

    def sync():
        with savers[0].from_conn_string(database) as saver:
            saver.setup()
            agent = build(log, saver, witness)
            log.add("started")
            while "__interrupt__" in (result := agent.invoke(next_input(log, agent.get_state(config)), config)):
                pass
            return result

    async def async_():
        async with savers[1].from_conn_string(database) as saver:
            await saver.setup()
            agent = build(log, saver, witness)
            log.add("started")
            while True:
                result = await agent.ainvoke(next_input(log, await agent.aget_state(config)), config)
                if "__interrupt__" not in result:
                    return result

    report(log, asyncio.run(async_()) if is_async else sync())
