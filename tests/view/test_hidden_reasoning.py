"""For seeded random runs of scripted models, a hidden thought is in no output of any kind."""

import json
import os
import random

import pytest
from langchain.agents import create_agent
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage

from planner_agent import Limits, Plan, Subtask, Worker, create_planner_agent, load_run, react_graph, save_run, show
from planner_agent.plan.writing import write
from planner_agent.testing import ScriptedModel
from tests.view.pages import notebook, printed
from tests.view.stories import GOAL, echo

CASES = int(os.environ.get("VIEW_CASES", 30))
SECRET = "ponder7"
THINK = f"<think>{SECRET}</think>\n"
CALL = [{"name": "echo", "args": {"text": "hi"}, "id": "1"}]

# By protocol: replies that go on, that end the subtask, and that cannot be used.
REPLIES = {
    "native": (
        [
            AIMessage(SECRET, tool_calls=CALL),
            AIMessage("", tool_calls=CALL, additional_kwargs={"reasoning_content": SECRET}),
        ],
        [THINK + "Fine", THINK + "FAILED: no", THINK + "CONTRADICTION: rain", f"{SECRET}\n</think>\nFine"],
        [f"{SECRET} <tool_call>echo</tool_call>", f"<think>{SECRET}"],
    ),
    "text": (
        [f"Thought: {SECRET}\nAction: echo[hi]"],
        [f"Thought: {SECRET}\nAction: finish[Fine]", f"{THINK}Action: finish[FAILED: no]"],
        [f"Thought: {SECRET}", f"Thought: {SECRET}\nAction: whatever", SECRET],
    ),
    "json": (
        [json.dumps({"thought": SECRET, "action": {"tool": "echo", "args": {"text": "hi"}}})],
        [json.dumps({"thought": SECRET, "action": {ending: "so"}}) for ending in ("result", "failed", "contradiction")],
        [json.dumps({"thought": SECRET}), '{"thought": "' + SECRET, f"I think {SECRET}"],
    ),
}


def random_replies(rng, mode):
    going_on, endings, unusable = REPLIES[mode]
    replies = [*rng.choices(going_on, k=rng.randint(0, 2)), rng.choice(rng.choice([endings, unusable]))]
    return [reply if isinstance(reply, AIMessage) else AIMessage(reply) for reply in replies]


def random_worker(rng, depth):
    kind, mode = rng.choice(["react", "foreign", "planner"][: 2 if depth else 3]), rng.choice(list(REPLIES))
    if kind == "react":
        model = ScriptedModel(subtasks=dict.fromkeys(["react", "s0", "s1", "s2"], random_replies(rng, mode)))
        return react_graph(model, [echo], tool_mode=mode)
    if kind == "foreign":
        return create_agent(GenericFakeChatModel(messages=iter([rng.choice(REPLIES["native"][1])] * 9)))
    return random_agent(rng, depth + 1)


def random_agent(rng, depth=0):
    mode = rng.choice(list(REPLIES))
    ids = [f"s{n}" for n in range(rng.randint(1, 3))]
    workers = {f"w{id}": Worker(random_worker(rng, depth), description="Works") for id in ids if rng.random() < 0.6}
    subtasks = [Subtask(id=id, task="Work", worker=f"w{id}" if f"w{id}" in workers else None) for id in ids]
    plan = THINK + write(Plan(subtasks=subtasks))
    model = ScriptedModel(
        plan=plan,
        subtasks={id: random_replies(rng, mode) for id in ids},
        patches=[plan] * rng.randint(0, 1),
        answer=THINK + "That is all.",
    )
    return create_planner_agent(model, [echo], workers=workers, tool_mode=mode, limits=Limits(max_model_calls=200))


def outputs(result, reasoning, folder):
    view, path = show(result, reasoning), folder / "run.json"
    whole = load_run(save_run(result, path))
    return {
        "page": view.to_html(),
        "svg": view.to_svg(),
        "text": str(view),
        "notebook": notebook(result, reasoning),
        "pipe": printed(result["events"]),
        "terminal": printed(result["events"], terminal=True),
        "saved": save_run(result, path, reasoning=reasoning).read_text("utf-8"),
        "saved again": save_run(whole, path, reasoning=reasoning).read_text("utf-8"),
    }


@pytest.mark.parametrize("seed", range(CASES))
def test_a_hidden_thought_is_in_no_output(seed, tmp_path):
    result = random_agent(random.Random(seed)).invoke(GOAL)

    assert SECRET in show(result).to_html()
    assert [name for name, text in outputs(result, "hidden", tmp_path).items() if SECRET in text] == []
