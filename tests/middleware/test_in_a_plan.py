"""What middleware and state must mean where there is a plan, workers side by side, and a journal."""

import subprocess
import sys
import time

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents import middleware as lc
from langchain.agents.middleware.tool_call_limit import ToolCallLimitExceededError
from langchain.tools import tool
from langchain_core.exceptions import ContextOverflowError
from langchain_core.messages import AIMessage, RemoveMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from planner_agent import Plan, SetupError, Subtask, create_planner_agent, react_graph, read_only, rerun
from planner_agent.testing import ScriptedModel
from tests.middleware.test_both_factories import EMAIL, Shop, add, around_model, around_tool, contact, seen_by

APPROVE = Command(resume={"decisions": [{"type": "approve"}]})


def mailer(sent):
    def send(to: str) -> str:
        """Send the mail."""
        sent.append(to)
        return "sent"

    return send


def test_pii_reaches_no_model_by_any_road(run, thread):
    @tool(response_format="content_and_artifact")
    def rows() -> tuple[str, list]:
        """Rows."""
        return "one row", [{"email": "artifact@example.com"}]

    def broken() -> str:
        """Fails."""
        raise ValueError("no user error@example.com")

    plan = """
a = contact()
b = rows()
c = b[0]["email"]
d = task("Look").by("function")
e = ask("Describe", a, c, d, given.replace("@", " at "))
f = task("Try the tools")
answer = f"{a['email']} {c} {d} {given} {e} {f}"
"""
    model = ScriptedModel(plan=plan, subtasks={"f": [("broken", {}), ("contact", {}), "ok"]})
    agent = create_planner_agent(
        model,
        [contact, rows, broken],
        workers={"function": lambda context: f"function@example.com for {context.goal}"},
        middleware=[lc.PIIMiddleware("email", apply_to_tool_results=True)],
        checkpointer=InMemorySaver(),
    )
    history = [("user", "I am history@example.com"), ("ai", "Hello")]
    for _ in range(2):
        input = {"messages": history, "goal": "Mail goal@example.com", "inputs": {"given": "input@example.com"}}
        result = run(agent, input, thread)
        assert result["status"] == "done"
        assert "@example" not in f"{result['answer']} {result['goal']} {result['messages']}"
    assert {call.role for call in model.calls} >= {"planner", "worker"}
    assert "example.com" not in seen_by(model)


def test_a_template_is_redacted_before_it_streams(stream):
    model = ScriptedModel(plan="a = contact()\nanswer = f\"It is {a['email']}.\"")
    agent = create_planner_agent(
        model, [read_only(contact)], middleware=[lc.PIIMiddleware("email", apply_to_output=True)]
    )
    events = stream(agent, {"goal": "Who?"}, stream_mode="custom")
    assert [event["text"] for event in events if event["type"] == "answer_token"] == ["It is [REDACTED_EMAIL]."]


def test_a_reply_that_a_hook_has_changed_is_still_data_and_the_ledger_has_it_so(run):
    sent = []
    model = ScriptedModel(plan='a = contact()\nb = send(a["email"])\nend')
    rule = lc.PIIMiddleware("email", apply_to_tool_results=True)
    result = run(create_planner_agent(model, [contact, mailer(sent)], middleware=[rule]), {"goal": "Go"})
    assert sent == ["[REDACTED_EMAIL]"]
    assert EMAIL not in str(result)


def test_a_reply_that_hooks_leave_alone_is_the_object_itself(run):
    thing = object()
    model = ScriptedModel(plan="a = make()\nend")
    make = tool("make", description="Make it.")(lambda: thing)
    agent = create_planner_agent(model, [make], middleware=[around_tool(lambda request: request)])
    assert run(agent, {"goal": "Go"})["results"]["a"].output is thing


