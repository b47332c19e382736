"""Korean from goal to answer, and streams in which several subtasks speak at once."""

import asyncio
import json
import os
import re
import subprocess
import sys
import threading
from collections import defaultdict

import pytest
from langchain_core.tools import tool

from planner_agent import create_planner_agent, read_only
from tests.support.loopback import Loopback, Say
from tests.support.paths import ROOT

GOAL = "서울 날씨에 맞는 장소 추천해줘"


@tool("검색")
def search(검색어: str) -> dict:
    """웹에서 찾는다."""
    return {"찾은 것": f"{검색어}: 비"}


def korean_run(run, mode):
    def alias(request):
        return re.search(r"tool_[0-9a-f]{4}\b", json.dumps(request.body))[0]

    def call(request):
        args = {"검색어": "박물관"}
        if mode == "native":
            return Say(calls=[(alias(request), args)])
        return json.dumps({"action": {"tool": alias(request), "args": args}}, ensure_ascii=False)

    def plan(request):
        return f'날씨 = {alias(request)}("서울")\n장소 = task("장소를 찾아라", 날씨)\nend'

    end = "국립중앙박물관" if mode == "native" else '{"action": {"result": "국립중앙박물관"}}'
    with Loopback(plan, [call, end], responder="박물관에 가세요.") as server:
        agent = create_planner_agent(server.model(), [read_only(search)], tool_mode=mode)
        return run(agent, {"goal": GOAL}), server


@pytest.mark.parametrize("mode", ["native", "schema"])
def test_korean_goals_ids_results_and_tool_names(run, mode):
    result, server = korean_run(run, mode)

    assert result["answer"] == "박물관에 가세요."
    assert result["results"]["날씨"].output == {"찾은 것": "서울: 비"}
    assert result["results"]["장소"].steps[0].call.name == "검색"
    assert result["results"]["장소"].output == "국립중앙박물관"
    assert "박물관: 비" in server.asked("worker")[1].text
    assert "language" in server.asked("responder")[0].text
    for request in server.requests:
        assert GOAL in request.text
        assert "\\u" not in json.dumps(request.body, ensure_ascii=False)
        assert all(re.fullmatch(r"[\w-]{1,64}", t["function"]["name"], re.A) for t in request.body.get("tools", ()))


def test_korean_works_in_an_ascii_locale():
    code = (
        "from tests.agent.test_languages import korean_run;"
        "print(ascii(korean_run(lambda agent, input: agent.invoke(input), 'native')[0]['answer']))"
    )
    env = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}

    printed = subprocess.check_output([sys.executable, "-c", code], env=env, cwd=ROOT)

    assert printed.decode().strip() == ascii("박물관에 가세요.")


@pytest.mark.parametrize("sync", [True, False])
def test_events_and_tokens_name_their_subtask_and_the_plan_stays_out_of_the_answer(sync):
    together = threading.Barrier(3)

    def speak(request):
        return Say([request.task, lambda: together.wait(30), " said ", lambda: together.wait(30), request.task])

    async def gather(stream):
        return [part async for part in stream]

    with Loopback('a = task("a")\nb = task("b")\nc = task("c")\nend', speak, responder="The answer.") as server:
        agent = create_planner_agent(server.model())
        stream = (agent.stream if sync else agent.astream)(
            {"goal": "Go"}, stream_mode=["messages", "custom"], subgraphs=True
        )
        parts = list(stream) if sync else asyncio.run(gather(stream))

    said = defaultdict(str)
    for chunk, facts in (part for _, mode, part in parts if mode == "messages"):
        said[facts.get("subtask")] += chunk.text
    events = [part for _, mode, part in parts if mode == "custom"]
    assert said == {None: "The answer.", **{id: f"{id} said {id}" for id in "abc"}}
    assert "".join(e["text"] for e in events if e["type"] == "answer_token") == "The answer."
    assert sorted(e["subtask"] for e in events if e.get("role") == "worker") == ["a", "b", "c"]
    assert all(e["subtask"] for e in events if e["type"] in ("subtask_started", "subtask_ended"))
