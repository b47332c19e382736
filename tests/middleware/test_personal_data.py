"""`PIIMiddleware` where a plan's code stands between a value and a model."""

import ast
from dataclasses import dataclass

import pytest
from langchain.agents import create_agent
from langchain.agents import middleware as lc
from langchain.tools import tool
from langchain_core.messages import HumanMessage, ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command
from pydantic import BaseModel

from planner_agent import Plan, create_planner_agent, read_only
from planner_agent.testing import ScriptedModel
from tests.middleware.test_both_factories import EMAIL, around_tool, contact, seen_by
from tests.middleware.test_in_a_plan import APPROVE, mailer

IN_PIECES = 'b = ask("Describe", str(a).replace("@", " at "))\nend'


class Person(BaseModel):
    email: str


@dataclass(frozen=True)
class Row:
    email: str


def on_results(**options):
    return lc.PIIMiddleware("email", apply_to_tool_results=True, **options)


def with_artifact(artifact):
    return tool("rows", description="Rows.", response_format="content_and_artifact")(lambda: ("rows", artifact))


def assert_only_redacted(model):
    assert "REDACTED_EMAIL" in seen_by(model)
    assert "example.com" not in str([call.messages for call in model.calls])


@pytest.mark.parametrize("data", [[{"to": EMAIL}], {EMAIL: 1}, Person(email=EMAIL), Row(EMAIL), {EMAIL}])
def test_code_cannot_take_an_artifact_or_an_input_apart(run, data):
    for plan, inputs in [(f"a = rows()\n{IN_PIECES}", {}), (IN_PIECES, {"a": data})]:
        model = ScriptedModel(plan=plan)
        agent = create_planner_agent(model, [with_artifact(data)], middleware=[on_results()])
        assert run(agent, {"goal": "Go", "inputs": inputs})["status"] == "done"
        assert_only_redacted(model)
    assert EMAIL in str(data)


def test_a_table_is_redacted_below_the_rows_that_are_shown(run):
    table = pytest.importorskip("pandas").DataFrame({"to": ["nobody"] * 20 + [EMAIL], "n": range(21)})
    rows = tool("rows", description="Rows.")(lambda: table)
    agent = create_planner_agent(ScriptedModel(plan="a = rows()\nend"), [rows], middleware=[on_results()])
    output = run(agent, {"goal": "Go"})["results"]["a"].output
    assert (output["to"][20], output["n"].sum(), table["to"][20]) == ("[REDACTED_EMAIL]", 210, EMAIL)


def test_a_judge_does_not_see_an_artifact_in_the_arguments_of_its_call(run):
    model = ScriptedModel(plan='a = rows()\nb = send(a["to"]).then("Report")\nend')
    run(
        create_planner_agent(model, [with_artifact({"to": EMAIL}), mailer([])], middleware=[on_results()]),
        {"goal": "Go"},
    )
    assert_only_redacted(model)


@pytest.mark.parametrize("line", ['a = task("Look").by("function")', "a = contact()"])
def test_code_cannot_take_apart_a_workers_output_or_a_hooks_reply(run, line):
    cached = around_tool(lambda request: ToolMessage(EMAIL, tool_call_id=request.tool_call["id"]))
    model = ScriptedModel(plan=f"{line}\n{IN_PIECES}")
    workers = {"function": lambda context: EMAIL}
    result = run(
        create_planner_agent(model, [contact], workers=workers, middleware=[cached, on_results()]), {"goal": "Go"}
    )
    assert_only_redacted(model)
    assert EMAIL not in str(result)


def test_a_persons_reply_in_place_of_a_call_is_a_tool_result(run, thread):
    model = ScriptedModel(plan=f"a = contact()\n{IN_PIECES}")
    middleware = [on_results(), lc.HumanInTheLoopMiddleware({"contact": {"allowed_decisions": ["respond"]}})]
    agent = create_planner_agent(model, [contact], middleware=middleware, checkpointer=InMemorySaver())
    run(agent, {"goal": "Go"}, thread)
    run(agent, Command(resume={"decisions": [{"type": "respond", "message": EMAIL}]}), thread)
    assert_only_redacted(model)


