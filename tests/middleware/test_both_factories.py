"""Small `create_agent` apps, each run under both factories, with the same assertions.

One scripted model serves both: `create_agent` gets its `calls` one by one, and the planner gets its `plan`.
"""

import operator
from dataclasses import dataclass
from typing import Annotated, NotRequired

import pytest
from langchain.agents import AgentState, create_agent
from langchain.agents import middleware as lc
from langchain.agents.middleware.model_call_limit import ModelCallLimitExceededError
from langchain.agents.middleware.types import PrivateStateAttr
from langchain.tools import ToolRuntime, tool
from langchain_core.messages import AIMessage, SystemMessage, ToolMessage
from langgraph.channels import UntrackedValue
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, interrupt

from planner_agent import create_planner_agent
from planner_agent.testing import ScriptedModel

EMAIL = "ann@example.com"


@pytest.fixture(params=[create_agent, create_planner_agent])
def create(request):
    return request.param


def script(*calls, answer="Done.", kind=ScriptedModel):
    """A model that makes these calls in order, and answers."""
    lines = [f"{name}({', '.join(f'{key}={value!r}' for key, value in args.items())})" for name, args in calls]
    plan = "\n".join([*lines, "end"]) if calls else None
    return kind(plan=plan, subtasks={"react": [*calls, answer]}, answer=answer)


def ask(text="Go", **keys):
    return {"messages": [{"role": "user", "content": text}], **keys}


def said(result):
    return result["messages"][-1].text


def seen_by(model):
    return "\n".join(call.prompt for call in model.calls)


@pytest.fixture
def sent():
    return []


@pytest.fixture
def send(sent):
    def send(to: str) -> str:
        """Send the mail."""
        sent.append(to)
        return "sent"

    return send


def contact() -> dict:
    """The customer."""
    return {"email": EMAIL}


def around_tool(change):
    """`change` takes the request, and gives another or a reply."""

    class AroundTool(lc.AgentMiddleware):
        def wrap_tool_call(self, request, handler):
            changed = change(request)
            return changed if isinstance(changed, ToolMessage) else handler(changed)

        async def awrap_tool_call(self, request, handler):
            changed = change(request)
            return changed if isinstance(changed, ToolMessage) else await handler(changed)

    return AroundTool()


def around_model(change):
    class AroundModel(lc.AgentMiddleware):
        def wrap_model_call(self, request, handler):
            return handler(change(request))

        async def awrap_model_call(self, request, handler):
            return await handler(change(request))

    return AroundModel()


def test_pii_in_the_input(create, run):
    model = script(("contact", {}))
    result = run(create(model, [contact], middleware=[lc.PIIMiddleware("email")]), ask("I am bob@example.com"))
    assert "bob@" not in seen_by(model)
    assert EMAIL in seen_by(model)  # the rule leaves tool results alone
    assert result["messages"][0].text == "I am [REDACTED_EMAIL]"


def test_pii_in_tool_results(create, run):
    model = script(("contact", {}))
    rule = lc.PIIMiddleware("email", apply_to_input=False, apply_to_tool_results=True)
    run(create(model, [contact], middleware=[rule]), ask("I am bob@example.com"))
    assert EMAIL not in seen_by(model)
    assert "[REDACTED_EMAIL]" in model.calls[-1].prompt
    assert "bob@example.com" in model.calls[-1].prompt


def test_pii_in_the_answer(create, stream, send, sent):
    model = script(("send", {"to": EMAIL}), answer=f"I wrote to {EMAIL} today.")
    agent = create(model, [send], middleware=[lc.PIIMiddleware("email", apply_to_output=True)])
    streamed = "".join(message.text for message, _ in stream(agent, ask(), stream_mode="messages"))
    assert "I wrote to [REDACTED_EMAIL] today." in streamed
    assert EMAIL not in streamed
    assert sent == [EMAIL]


def test_pii_that_blocks(create, run):
    model = script()
    with pytest.raises(lc.PIIDetectionError):
        run(create(model, middleware=[lc.PIIMiddleware("email", strategy="block")]), ask(EMAIL))
    assert not model.calls