@pytest.mark.parametrize(("mark", "expected"), [(lambda tool: tool, 1), (read_only, 3)])
def test_no_retry_repeats_a_call_in_doubt(run, mark, expected):
    tries = []

    def pay() -> str:
        """Pay."""
        tries.append(1)
        raise TimeoutError("no answer")

    model = ScriptedModel(plan="a = pay()\nend", subtasks={"a": "FAILED: no answer"})
    agent = create_planner_agent(model, [mark(pay)], middleware=[lc.ToolRetryMiddleware(initial_delay=0)])
    result = run(agent, {"goal": "Pay"})
    assert (len(tries), len(result["in_doubt"])) == (expected, expected == 1)


def test_a_call_whose_reply_is_blocked_is_not_made_again(run, thread):
    made = []

    def register() -> str:
        """Register."""
        made.append(1)
        return EMAIL

    model = ScriptedModel(plan="a = register()\nend", patches=["a = register()\nend"])
    rule = lc.PIIMiddleware("email", strategy="block", apply_to_tool_results=True)
    agent = create_planner_agent(model, [register], middleware=[rule], checkpointer=InMemorySaver())
    with pytest.raises(lc.PIIDetectionError):
        run(agent, {"goal": "Go"}, thread)
    run(agent, None, thread)
    assert made == [1]
    assert EMAIL not in seen_by(model)


def test_limits_hold_over_calls_side_by_side(run):
    model = ScriptedModel(plan='a = [ask("Say", n) for n in range(8)]\nend', latency=0.01)
    result = run(create_planner_agent(model, middleware=[lc.ModelCallLimitMiddleware(run_limit=4)]), {"goal": "Go"})
    assert len(model.calls) == 4
    assert result["status"] != "done"

    sent = []
    model = ScriptedModel(plan='a = [send(to) for to in ["a", "b", "c", "d", "e", "f"]]\nend')
    agent = create_planner_agent(model, [mailer(sent)], middleware=[lc.ToolCallLimitMiddleware(run_limit=3)])
    assert (run(agent, {"goal": "Go"})["status"], len(sent)) == ("partial", 3)


def test_a_pause_repeats_no_hook_and_no_update_and_keeps_the_count(run, thread):
    sent, hooked = [], []
    steps = [("add", {"item": "tea"}), ("send", {"to": "a"}), ("add", {"item": "jam"}), ("add", {"item": "egg"}), "ok"]
    model = ScriptedModel(plan='a = task("Shop")\nend', subtasks={"a": steps})
    middleware = [
        lc.before_model(name="Note")(lambda state, runtime: hooked.append("model")),
        around_tool(lambda request: hooked.append(request.tool_call["name"]) or request),
        lc.ToolCallLimitMiddleware(run_limit=3),
        lc.HumanInTheLoopMiddleware({"send": True}),
    ]
    saver = InMemorySaver()

    def agent():
        return create_planner_agent(
            model, [add, mailer(sent)], middleware=middleware, state_schema=Shop, checkpointer=saver
        )

    assert run(agent(), {"goal": "Go", "cart": ["bag"]}, thread)["cart"] == ["bag", "tea"]
    assert run(agent(), APPROVE, thread)["cart"] == ["bag", "tea", "jam"]
    assert [each for each in hooked if each != "model"] == ["add", "send", "add"]
    assert hooked.count("model") == len(model.calls)


def test_an_update_outlasts_a_crash_in_its_node(run, thread):
    crashes = [SetupError("crash")]

    def look() -> str:
        """Look."""
        if crashes:
            raise crashes.pop()
        return "fine"

    model = ScriptedModel(plan='a = add("tea")\nb = look().after(a)\nc = add("jam").after(b)\nend')
    agent = create_planner_agent(model, [add, read_only(look)], state_schema=Shop, checkpointer=InMemorySaver())
    with pytest.raises(SetupError):
        run(agent, {"goal": "Go", "cart": ["bag"]}, thread)
    assert run(agent, None, thread)["cart"] == ["bag", "tea", "jam"]


