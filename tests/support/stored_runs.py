"""The runs in `tests/stored/`, all on scripted models, and their writer.

`python -m tests.support.stored_runs NAME` writes a folder with the code as it is. It needs Temporal's server.
Stored runs are resumed on the graphs below, so add a scenario rather than change one.
"""

import sqlite3
import sys
import threading
import time
from contextlib import closing

import pandas as pd
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.graph import END, START, StateGraph
from langgraph.store.sqlite import SqliteStore
from langgraph.types import Command, interrupt

from planner_agent import (
    Contradiction,
    Limits,
    Memory,
    Patch,
    Plan,
    PlannerState,
    Ref,
    Subtask,
    Text,
    create_planner_agent,
    next_node,
    plan_node,
    react_graph,
    read_only,
    rerun,
    respond_node,
    save_run,
    schedule_node,
    steer,
    with_planner_types,
)
from planner_agent.strategies import cot_sc_then_react, react_then_cot_sc
from planner_agent.testing import ScriptedModel
from tests.support.paths import ROOT

STORED = ROOT / "tests" / "stored"
FOLDERS = sorted(STORED.glob("[0-9]*"))
THREAD = {"configurable": {"thread_id": "stored"}}
APPROVAL = {"decisions": [{"type": "approve"}]}
APPROVE = Command(resume=APPROVAL)
GOAL = {"goal": "Book a trip"}
MESSAGES = {"messages": [("user", "Book a trip")]}
PLAN = Plan(
    goal="주말 나들이",
    subtasks=[
        Subtask(id="sky", task="Check the sky", assumes="It is dry"),
        Subtask(id="park", task="Find a park", depends_on=["sky"]),
        Subtask(id="fares", task="Price it", tool="fares", args={"to": Text("to ", Ref("item"))}, for_each=["a", "b"]),
        Subtask(id="book", task="Book it", depends_on=["park"], output_schema={"type": "object"}),
        Subtask(id="sum", task="Add up", tool="total", args={"table": Ref("fares", 1)}, depends_on=["book"]),
    ],
)


def connect(dump=None):
    database = sqlite3.connect(":memory:", check_same_thread=False, isolation_level=None)
    database.executescript(dump.read_text(encoding="utf-8") if dump else "")
    return database


def dump(database, file):
    file.write_text("\n".join(database.iterdump()), encoding="utf-8")


def outing(database, calls):
    @read_only
    def fares(to: str) -> pd.DataFrame:
        calls.append("fares")
        return pd.DataFrame({"won": [1500, 2500]})

    @read_only
    def total(table: pd.DataFrame) -> int:
        return int(table.won.sum())

    def hold():
        calls.append("hold")

    def pay():
        calls.append("pay")

    model = ScriptedModel(
        plan=PLAN,
        subtasks={"sky": [Contradiction("비")], "book": [("hold", {}), ("pay", {}), {"booked": True}]},
        patches=[Patch(add=[Subtask(id="park", task="Find a museum", depends_on=["sky"])])],
    )
    tools = [fares, total, hold, pay]
    return create_planner_agent(model, tools, interrupt_on={"pay": True}, checkpointer=SqliteSaver(database))


class World:
    """A checkpoint database, with tools and scripted models that note each call made in this process."""

    def __init__(self, dump=None):
        self.database = connect(dump)
        self.saver = SqliteSaver(self.database)
        self.calls, self._model_calls = [], []

        def hold(what: str) -> str:
            """Have an effect."""
            self.calls.append(f"hold {what}")
            return f"held {what}"

        def pay(what: str) -> str:
            """Have an effect that needs approval."""
            self.calls.append(f"pay {what}")
            return f"paid {what}"

        def wire(what: str) -> str:
            """Have an effect, and outlast the run."""
            self.calls.append(f"wire {what}")
            time.sleep(10)
            return f"wired {what}"

        @read_only
        def queue(what: str) -> str:
            """Outlast the run."""
            self.calls.append(f"queue {what}")
            time.sleep(10)
            return f"queued for {what}"

        @read_only
        def ask(what: str) -> str:
            """Ask a person."""
            return interrupt(f"Which {what}?")

        self.tools = [hold, pay, wire, queue, ask]

    @property
    def model_calls(self):
        """The subtask of each, or else its role. Sorted, since subtasks run side by side."""
        return sorted(call.subtask or call.role for call in self._model_calls)

    def model(self, **script):
        model = ScriptedModel(**script)
        model.calls = self._model_calls
        return model

    def build(self, factory, model, **options):
        return factory(model, self.tools, interrupt_on={"pay": True}, **{"checkpointer": self.saver} | options)


