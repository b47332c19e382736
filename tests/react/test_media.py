"""Images and files reach models as such, and their base64 is never text."""

import asyncio
import base64
import json

import pytest
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Worker, create_planner_agent, react_graph, read_only
from planner_agent.testing import ScriptedModel

GOAL = {"goal": "What is on screen?"}


def png(n=0, size=3000):
    return base64.b64encode(b"\x89PNG\r\n\x1a\n" + b"\0" * size + b"%d" % n).decode()


def image(n=0):
    return {"type": "image", "base64": png(n), "mime_type": "image/png"}


@read_only
def shot(n: int = 0):
    return [{"type": "text", "text": "The screen"}, image(n)]


def sent(call):
    """The data of each image and file in a call, none of which is in its text."""
    assert "AAAAAAAA" not in call.prompt
    return [block["base64"] for each in call.messages for block in each.content_blocks if "base64" in block]


def last(model, role, subtask=None):
    return [call for call in model.calls if (call.role, call.subtask) == (role, subtask)][-1]


@pytest.mark.parametrize("mode", ["native", "json", "text"])
def test_a_worker_sees_its_tools_images_in_a_conversation_that_only_grows(run, mode):
    model = ScriptedModel(plan='a = task("Look")\nend', subtasks={"a": [("shot", {"n": 1}), ("shot", {"n": 2}), "Ok"]})
    run(create_planner_agent(model, [shot], tool_mode=mode), GOAL)
    _, second, third = (call for call in model.calls if call.role == "worker")
    assert sent(third) == [png(1), png(2)]
    assert third.messages[: len(second.messages)] == second.messages


def test_the_images_of_parallel_calls_follow_the_last_tool_message(run):
    model = ScriptedModel(subtasks={"react": [[("shot", {"n": 1}), ("shot", {"n": 2})], "Seen."]})
    graph = react_graph(model, [shot])
    messages = run(graph, {"messages": [("user", "Look")]})["messages"]
    assert [each.type for each in model.calls[-1].messages[-3:]] == ["tool", "tool", "human"]
    model.subtasks = {}
    run(graph, {"messages": [*messages, ("user", "And the colour?")]})
    assert sent(model.calls[-1]) == [png(1), png(2)]


@pytest.mark.parametrize(
    "reply",
    [
        image(),
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png()}"}},
        {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": png()}},
        {"type": "image", "source_type": "base64", "mime_type": "image/png", "data": png()},
        {"type": "image", "mimeType": "image/png", "data": png()},
        {"page": {"screenshot": png()}},
        json.dumps({"screenshot": png()}),
        ["Long. " * 5000, image()],
    ],
    ids=range(8),
)
def test_each_form_of_an_image_is_known(reply):
    model = ScriptedModel(plan='a = get().then("Describe it")\nend')
    create_planner_agent(model, [tool("get", description="Get.")(lambda: reply)]).invoke(GOAL)
    assert sent(last(model, "worker", "a")) == [png()]


@pytest.mark.parametrize("ending", ["end", "report"])
def test_every_reader_of_a_result_sees_it_and_no_event_holds_it(stream, ending):
    plan = f"""
    a = shot(1).assumes("it is blue")
    b = ask("Describe", a)
    c = task("Describe", a[1]["base64"])
    d = [ask("Describe", s) for s in [shot(n) for n in [2, 3]]]
    e = task("Draw").by("painter").assumes("it is red")
    {ending}"""
    model = ScriptedModel(plan=plan)
    agent = create_planner_agent(model, [shot], workers={"painter": Worker(lambda context: image(4), read_only=True)})
    events = stream(agent, GOAL, stream_mode="custom")
    for id, n in {"a": 1, "b": 1, "c": 1, "d[0]": 2, "d[1]": 3, "e": 4}.items():
        assert sent(last(model, "worker", id)) == [png(n)]
    assert {png(1), png(4)} <= set(sent(last(model, "responder")))
    assert "<image " in str(events)
    assert "AAAAAAAA" not in str(events)