def test_model_fallback(create, run, send, sent):
    down = ConnectionError("down")
    first = ScriptedModel(plan=down, subtasks={"react": down}, answer=down)
    agent = create(first, [send], middleware=[lc.ModelFallbackMiddleware(script(("send", {"to": "a"})))])
    assert (said(run(agent, ask())), sent, len(first.calls)) == ("Done.", ["a"], 2)


@pytest.mark.parametrize(("failures", "answer"), [(2, "Done."), (3, "Model call failed after 3 attempts")])
def test_model_retry(create, run, failures, answer):
    errors = [KeyError("flaky")] * failures
    model = script(answer=lambda messages: errors.pop() if errors else "Done.")
    retry = lc.ModelRetryMiddleware(retry_on=(KeyError,), initial_delay=0)
    assert said(run(create(model, middleware=[retry]), ask())).startswith(answer)
    assert len(model.calls) == 3


def test_tool_retry(create, run):
    tries = []

    def flaky() -> str:
        """Fails twice."""
        tries.append(1)
        if len(tries) < 3:
            raise ValueError("not yet")
        return "third time"

    model = script(("flaky", {}))
    run(create(model, [flaky], middleware=[lc.ToolRetryMiddleware(initial_delay=0)]), ask())
    assert len(tries) == 3
    assert "third time" in seen_by(model)
    assert "not yet" not in seen_by(model)


def test_tool_errors_in_the_apps_own_words(create, run):
    def broken() -> str:
        """Fails."""
        raise ValueError("password 123")

    model = script(("broken", {}))
    run(create(model, [broken], middleware=[lc.ToolErrorMiddleware(lambda error, request: "Try later")]), ask())
    assert "Try later" in seen_by(model)
    assert "password" not in seen_by(model)


def test_a_limit_on_model_calls(create, run, send, sent):
    model = script(("send", {"to": "a"}))
    result = run(create(model, [send], middleware=[lc.ModelCallLimitMiddleware(run_limit=1)]), ask())
    assert (said(result), sent, len(model.calls)) == ("Model call limits exceeded: run limit (1/1)", ["a"], 1)


def test_a_limit_on_a_threads_model_calls(create, run, thread):
    limit = lc.ModelCallLimitMiddleware(thread_limit=2, run_limit=1, exit_behavior="error")
    agent = create(script(), middleware=[limit], checkpointer=InMemorySaver())
    assert [said(run(agent, ask(), thread)) for _ in range(2)] == ["Done.", "Done."]
    with pytest.raises(ModelCallLimitExceededError):
        run(agent, ask(), thread)


@pytest.mark.parametrize("then", ["continue", "end"])
def test_a_limit_on_tool_calls(create, run, send, sent, then):
    model = script(*(("send", {"to": to}) for to in "abc"))
    limit = lc.ToolCallLimitMiddleware(tool_name="send", run_limit=2, exit_behavior=then)
    result = run(create(model, [send], middleware=[limit]), ask())
    assert sent == ["a", "b"]
    assert said(result).startswith("Done." if then == "continue" else "'send' tool call limit reached")


def test_a_dynamic_prompt(create, run, send, sent):
    @dataclass
    class Context:
        name: str

    @lc.dynamic_prompt
    def greet(request):
        return f"{request.system_prompt.upper()} Speak to {request.runtime.context.name}."

    model = script(("send", {"to": "a"}))
    agent = create(model, [send], system_prompt="Be brief.", middleware=[greet], context_schema=Context)
    run(agent, ask(), context=Context("Ann"))
    assert all(call.messages[0].text.endswith("BE BRIEF. Speak to Ann.") for call in model.calls)
    assert "Be brief." not in seen_by(model)
    assert sent == ["a"]


@pytest.mark.parametrize(
    ("decision", "expected"),
    [
        ({"type": "approve"}, ["a"]),
        ({"type": "edit", "edited_action": {"name": "send", "args": {"to": "b"}}}, ["b"]),
        ({"type": "reject"}, []),
    ],
)
def test_a_human_in_the_loop(create, run, thread, send, sent, decision, expected):
    asking = lc.HumanInTheLoopMiddleware({"send": True}, description_prefix="May I?")
    agent = create(script(("send", {"to": "a"})), [send], middleware=[asking], checkpointer=InMemorySaver())
    (question,) = run(agent, ask(), thread)["__interrupt__"]
    (action,) = question.value["action_requests"]
    assert action == {"name": "send", "args": {"to": "a"}, "description": "May I?\n\nTool: send\nArgs: {'to': 'a'}"}
    assert not sent
    run(agent, Command(resume={"decisions": [decision]}), thread)
    assert sent == expected