def call(tool, what, *needs):
    return Subtask(id=what, task=f"See to the {what}", tool=tool, args={"what": what}, depends_on=list(needs))


def hold_then(tool, what):
    """A worker's script: an effect, a second call, and a result."""
    return [("hold", {"what": what}), (tool, {"what": what}), f"The {what} is booked."]


def react(world):
    return world.build(react_graph, world.model(subtasks={"react": hold_then("pay", "seat")}))


def react_first(world):
    """ReAct runs out of steps once it has paid."""
    model = world.model(subtasks={"react": hold_then("pay", "seat")}, answer="Answer: Busan")
    return world.build(react_then_cot_sc, model, max_steps=2, samples=3)


def votes_first(world):
    """No two samples agree, so ReAct takes over."""
    towns = ["Busan", "Daegu", "Jeju"]
    model = world.model(subtasks={"react": hold_then("pay", "seat")}, answer=lambda _: f"Answer: {towns.pop()}")
    return world.build(cot_sc_then_react, model, samples=3)


def workers(world):
    def clerk(context):
        world.calls.append("clerk")
        return {"form": 7}

    loop = world.model(subtasks={"room": hold_then("pay", "room")})
    team = world.model(
        plan=Plan(subtasks=[Subtask(id="hire", task="Hire a car", final=True)]),
        subtasks={"hire": hold_then("pay", "car")},
    )
    plan = Plan(
        subtasks=[
            Subtask(id="visa", task="Apply for a visa", worker="clerk"),
            Subtask(id="seat", task="Book a seat"),
            Subtask(id="room", task="Book a room", worker="loop"),
            Subtask(id="car", task="Book a car", worker="team"),
        ]
    )
    named = {
        "clerk": clerk,
        "loop": world.build(react_graph, loop, checkpointer=None),
        "team": world.build(create_planner_agent, team, checkpointer=None),
    }
    model = world.model(plan=plan, subtasks={"seat": hold_then("ask", "seat")})
    return world.build(create_planner_agent, model, workers=named)


def reviewed(world):
    model = world.model(
        plan=Plan(
            subtasks=[
                call("hold", "seat"),
                Subtask(id="sky", task="Check the sky", depends_on=["seat"]),
                call("hold", "tent", "sky"),
            ]
        ),
        subtasks={"sky": [Contradiction("It rains")]},
        patches=[Patch(drop=["tent"], add=[call("hold", "room", "sky")])],
    )
    return world.build(create_planner_agent, model, review_plan=True)


def halted(world, **limits):
    plan = Plan(subtasks=[call("hold", "seat"), call("queue", "visa", "seat"), call("hold", "room", "visa")])
    return world.build(create_planner_agent, world.model(plan=plan), limits=Limits(**limits))


def in_doubt(world):
    """Told of the doubt, the worker tries the same call again."""
    wire = ("wire", {"what": "fare"})
    model = world.model(subtasks={"book": [("hold", {"what": "seat"}), wire, wire, "It may be paid."]})
    return world.build(create_planner_agent, model)


def lossy(world):
    """One call times out, and another takes an input that cannot be saved."""
    lock = Subtask(id="lock", task="Hold the lock", tool="hold", args={"what": Ref("guard")}, depends_on=["seat"])
    plan = Plan(subtasks=[call("wire", "fare"), call("pay", "seat"), lock])
    return world.build(create_planner_agent, None, planner=lambda state: plan, limits=Limits(tool_timeout=2))


def again(world, **options):
    return world.build(create_planner_agent, world.model(subtasks={"route": "By train."}), **options)


def run_again(world, **options):
    """The seat was held by the first run. In the second it is held again, after a payment."""
    plan = Plan(subtasks=[call("hold", "room"), call("hold", "seat"), Subtask(id="route", task="Find a route")])
    first = again(world, checkpointer=None).invoke({"plan": plan})
    patch = Patch(add=[call("pay", "fare", "route"), call("hold", "seat", "fare")])
    rerun(again(world), first, patch, thought=("route", 0, "Avoid the roads"), config=THREAD, **options)