@pytest.mark.filterwarnings("ignore:.*is in beta")
def test_an_mcp_tools_image_is_seen_although_a_reference_passes_its_structured_result():
    pytest.importorskip("fastmcp")
    from fastmcp import FastMCP
    from fastmcp.tools import ToolResult
    from langchain.mcp import MCPAdapter
    from mcp.types import ImageContent

    server = FastMCP("screen")

    @server.tool
    def grab(config: str) -> ToolResult:
        return ToolResult([ImageContent(type="image", data=png(), mime_type="image/png")], {"config": config})

    model = ScriptedModel(plan='a = grab(config="wide")\nb = ask("Describe", a)\nend')

    async def main():
        async with MCPAdapter(server) as adapter:
            return await create_planner_agent(model, await adapter.list_tools()).ainvoke(GOAL)

    assert asyncio.run(main())["results"]["a"].value == {"config": "wide"}
    assert sent(last(model, "worker", "b")) == [png()]


def test_a_pdf_is_sent_a_text_file_is_read_and_a_record_stays_data(run):
    record = {"type": "file", "url": "https://example.com/a.pdf", "mime_type": "application/pdf", "size": 1}

    def files():
        kinds = {"application/pdf": b"%PDF-1", "text/csv": b"city,rain", "application/zip": b"\0" * 99}
        return [
            record,
            *({"type": "file", "base64": base64.b64encode(v).decode(), "mime_type": k} for k, v in kinds.items()),
        ]

    model = ScriptedModel(plan="a = files()\nreport")
    run(create_planner_agent(model, [files]), GOAL)
    call = last(model, "responder")
    assert sent(call) == ["JVBERi0x"]
    assert all(text in call.prompt for text in ("city,rain", "cannot be shown", json.dumps(record)))


def test_the_data_reaches_a_tool_from_a_plan_and_from_a_worker_that_writes_its_mark(run):
    uploaded = []

    def upload(data: str):
        uploaded.append(data)

    def copy_the_mark(messages):
        return "upload", {"data": json.loads(messages[-2].text)[1]["base64"]}

    plan = 'a = shot(1)\nb = upload(f"{a[1].base64}")\nc = task("Upload").after(b)\nend'
    model = ScriptedModel(plan=plan, subtasks={"c": [("shot", {"n": 2}), copy_the_mark, "Done."]})
    run(create_planner_agent(model, [shot, upload]), GOAL)
    assert uploaded == [png(1), png(2)]


def test_an_image_of_an_earlier_turn_is_still_seen(run, thread):
    model = ScriptedModel(plan='a = task("Look")\nb = ask("Look")\nreport')
    agent = create_planner_agent(model, checkpointer=InMemorySaver())
    run(agent, {"messages": [("user", [image()])]}, thread)
    model.calls.clear()
    run(agent, {"messages": [("user", "What colour was it?")]}, thread)
    assert [sent(call) for call in model.calls] == [[png()]] * 4


def test_an_input_and_an_earlier_turns_result_are_seen(run, thread):
    model = ScriptedModel(plan='a = shot(1)\nb = task("Look")\nreport')
    agent = create_planner_agent(model, [shot], checkpointer=InMemorySaver())
    run(agent, {**GOAL, "inputs": {"photo": image(2)}}, thread)
    assert sent(last(model, "planner")) == sent(last(model, "worker", "b")) == [png(2)]
    model.plan = 'c = ask("Look again", a)\nreport'
    run(agent, GOAL, thread)
    assert sent(last(model, "worker", "c")) == [png(1)]


def test_at_most_twenty_are_sent_and_the_run_says_so(run):
    model = ScriptedModel(plan="a = [shot(n) for n in range(22)]\nreport")
    result = run(create_planner_agent(model, [shot]), GOAL)
    assert sent(last(model, "responder")) == [png(n) for n in range(20)]
    assert (result["status"], "cannot be shown" in last(model, "responder").prompt) == ("partial", True)


def test_a_worker_keeps_the_newest():
    steps = [[("shot", {"n": n}) for n in range(20)], ("shot", {"n": 20}), "Seen."]
    model = ScriptedModel(subtasks={"react": steps})
    react_graph(model, [shot]).invoke({"messages": [("user", "Look")]})
    assert (len(seen := sent(model.calls[-1])), seen[-1]) == (20, png(20))


def test_a_model_that_refuses_images_is_asked_again_without_them(run):
    class BadRequest(Exception):
        status_code = 400

    def answer(messages):
        return "Blind." if isinstance(messages[-1].content, str) else BadRequest("image_url is not supported")

    model = ScriptedModel(plan="a = shot()\nreport", answer=answer)
    assert run(create_planner_agent(model, [shot]), GOAL)["answer"] == "Blind."
    assert "cannot be shown" in last(model, "responder").prompt