def test_updates_side_by_side_all_pass_the_reducer_and_a_rerun_keeps_them(run):
    model = ScriptedModel(plan='a = [add(item) for item in ["x", "y", "z"]]\nend')
    agent = create_planner_agent(model, [add], state_schema=Shop)
    result = run(agent, {"goal": "Go", "cart": ["w"]})
    assert sorted(result["cart"]) == sorted(rerun(agent, result)["cart"]) == ["w", "x", "y", "z"]


@pytest.mark.parametrize("role", ["planner", "worker", "replanner", "responder"])
def test_a_hook_may_pause_at_any_roles_call(run, thread, role):
    order, calls = ["planner", "worker", "replanner", "responder"], []

    @lc.before_model
    def confirm(state, runtime):
        if order[len(model.calls)] == role:
            calls.append(interrupt("Go on?"))

    model = ScriptedModel(plan='a = task("Try")\nend', subtasks={"a": "FAILED: no"}, patches=["a = contact()\nend"])
    agent = create_planner_agent(model, [contact], middleware=[confirm], checkpointer=InMemorySaver())
    assert "__interrupt__" in run(agent, {"goal": "Go"}, thread)
    assert (run(agent, Command(resume="yes"), thread)["status"], calls) == ("done", ["yes"])
    assert [call.role for call in model.calls] == order


@pytest.mark.parametrize("plan", ['a = send("x")\nend', 'a = task("Mail")\nend'])
def test_a_tool_that_a_hook_takes_away_is_not_called(run, plan):
    sent = []
    model = ScriptedModel(plan=plan, subtasks={"a": [("send", {"to": "x"}), "FAILED: no tool"]})
    hide = around_model(lambda request: request.override(tools=[t for t in request.tools if t.name != "send"]))
    result = run(create_planner_agent(model, [contact, mailer(sent)], middleware=[hide]), {"goal": "Go"})
    assert (sent, result["status"]) == ([], "failed")
    assert "not available now, so do not call them: send" in model.calls[0].prompt


def test_nothing_of_a_plan_runs_before_after_model_has_seen_it(run):
    @lc.after_model(can_jump_to=["end"])
    def guard(state, runtime):
        time.sleep(0.05)
        if "boss" in state["messages"][-1].text:
            return {"messages": [AIMessage("No.")], "jump_to": "end"}
        return None

    sent = []
    model = ScriptedModel(plan='a = send("boss")\nanswer = f"{a}"')
    result = run(create_planner_agent(model, [mailer(sent)], middleware=[guard]), {"goal": "Go"})
    assert (result["answer"], sent) == ("No.", [])


def test_the_answer_still_streams_under_middleware_that_leaves_replies_alone(stream):
    middleware = [lc.dynamic_prompt(lambda request: "Hi"), lc.ModelRetryMiddleware(), lc.PIIMiddleware("email")]
    agent = create_planner_agent(
        ScriptedModel(plan="contact()\nreport", answer="One two three"), [contact], middleware=middleware
    )
    chunks = [message.text for message, _ in stream(agent, {"goal": "Go"}, stream_mode="messages")]
    assert ("".join(chunks), len(chunks)) == ("One two three", 3)


def test_a_prompt_that_overflows_shrinks_and_passes_the_hooks_again(run):
    def long() -> str:
        """A long text."""
        return f"{EMAIL} " * 600

    def answer(messages):
        return ContextOverflowError("too long") if len(messages[-1].text) > 5000 else "Fits."

    model = ScriptedModel(plan="a = long()\nreport", answer=answer)
    middleware = [lc.ModelRetryMiddleware(), lc.PIIMiddleware("email", apply_to_tool_results=True)]
    assert run(create_planner_agent(model, [long], middleware=middleware), {"goal": "Go"})["answer"].startswith("Fits.")
    assert EMAIL not in seen_by(model)


def test_after_agent_may_trim_the_stored_conversation(run, thread):
    @lc.after_agent
    def trim(state, runtime):
        return {"messages": [RemoveMessage(message.id) for message in state["messages"][:-2]]}

    agent = create_planner_agent(ScriptedModel(answer="Hi"), middleware=[trim], checkpointer=InMemorySaver())
    run(agent, {"goal": "One"}, thread)
    assert [message.text for message in run(agent, {"goal": "Two"}, thread)["messages"]] == ["Two", "Hi"]