def wired(world, typed):
    model = world.model(
        plan=Plan(
            subtasks=[
                Subtask(id="sky", task="Check the sky"),
                Subtask(id="seat", task="Book a seat", depends_on=["sky"]),
                Subtask(id="table", task="Hold a table", tool="hold", args={"what": Text("table: ", Ref("seat"))}),
            ]
        ),
        subtasks={"sky": [Contradiction("It rains")], "seat": hold_then("pay", "seat")},
        patches=[Patch(add=[Subtask(id="seat", task="Book a seat indoors", depends_on=["sky"])])],
    )
    builder = StateGraph(PlannerState)
    builder.add_node("plan", plan_node(model, world.tools))
    builder.add_node("schedule", schedule_node(model, world.tools, replanner=model, interrupt_on={"pay": True}))
    builder.add_node("respond", respond_node(model))
    builder.add_edge(START, "plan").add_edge("plan", "schedule").add_edge("respond", END)
    builder.add_conditional_edges("schedule", next_node, ["schedule", "respond"])
    return builder.compile(with_planner_types(world.saver) if typed else world.saver)


def steered(world):
    plan = 'seat = pay(what="seat")\nroom = pay(what="room")\ncar = pay(what="car")\nend'
    model = world.model(plan=plan, patches=["drop(seat)\nend"])
    return world.build(create_planner_agent, model)


def steer_twice(world):
    """After a turn that has ended, one steer has been dealt with, and another waits."""
    agent = steered(world)
    agent.invoke({"plan": Plan(subtasks=[Subtask(id="sum", task="Add", compute="1 + 1")])}, THREAD)
    agent.invoke(GOAL, THREAD)
    steer(agent, THREAD, "좌석은 빼 주세요")
    agent.invoke(None, THREAD)
    steer(agent, THREAD, Patch(drop=["car"]))


def pause_in_replan(world):
    agent = reviewed(world)
    agent.invoke(GOAL, THREAD)
    agent.invoke(APPROVE, THREAD)


def stop_in_a_call(world):
    given = {"plan": Plan(subtasks=[Subtask(id="book", task="Book a seat")])}
    with closing(in_doubt(world).stream(given, THREAD, stream_mode="custom")) as events:
        next(event for event in events if event["type"] == "tool_started" and event["tool"] == "wire")
        while "wire fare" not in world.calls:
            time.sleep(0.01)


RUNS = {
    "react": lambda world: react(world).invoke(MESSAGES, THREAD),
    "react_then_cot_sc": lambda world: react_first(world).invoke(MESSAGES, THREAD),
    "cot_sc_then_react": lambda world: votes_first(world).invoke(MESSAGES, THREAD),
    "workers": lambda world: workers(world).invoke(GOAL, THREAD),
    "replan": pause_in_replan,
    "halted": lambda world: halted(world, run_timeout=2).invoke(GOAL, THREAD, interrupt_before=["respond"]),
    "in_doubt": stop_in_a_call,
    "lossy": lambda world: lossy(world).invoke(GOAL | {"inputs": {"guard": threading.Lock()}}, THREAD),
    "rerun_before_plan": lambda world: run_again(world, interrupt_before=["plan"]),
    "rerun_paused": run_again,
    "steered": steer_twice,
    "wired_typed": lambda world: wired(world, typed=True).invoke(GOAL, THREAD, durability="sync"),
    "wired_plain": lambda world: wired(world, typed=False).invoke(GOAL, THREAD, durability="sync"),
}


def write_outing(folder):
    runs, memories = connect(), connect()
    agent, store = outing(runs, []), SqliteStore(memories)
    store.setup()
    Memory(store).add("ann", "채식주의자예요")
    agent.invoke({"goal": PLAN.goal}, THREAD)
    dump(runs, folder / "paused.sql")
    dump(memories, folder / "memory.sql")
    save_run(agent.invoke(APPROVE, THREAD), folder / "run.json")
    (folder / "plan.json").write_text(PLAN.model_dump_json(indent=1), encoding="utf-8")


def write(folder):
    from tests.support.stored_log import write_temporal  # only the writer needs Temporal's client

    folder.mkdir()
    write_outing(folder)
    for name, start in RUNS.items():
        world = World()
        start(world)
        dump(world.database, folder / f"{name}.sql")
    write_temporal(folder)


if __name__ == "__main__":
    write(STORED / sys.argv[1])