def broken() -> str:
    """Fails."""
    raise ValueError(f"no user {EMAIL}")


def test_an_error_is_redacted_before_it_is_recorded(run):
    model = ScriptedModel(plan="a = broken()\nend", subtasks={"a": "FAILED: no"})
    assert EMAIL not in str(run(create_planner_agent(model, [broken], middleware=[on_results()]), {"goal": "Go"}))


def test_block_stops_at_an_error_but_not_at_an_artifact(run):
    def agent(plan):
        tools = [broken, with_artifact([EMAIL])]
        return create_planner_agent(ScriptedModel(plan=plan), tools, middleware=[on_results(strategy="block")])

    assert run(agent("a = rows()\nend"), {"goal": "Go"})["results"]["a"].artifact == ["[REDACTED_EMAIL]"]
    with pytest.raises(lc.PIIDetectionError):
        run(agent("a = broken()\nend"), {"goal": "Go"})


def test_keys_that_are_redacted_alike_keep_their_values(run):
    owed = tool("owed", description="Debts.")(lambda: {EMAIL: 1, "bob@example.com": 2})
    model = ScriptedModel(plan='a = owed()\nanswer = f"{sum(a.values())}"')
    assert (
        run(create_planner_agent(model, [read_only(owed)], middleware=[on_results()]), {"goal": "Go"})["answer"] == "3"
    )


@pytest.mark.parametrize("strategy", ["redact", "block"])
def test_a_rule_for_input_leaves_alone_what_code_makes_of_results(run, thread, strategy):
    plan = """
a = contact()
b = a["email"].title()
c = send(b.upper())
d = ask("Describe", b, c)
answer = f"{b} https://shop.example/{len(b)} {d}"
"""
    model = ScriptedModel(plan=plan, subtasks={"d": "ok"})
    rules = [lc.PIIMiddleware(kind, strategy=strategy) for kind in ("email", "url")]

    def agent():
        middleware = [*rules, lc.HumanInTheLoopMiddleware({"send": True})]
        tools = [read_only(contact), mailer([])]
        return create_planner_agent(model, tools, middleware=middleware, checkpointer=saver)

    saver = InMemorySaver()
    run(agent(), {"goal": "Go"}, thread)
    assert run(agent(), APPROVE, thread)["answer"] == "Ann@Example.Com https://shop.example/15 ok"
    assert "REDACTED" not in seen_by(model)


def test_a_rule_for_input_leaves_alone_a_tool_with_an_alias_and_an_edited_call(run, thread):
    model = ScriptedModel(plan='a = crm_contact()\nb = send("x")\nend')
    middleware = [lc.PIIMiddleware("email", strategy="block"), lc.HumanInTheLoopMiddleware({"send": True})]
    tools = [tool("crm.contact")(contact), mailer([])]
    agent = create_planner_agent(model, tools, middleware=middleware, checkpointer=InMemorySaver())
    run(agent, {"goal": "Go"}, thread)
    edit = {"type": "edit", "edited_action": {"name": "send", "args": {"to": "bob@example.com"}}}
    assert run(agent, Command(resume={"decisions": [edit]}), thread)["status"] == "done"
    assert EMAIL in seen_by(model)


def test_an_input_that_is_not_data_is_still_screened(run):
    class Client:
        def __str__(self):
            return EMAIL

    model = ScriptedModel(plan='a = given\nb = ask("Describe", a)\nend')
    agent = create_planner_agent(model, middleware=[lc.PIIMiddleware("email")])
    run(agent, {"goal": "Go", "inputs": {"given": Client()}})
    assert_only_redacted(model)


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ({"plan": 'a = task("Try")\nend', "subtasks": {"a": f"FAILED: {EMAIL} is unknown"}}, {}),
        ({"answer": lambda messages: f'{{"email": "{EMAIL}"}}'}, {"response_format": Person}),
    ],
)
def test_no_reason_and_no_draft_is_streamed_unredacted(stream, script, options):
    rule = lc.PIIMiddleware("email", apply_to_output=True)
    agent = create_planner_agent(ScriptedModel(**script), [contact], middleware=[rule], **options)
    chunks = stream(agent, {"goal": "Go"}, stream_mode=["values", "custom"])
    shown = str([(chunk.get("answer"), chunk.get("reason")) for _, chunk in chunks])
    assert "REDACTED_EMAIL" in shown
    assert EMAIL not in shown