def test_prompt_caching(create, run, send, monkeypatch):
    caching = pytest.importorskip("langchain_anthropic.middleware.prompt_caching")
    monkeypatch.setattr(caching, "ChatAnthropic", ScriptedModel)
    model = script(("send", {"to": "a"}))
    run(create(model, [send], system_prompt="Rules.", middleware=[caching.AnthropicPromptCachingMiddleware()]), ask())
    marked = {"type": "text", "text": "Rules.", "cache_control": {"type": "ephemeral", "ttl": "5m"}}
    assert [call.messages[0].content[-1] for call in model.calls] == [marked, marked]


def test_a_hook_that_chooses_the_model_and_its_settings(create, run):
    settings = []

    class Noting(ScriptedModel):
        def _generate(self, messages, *args, **kwargs):
            settings.append(kwargs.get("temperature"))
            return super()._generate(messages)

        async def _agenerate(self, messages, *args, **kwargs):
            return self._generate(messages, **kwargs)

    other = script(answer="From the other.", kind=Noting)
    choose = around_model(lambda request: request.override(model=other, model_settings={"temperature": 0.1}))
    assert (said(run(create(script(), middleware=[choose]), ask())), settings) == ("From the other.", [0.1])


def test_a_guard_before_the_agent(create, run):
    @lc.before_agent(can_jump_to=["end"])
    def guard(state, runtime):
        if "hack" in state["messages"][-1].text:
            return {"messages": [AIMessage("No.")], "jump_to": "end"}
        return None

    model = script()
    agent = create(model, middleware=[guard])
    assert [message.text for message in run(agent, ask("hack it"))["messages"]] == ["hack it", "No."]
    assert not model.calls
    assert said(run(agent, ask())) == "Done."


def test_a_guard_before_the_model(create, run):
    @lc.before_model(can_jump_to=["end"])
    def guard(state, runtime):
        if EMAIL in state["messages"][-1].text:
            return {"messages": [AIMessage("That is private.")], "jump_to": "end"}
        return None

    model = script(("contact", {}))
    assert said(run(create(model, [contact], middleware=[guard]), ask())) == "That is private."
    assert len(model.calls) == 1


def test_a_guard_on_the_calls_that_a_model_asks_for(create, run, send, sent):
    @lc.after_model
    def guard(state, runtime):
        calls = [call for call in state["messages"][-1].tool_calls if call["args"]["to"] == "boss"]
        return {"messages": [ToolMessage("Not allowed", tool_call_id=call["id"], status="error") for call in calls]}

    model = script(("send", {"to": "a"}), ("send", {"to": "boss"}))
    run(create(model, [send], middleware=[guard]), ask())
    assert sent == ["a"]
    assert "Not allowed" in seen_by(model)


@pytest.mark.parametrize("hook", [lc.after_model, lc.after_agent])
def test_a_hook_that_edits_the_answer_in_place(create, run, hook):
    @hook
    def soften(state, runtime):
        last = state["messages"][-1]
        last.content = last.content.replace("Damn", "Oh")

    model = script(("contact", {}), answer="Damn, done.")
    assert said(run(create(model, [contact], middleware=[soften]), ask())) == "Oh, done."


@pytest.mark.parametrize("hook", [lc.before_agent, lc.before_model, lc.after_model, lc.after_agent])
def test_a_hook_that_asks_a_person(create, run, thread, hook):
    answers = []

    @hook
    def confirm(state, runtime):
        answers.append(interrupt("Go on?"))

    agent = create(script(), middleware=[confirm], checkpointer=InMemorySaver())
    assert run(agent, ask(), thread)["__interrupt__"][0].value == "Go on?"
    result = run(agent, Command(resume="yes"), thread)
    assert ([message.text for message in result["messages"]], answers) == (["Go", "Done."], ["yes"])


