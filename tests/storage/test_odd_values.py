"""No value, however hard to print or to store, crashes a run or its resume."""

import json
import re
from dataclasses import dataclass
from enum import Enum

import numpy as np
import pytest
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer
from langgraph.types import Command, interrupt
from pydantic import BaseModel

from planner_agent import (
    Contradiction,
    Plan,
    Ref,
    Subtask,
    create_planner_agent,
    load_run,
    save_run,
    with_planner_types,
)
from planner_agent.storage.codec import Unsaved, digest, pack, unpack
from planner_agent.testing import ScriptedModel
from planner_agent.text import arguments_text, as_text, jsonable, parse_json
from tests.support.plans import APPROVE

HUGE = 10**5000


def fail(*args):
    raise RuntimeError("not bound to a session")


class NoRepr:
    __repr__ = fail


class NoAttributes:
    __getattr__ = fail


class NoClass:
    __getattribute__ = fail


class NoItems(dict):
    __iter__ = items = keys = fail


class NoElements(list):
    __iter__ = fail


class Unspeakable(Exception):
    __str__ = __repr__ = fail


class BrokenText:
    def __str__(self):
        return "half a pair \ud83d"


@dataclass
class Lazy:
    text: str
    rows: int = 0

    def __getattribute__(self, name):
        return fail() if name == "rows" else super().__getattribute__(name)


class Count(BaseModel):
    n: int


def cycle():
    loop = {"name": "loop"}
    loop["self"] = [loop, loop]
    return loop


def nested(depth):
    value = []
    for _ in range(depth):
        value = [value]
    return value


LONG = "long " * 1000
ODD = {
    "20 digits": 10**20,
    "5000 digits": HUGE,
    "huge inside": {"list": [-HUGE], "model": Count(n=HUGE), "set": {HUGE}},
    "no repr": NoRepr(),
    "no attributes": NoAttributes(),
    "no items": NoItems(a=1),
    "no elements": NoElements([1]),
    "lazy field": [Lazy(LONG), LONG],
    "exception": Unspeakable(),
    "plain exception": ValueError("no"),
    "pattern": re.compile("\ud83d"),
    "broken text": BrokenText(),
    "odd keys": {HUGE: 1, (1, 2): 2, None: 3, NoRepr(): 4, "\ud83d": 5, b"x": 6, frozenset([1]): 7},
    "cycle": cycle(),
    "deep": nested(300),
    "odd rows": [cycle(), *range(200), NoRepr()],
    "very deep": nested(5000),
    "no class": {"row": NoClass()},
    "message": ToolMessage("\ud83d", tool_call_id="a", artifact={"n": 10**20, "row": NoRepr(), "huge": HUGE}),
    "numpy": [np.datetime64("2020-01-01"), np.complex128(1j), np.longdouble(1), np.bytes_(b"\xff")],
    "shared in a set": {(LONG, n) for n in range(5)},
}


@pytest.fixture(params=ODD)
def odd(request):
    return lambda: ODD[request.param]  # pytest itself cannot hold some of them


def strict_saver():
    return InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None))


def sign() -> str:
    """Sign."""
    return "signed"


def call(id, tool, after=(), **args):
    return Subtask(id=id, task=f"Do {id}", tool=tool, args=args, depends_on=list(after))


def test_it_can_be_shown_named_and_stored(odd):
    serde = with_planner_types(strict_saver()).serde

    json.dumps(jsonable(odd()), ensure_ascii=False).encode()
    (as_text(odd()) + arguments_text({"value": odd()})).encode()
    assert digest(odd()) == digest(odd())
    assert serde.loads_typed(serde.dumps_typed({"before": 1, "value": odd()}))["before"] == 1


@pytest.mark.parametrize("source", ["output", "input"])
def test_it_passes_through_a_run_that_pauses(run, thread, odd, source):
    made = []

    def create():
        """Create."""
        made.append("create")
        return [odd()]

    def use(input):
        made.append("use")
        return input.item

    items = "created" if source == "output" else "given"
    used = Subtask(id="used", task="Use", worker="use", for_each=items)
    plan = Plan(subtasks=[call("created", "create"), used, call("signed", "sign", ["created", "used"])])
    agent = create_planner_agent(
        None, [create, sign], workers={"use": use}, interrupt_on={"sign": True}, checkpointer=strict_saver()
    )

    run(agent, {"plan": plan, "inputs": {"given": [odd()]}}, thread)
    result = run(agent, APPROVE, thread)

    assert sorted(made) == ["create", "use"]
    # An item that was stored only in part has another name after the resume, so its result is not found.
    is_renamed = any(odd() is ODD[name] for name in ("deep", "very deep"))
    assert result["status"] == "done" or (is_renamed and "could not be saved" in result["reason"])