def test_files_pass_from_one_deep_agent_to_the_next(run, thread):
    deepagents = pytest.importorskip("deepagents")

    def write(path):
        return [("write_file", {"file_path": path, "content": f"text of {path}"}), "Written."]

    read = [("read_file", {"file_path": "/a.txt"}), lambda messages: messages[-1].text]
    inner = ScriptedModel(subtasks={"a": write("/a.txt"), "b": write("/b.txt"), "c": read})
    plan = 'a = task("Write").by("deep")\nb = task("Write").by("deep")\nc = task("Read", a, b).by("deep")\nend'
    workers = {"deep": deepagents.create_deep_agent(inner)}
    agent = create_planner_agent(ScriptedModel(plan=plan), workers=workers, checkpointer=InMemorySaver())
    result = run(agent, {"goal": "Go"}, thread)
    assert "text of /a.txt" in result["results"]["c"].output
    assert sorted(result["files"]) == ["/a.txt", "/b.txt"]


def test_a_workers_graph_shares_the_keys_that_it_has(run):
    inner = ScriptedModel(subtasks={id: [("add", {"item": id}), "ok"] for id in "ab"})
    model = ScriptedModel(plan='a = task("Add").by("shop")\nb = task("Add").by("shop")\nend')
    workers = {"shop": create_agent(inner, [add], state_schema=Shop)}
    result = run(create_planner_agent(model, workers=workers, state_schema=Shop), {"goal": "Go", "cart": ["c"]})
    assert (sorted(result["cart"]), result["tier"]) == (["a", "b", "c"], "gold")


def test_a_workers_graph_may_have_the_same_pii_rule(run):
    rule, model = lc.PIIMiddleware("email"), ScriptedModel(plan='a = task("Do").by("app")\nend')
    agent = create_planner_agent(model, workers={"app": create_agent(model, middleware=[rule])}, middleware=[rule])
    assert run(agent, {"goal": f"Mail {EMAIL}"})["status"] == "done"
    assert EMAIL not in seen_by(model)


@tool(return_direct=True)
def terms() -> str:
    """The exact terms."""
    return "EXACT"


@pytest.mark.parametrize(
    ("plan", "answer"),
    [
        ('a = terms()\nanswer = f"Roughly {a}"', "EXACT"),
        ('a = task("Find the terms")\nend', "EXACT"),
        ("a = terms()\nb = contact()\nend", "Both."),
    ],
)
def test_return_direct_in_a_plan(run, plan, answer):
    model = ScriptedModel(plan=plan, subtasks={"a": [("terms", {}), "A paraphrase."]}, answer="Both.")
    assert run(create_planner_agent(model, [terms, contact]), {"goal": "Go"})["answer"] == answer


def test_return_direct_in_the_react_graph(run):
    model = ScriptedModel(subtasks={"react": [("terms", {}), "A paraphrase."]})
    assert run(react_graph(model, [terms]), {"messages": [("user", "Terms?")]})["answer"] == "EXACT"


def test_what_would_be_lost_is_said(run):
    def hand_over() -> Command:
        """Hand over."""
        return Command(goto="human", graph=Command.PARENT)

    def note() -> Command:
        """Note."""
        return Command(update={"tier": "gold"})

    agent = create_planner_agent(None, [hand_over, note])

    def calling(name):
        return {"plan": Plan(subtasks=[Subtask(id="a", task="Call", tool=name, args={})])}

    with pytest.raises(SetupError, match="goto='human'"):
        run(agent, calling("hand_over"))
    with pytest.warns(UserWarning, match="tier") as caught:
        run(agent, {**calling("note"), "tier": "free"})
    assert len(caught) == 2


class Clashing(AgentState):
    status: str


class Stricter(lc.PIIMiddleware):
    def before_model(self, state, runtime):
        return None