def test_a_hook_that_changes_or_answers_a_tool_call(create, run, send, sent):
    def change(request):
        call = request.tool_call
        if call["args"]["to"] == "known":
            return ToolMessage("from the hook", tool_call_id=call["id"])
        return request.override(tool_call={**call, "args": {"to": call["args"]["to"].upper()}})

    model = script(("send", {"to": "a"}), ("send", {"to": "known"}))
    run(create(model, [send], middleware=[around_tool(change)]), ask())
    assert sent == ["A"]
    assert "from the hook" in seen_by(model)


def test_a_middleware_with_its_own_state_and_tool(create, run):
    class Counted(AgentState):
        asked: NotRequired[int]

    class Counting(lc.AgentMiddleware):
        state_schema, tools = Counted, (tool(contact),)

        def before_model(self, state, runtime):
            return {"asked": state.get("asked", 0) + 1}

    model = script(("contact", {}))
    assert run(create(model, middleware=[Counting()]), ask(asked=10))["asked"] == 12
    assert EMAIL in seen_by(model)


def test_private_state_passes_between_hooks_and_stays_out_of_the_result(create, run):
    class Private(AgentState):
        began: NotRequired[Annotated[str, UntrackedValue, PrivateStateAttr]]

    class Timing(lc.AgentMiddleware):
        state_schema = Private

        def before_agent(self, state, runtime):
            return {"began": "noon"}

        def after_agent(self, state, runtime):
            return {"messages": [AIMessage(f"Since {state['began']}.")]}

    result = run(create(script(("contact", {})), [contact], middleware=[Timing()]), ask())
    assert (said(result), "began" in result) == ("Since noon.", False)


def test_the_order_of_hooks(create, run):
    order = []

    def noting(name):
        hooks = ("before_agent", "before_model", "after_model", "after_agent")
        methods = {hook: lambda self, state, runtime, hook=hook: order.append(f"{name}.{hook}") for hook in hooks}
        return type(name, (lc.AgentMiddleware,), methods)()

    run(create(script(), system_prompt=SystemMessage("Hi"), middleware=[noting("a"), noting("b")]), ask())
    assert " ".join(order) == (
        "a.before_agent b.before_agent a.before_model b.before_model "
        "b.after_model a.after_model b.after_agent a.after_agent"
    )


class Shop(AgentState):
    tier: NotRequired[str]
    cart: Annotated[list[str], operator.add]


def add(item: str, runtime: ToolRuntime) -> Command:
    """Put an item in the cart."""
    reply = ToolMessage(f"added to {runtime.state['cart']}", tool_call_id=runtime.tool_call_id)
    return Command(update={"cart": [item], "tier": "gold", "messages": [reply]})


def test_state_goes_in_is_updated_by_tools_and_comes_out(create, run, thread):
    model = script(("add", {"item": "tea"}), ("add", {"item": "jam"}))
    agent = create(model, [add], state_schema=Shop, checkpointer=InMemorySaver())
    result = run(agent, ask(cart=["bag"], tier="free"), thread)
    assert (result["cart"], result["tier"]) == (["bag", "tea", "jam"], "gold")
    assert "added to ['bag', 'tea']" in seen_by(model)
    assert run(agent, ask(cart=["egg"]), thread)["cart"][:4] == ["bag", "tea", "jam", "egg"]


@pytest.mark.parametrize(("keys", "expected"), [({"tier": "gold"}, "tier gold"), ({}, "tier None")])
def test_injected_state(create, run, keys, expected):
    def tier(tier: Annotated[str | None, InjectedState("tier")] = None) -> str:
        """The user's tier."""
        return f"tier {tier}"

    model = script(("tier", {}))
    run(create(model, [tier], state_schema=Shop), ask(**keys))
    assert expected in seen_by(model)


def test_return_direct(create, run):
    @tool(return_direct=True)
    def terms() -> str:
        """The exact terms."""
        return "EXACT TERMS"

    model = script(("contact", {}), ("terms", {}), answer="A paraphrase.")
    assert said(run(create(model, [contact, terms]), ask())) == "EXACT TERMS"
    assert "EXACT TERMS" not in seen_by(model)