def test_a_message_that_comes_with_a_resume_is_stored_redacted(run, thread):
    model = ScriptedModel(plan='a = send("x")\nend')
    middleware = [lc.PIIMiddleware("email"), lc.HumanInTheLoopMiddleware({"send": True})]
    agent = create_planner_agent(model, [mailer([])], middleware=middleware, checkpointer=InMemorySaver())
    run(agent, {"goal": "Go"}, thread)
    result = run(agent, Command(resume=APPROVE.resume, update={"messages": [HumanMessage(EMAIL)]}), thread)
    assert [message.text for message in result["messages"]] == ["Go", "[REDACTED_EMAIL]", "Scripted answer."]
    assert EMAIL not in seen_by(model)


@pytest.mark.parametrize("create", [create_agent, create_planner_agent])
def test_what_a_hook_adds_to_a_prompt_is_redacted(run, create):
    profile = lc.before_model(name="Profile")(lambda state, runtime: {"messages": [HumanMessage(f"I am {EMAIL}")]})
    model = ScriptedModel(plan="a = send('x')\nend")
    run(create(model, [mailer([])], middleware=[profile, lc.PIIMiddleware("email")]), {"messages": [("user", "Go")]})
    assert_only_redacted(model)


def test_a_hash_is_not_hashed_again(run, thread):
    model, rule = ScriptedModel(), lc.PIIMiddleware("account", detector=r"\b[0-9a-f]{8}\b", strategy="hash")
    agent = create_planner_agent(model, middleware=[rule], checkpointer=InMemorySaver())
    for _ in range(2):
        assert run(agent, {"goal": "12345678"}, thread)["messages"][0].text == "<account_hash:ef797c81>"
    assert "_hash:<" not in seen_by(model)


DIGITS = "QUJD/4111111111111111/" + "QUJD" * 16 + "QQ"  # base64 that happens to hold a card's number


def after_redaction(run, rule, value):
    agent = create_planner_agent(None, [], middleware=[lc.PIIMiddleware(rule, apply_to_tool_results=True)])
    return run(agent, {"plan": Plan.parse("b = a"), "inputs": {"a": value}})["results"]["b"].output


@pytest.mark.parametrize(
    "block",
    [
        {"type": "image", "base64": DIGITS, "mime_type": "image/png"},
        {"type": "image", "data": DIGITS, "mimeType": "image/png"},
        {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{DIGITS}"}},
        {"type": "image_url", "image_url": f"data:image/png;base64,{DIGITS}"},
        {"type": "image", "url": f"data:image/png;base64,{DIGITS}"},
        {"type": "document", "source": {"type": "base64", "media_type": "application/pdf", "data": DIGITS}},
        {"type": "input_audio", "input_audio": {"data": DIGITS, "format": "wav"}},
    ],
)
def test_the_data_of_an_image_or_a_file_is_left_whole(run, block):
    assert after_redaction(run, "credit_card", [block, "4111111111111111"]) == [block, "[REDACTED_CREDIT_CARD]"]


@pytest.mark.parametrize(
    "record",
    [
        {"type": "file", "name": "notes.txt", "source": EMAIL},
        {"type": "video", "data": {"owner": EMAIL}},
        {"type": "file", "url": f"https://example.org/?user={EMAIL}", "size": 5},
        {"type": "document", "source": {"type": "text", "media_type": "text/plain", "data": EMAIL}},
        {"type": "image", "base64": DIGITS, "mime_type": "image/png", "source": EMAIL},
    ],
)
def test_text_is_redacted_also_in_a_record_that_looks_like_a_file(run, record):
    assert after_redaction(run, "email", record) == ast.literal_eval(str(record).replace(EMAIL, "[REDACTED_EMAIL]"))