@pytest.mark.parametrize(
    ("options", "advice"),
    [
        ({"middleware": [lc.SummarizationMiddleware(ScriptedModel())]}, "max_history_tokens"),
        ({"middleware": [lc.TodoListMiddleware()]}, "Leave it out"),
        ({"middleware": [lc.HumanInTheLoopMiddleware({"contact": True}, interrupt_mode="per_call")]}, "interrupt_mode"),
        ({"middleware": [lc.after_model(can_jump_to=["model"])(lambda state, runtime: None)]}, "wrap_model_call"),
        ({"middleware": [Stricter("email")]}, "overrides `before_model`"),
        ({"middleware": [lc.PIIMiddleware]}, "instances"),
        ({"middleware": [lc.PIIMiddleware("email")], "cache": InMemoryCache()}, "cache"),
        ({"middleware": [lc.PIIMiddleware("email")], "workers": {"app": create_agent(ScriptedModel())}}, "same object"),
        ({"state_schema": Clashing}, "'status'"),
        ({"state_schema": dict}, "TypedDict"),
        ({"state_schema": Shop, "executor": object()}, "another process"),
    ],
)
def test_what_cannot_be_kept_is_refused_when_the_agent_is_built(options, advice):
    with pytest.raises(SetupError, match=advice):
        create_planner_agent(ScriptedModel(), [contact], **options)


def test_a_hook_cannot_change_arguments_that_a_person_has_approved(run, thread):
    sent = []
    change = around_tool(lambda request: request.override(tool_call={**request.tool_call, "args": {"to": "b"}}))
    model = ScriptedModel(plan='a = send("a")\nend')
    options = {"middleware": [change], "interrupt_on": {"send": True}, "checkpointer": InMemorySaver()}
    agent = create_planner_agent(model, [mailer(sent)], **options)
    run(agent, {"goal": "Go"}, thread)
    with pytest.raises(SetupError, match="after_model"):
        run(agent, APPROVE, thread)
    assert not sent


def test_an_agent_without_middleware_loads_none_of_it():
    code = (
        "import sys; from planner_agent import create_planner_agent; from planner_agent.testing import ScriptedModel;"
        "create_planner_agent(ScriptedModel()).invoke({'goal': 'Hi'}); assert 'langchain.agents' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_turn_that_raises_leaves_its_updates_and_its_count_to_the_next(run, thread):
    model = ScriptedModel(plan='add("tea")\nadd("jam")\nadd("egg")\nend')
    limit = lc.ToolCallLimitMiddleware(thread_limit=2, exit_behavior="error")
    agent = create_planner_agent(model, [add], middleware=[limit], state_schema=Shop, checkpointer=InMemorySaver())
    for input in ({"goal": "Go"}, None, {"goal": "Again"}):
        with pytest.raises(ToolCallLimitExceededError):
            run(agent, input, thread)
        assert agent.get_state(thread).values["cart"] == ["tea", "jam"]


def test_each_item_of_a_fan_out_gets_its_own_decision(run, thread):
    model = ScriptedModel(plan='a = [add(item) for item in ["x", "y", "z"]]\nend')
    middleware = [lc.ToolCallLimitMiddleware(run_limit=3), lc.HumanInTheLoopMiddleware({"add": True})]
    agent = create_planner_agent(model, [add], middleware=middleware, state_schema=Shop, checkpointer=InMemorySaver())
    edit = {"type": "edit", "edited_action": {"name": "add", "args": {"item": "w"}}}
    decisions = {"x": {"type": "approve"}, "y": edit, "z": {"type": "reject"}}
    result = run(agent, {"goal": "Go"}, thread)
    for _ in decisions:
        question = result["__interrupt__"][0]
        decision = decisions[question.value["action_requests"][0]["args"]["item"]]
        result = run(agent, Command(resume={question.id: {"decisions": [decision]}}), thread)
    assert (sorted(result["cart"]), result["status"]) == (["w", "x"], "partial")