def test_it_can_be_written_in_a_plan(run, thread, odd):
    def use(input):
        return "used"

    plan = Plan(subtasks=[Subtask(id="used", task="Use", worker="use", for_each=[odd()])])
    agent = create_planner_agent(None, workers={"use": use}, checkpointer=strict_saver())

    assert run(agent, {"plan": plan}, thread)["status"] == "done"


def test_a_run_that_holds_it_can_be_saved(tmp_path, odd):
    def create():
        """Create."""
        return odd()

    result = create_planner_agent(None, [create]).invoke({"plan": Plan(subtasks=[call("a", "create")])})

    assert load_run(save_run(result, tmp_path / "run.json"))["status"] == result["status"]


def test_a_call_that_holds_it_can_be_approved(run, thread, odd):
    def use(value):
        """Use."""

    agent = create_planner_agent(None, [use], interrupt_on={"use": True}, checkpointer=strict_saver())
    plan = Plan(subtasks=[call("used", "use", value=Ref("given"))])

    run(agent, {"plan": plan, "inputs": {"given": odd()}}, thread)
    assert agent.get_state(thread).interrupts[0].value["action_requests"][0]["name"] == "use"
    result = run(agent, APPROVE, thread)

    # LangChain prints a tool's arguments before it calls it, so the call fails if Python refuses to.
    assert result["status"] == "done" or re.search("could not be saved|Exceeds the limit", result["reason"])


def test_a_tool_can_ask_with_it_and_be_answered_with_it(run, thread, odd):
    def ask():
        """Ask."""
        return len(interrupt([odd()]))

    agent = create_planner_agent(None, [ask], checkpointer=strict_saver())

    run(agent, {"plan": Plan(subtasks=[call("asked", "ask")])}, thread)
    result = run(agent, Command(resume=[odd()]), thread)

    assert (result["status"], result["results"]["asked"].output) == ("done", 1)


def test_it_can_be_a_contradiction(run, odd):
    def check():
        """Check."""
        raise Contradiction(odd())

    result = run(create_planner_agent(None, [check]), {"plan": Plan(subtasks=[call("a", "check")])})

    assert result["results"]["a"].status == "contradicted"


def test_a_tool_can_raise_it(run, thread, odd):
    def broken():
        """Break."""
        raise ValueError(odd())

    agent = create_planner_agent(None, [broken], checkpointer=strict_saver())

    result = run(agent, {"plan": Plan(subtasks=[call("a", "broken")])}, thread)

    assert result["results"]["a"].steps[0].observation.startswith("ValueError: ")


@pytest.mark.parametrize("planned", [False, True])
@pytest.mark.parametrize("digits", [20, 5000])
def test_a_huge_argument_reaches_its_tool_exactly_or_not_at_all(run, thread, digits, planned):
    paid, number = [], 10**digits + 1

    def pay(account: int) -> str:
        """Pay."""
        paid.append(account)
        return "paid"

    asked = AIMessage("", tool_calls=[{"name": "pay", "args": {"account": number}, "id": "one"}])
    subtask = call("a", "pay", account=number) if planned else Subtask(id="a", task="Pay")
    model = ScriptedModel(subtasks={"a": [asked, "Paid."]})
    agent = create_planner_agent(model, [pay], interrupt_on={"pay": True}, checkpointer=strict_saver())

    run(agent, {"plan": Plan(subtasks=[subtask])}, thread)
    result = run(agent, APPROVE, thread)

    assert (result["status"], paid) == (("done", [number]) if digits == 20 else ("failed", []))


def test_what_cannot_be_made_again_is_unsaved():
    colour = Enum("Colour", ["RED"])
    packed = pack([colour.RED, "kept"])
    colour = Enum("Colour", {"BLUE": 2})
    pack(colour.BLUE)

    lost, kept = unpack(packed)

    assert (type(lost), kept) == (Unsaved, "kept")


def test_json_that_is_nested_too_deeply_is_just_not_json():
    with pytest.raises(ValueError, match="too deeply"):
        parse_json("[" * 200_000)


@pytest.mark.parametrize(
    ("value", "name"),
    [
        (10**20, "9fbed69f96fac4531a25833fee9f7be5"),
        (BrokenText(), "05b20e500f4d4df3a1a01e0bb698fc00"),
        (cycle(), "a3f55e2b756c12f6f62272da0a755e12"),
        (AIMessage("", id="a", additional_kwargs={"n": 10**20}), "78485441a6122bcacc678fe2840edc15"),
        ({(LONG, 1), (LONG, 2)}, "8f9553062c8dcb2e96e55e9377bbd6d8"),
    ],
)
def test_names_in_stored_keys_are_as_they_were(value, name):
    assert digest(value) == name
