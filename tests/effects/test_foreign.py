"""What happens inside a function, a foreign graph or a nested agent is not hidden from the run."""

import asyncio
import socket
from urllib.request import ProxyHandler, build_opener

import httpx
import pytest
import requests
from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware, ToolRetryMiddleware
from langchain_core.tools import tool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Contradiction, Patch, Worker, create_planner_agent, read_only
from planner_agent.runtime.outcomes import leaves_outcome_unknown
from planner_agent.testing import ScriptedModel
from tests.effects.shop import GOAL, REJECT, guarded
from tests.support.plans import APPROVE, call, plan, task

PAY = ("pay", {"amount": 5})
BY_CLERK = 'p = task("Pay").by("clerk")'
THEN_MAIL = f'{BY_CLERK}\nm = mail(text="paid").after(p)'
RETRY = ToolRetryMiddleware(initial_delay=0, jitter=False)


def clerk(tools, *script, middleware=()):
    return {"clerk": create_agent(ScriptedModel(subtasks={"p": list(script)}), tools, middleware=middleware)}


# Rejections.


@pytest.mark.parametrize("only_reads", [False, True])
@pytest.mark.parametrize("mode", ["batched", "per_call"])
def test_a_rejection_in_a_foreign_worker_is_not_done(run, shop, thread, mode, only_reads):
    asking = HumanInTheLoopMiddleware({"pay": True}, interrupt_mode=mode)
    worker = Worker(clerk([shop.pay], PAY, "Paid.", middleware=[asking])["clerk"], read_only=only_reads)
    agent = shop.agent(THEN_MAIL, workers={"clerk": worker}, **guarded())
    run(agent, GOAL, thread)
    result = run(agent, REJECT if mode == "batched" else Command(resume=REJECT.resume["decisions"][0]), thread)
    assert (result["status"], shop.paid, shop.mailed) == ("failed", [], [])
    assert "rejected the call to pay: too dear" in result["reason"]


def test_a_rejection_is_not_forgotten_at_a_later_approval(run, shop, thread):
    asking = HumanInTheLoopMiddleware({"pay": True})
    workers = clerk([shop.pay], PAY, ("pay", {"amount": 1}), "Paid.", middleware=[asking])
    agent = shop.agent(THEN_MAIL, workers=workers, **guarded())
    run(agent, GOAL, thread)
    run(agent, REJECT, thread)
    assert (run(agent, APPROVE, thread)["status"], shop.paid, shop.mailed) == ("partial", [1], [])


def test_a_rejection_in_a_back_off_worker_is_not_done(run, shop, thread):
    agent = shop.paying("back-off", 'p = PAY\nm = mail(text="paid").after(p)', **guarded())
    run(agent, GOAL, thread)
    result = run(agent, REJECT, thread)
    assert (result["status"], shop.mailed) == ("failed", [])
    assert "too dear" in result["reason"]


# A worker that acts and then fails.


@pytest.mark.parametrize("ending", [ValueError("the provider refused"), "FAILED: no receipt"], ids=repr)
def test_a_foreign_worker_that_paid_and_then_failed_has_acted(run, rerun, shop, ending):
    agent = shop.agent(BY_CLERK, workers=clerk([shop.pay], PAY, ending))
    first = run(agent, GOAL)
    assert (first["status"], first["results"]["p"].steps[0].call.name) == ("partial", "pay")
    rerun(agent, first)
    assert shop.paid == [5]
    rerun(agent, first, repeat=["p"])
    assert shop.paid == [5, 5]


def test_a_function_worker_that_used_a_tool_and_then_raised_does_not_use_it_again(run, rerun, shop):
    def pay_and_fail(context):
        tool(shop.pay).invoke({"amount": 5})
        raise ValueError("no receipt")

    agent = shop.agent(BY_CLERK, workers={"clerk": pay_and_fail})
    rerun(agent, run(agent, GOAL))
    assert shop.paid == [5]


def test_a_call_made_before_a_pause_is_known_when_the_worker_raises(run, shop, thread):
    script = PAY, ("audit", {}), ValueError("the provider refused")
    workers = clerk([shop.pay, shop.audit], *script, middleware=[HumanInTheLoopMiddleware({"audit": True})])
    agent = shop.agent(BY_CLERK, workers=workers, checkpointer=InMemorySaver())
    run(agent, GOAL, thread)
    assert (run(agent, APPROVE, thread)["status"], shop.paid) == ("partial", [5])


def test_a_foreign_worker_that_only_read_and_then_raised_runs_again(run, rerun, shop):
    first = run(shop.agent(BY_CLERK, workers=clerk([shop.audit], ("audit", {}), ValueError("no"))), GOAL)
    agent = shop.agent("", workers=clerk([shop.pay], PAY, "Paid."))
    assert (first["status"], rerun(agent, first)["status"], shop.paid) == ("failed", "done", [5])


# Doubts.


@pytest.mark.parametrize("retries", [0, 2])
@pytest.mark.parametrize("script", [["Paid."], [("pay", {"amount": "5"}), "Paid."]], ids=["ends", "asks again"])
def test_a_foreign_worker_neither_repeats_nor_hides_a_call_in_doubt(run, shop, retries, script):
    shop.after_paying = [TimeoutError()]
    retry = ToolRetryMiddleware(max_retries=retries, initial_delay=0, jitter=False)
    result = run(shop.agent(THEN_MAIL, workers=clerk([shop.pay], PAY, *script, middleware=[retry])), GOAL)
    assert (shop.paid, shop.mailed, len(result["in_doubt"])) == ([5], [], 1)
    assert "pay(amount=5)" in result["results"]["p"].error


def test_a_back_off_worker_does_not_hide_a_doubt(run, shop):
    shop.after_paying = [TimeoutError()]
    result = run(shop.paying("back-off", 'p = PAY\nm = mail(text="paid").after(p)'), GOAL)
    assert (shop.paid, shop.mailed, len(result["in_doubt"])) == ([5], [], 1)


def test_a_tool_does_not_retry_another_that_is_in_doubt(run, shop):
    def transfer() -> str:
        return tool(shop.pay).with_retry(wait_exponential_jitter=False).invoke({"amount": 5})

    shop.after_paying = [TimeoutError()]
    result = run(shop.agent("t = transfer()", tools=[transfer], subtasks={"t": "FAILED: timed out"}), GOAL)
    assert (shop.paid, len(result["in_doubt"])) == ([5], 1)


def test_a_middleware_may_retry_a_read_and_a_call_that_never_connected(run, shop):
    shop.objections, shop.before_paying = [TimeoutError()], [ConnectionRefusedError()]
    workers = clerk([shop.pay, shop.audit], ("audit", {}), PAY, "Paid.", middleware=[RETRY])
    assert (run(shop.agent(BY_CLERK, workers=workers), GOAL)["status"], shop.paid) == ("done", [5])


def test_settling_a_workers_doubt_does_not_undo_its_other_calls(run, rerun, settle, shop, thread):
    shop.before_paying = [None, TimeoutError()]
    script = ("pay", {"amount": 1}), PAY
    agent = shop.agent(BY_CLERK, workers=clerk([shop.pay], *script, "Paid."), checkpointer=InMemorySaver())
    first = run(agent, GOAL, thread)
    settle(agent, thread, first["in_doubt"][0], made=False)
    rerun(agent, first, config=thread)
    assert shop.paid == [1]


def test_a_timeout_after_a_refused_connection_is_in_doubt(run, shop):
    def transfer() -> str:
        try:
            raise ConnectionRefusedError("the first server is down")
        except ConnectionRefusedError:
            return shop.pay(5)

    shop.after_paying = [TimeoutError()]
    result = run(shop.agent("t = transfer()", tools=[transfer], subtasks={"t": [("transfer", {}), "Done."]}), GOAL)
    assert (shop.paid, len(result["in_doubt"])) == ([5], 1)


def by_requests(url):
    with requests.Session() as session:
        session.trust_env = False
        session.post(url, timeout=0.1)


async def by_async_httpx(url):
    async with httpx.AsyncClient(timeout=0.1, trust_env=False, verify=False) as client:
        await client.post(url)


CLIENTS = {
    "httpx": lambda url: httpx.post(url, timeout=0.1, trust_env=False, verify=False),
    "async httpx": lambda url: asyncio.run(by_async_httpx(url)),
    "requests": by_requests,
    "urllib": lambda url: build_opener(ProxyHandler({})).open(url, b"", timeout=0.1),
}


@pytest.mark.parametrize("client", CLIENTS)
@pytest.mark.parametrize("tries", ["down", "down down", "silent", "down silent", "silent down"])
def test_a_real_clients_error_is_in_doubt_if_any_try_connected(client, tries):
    def post(url, *others):
        try:
            CLIENTS[client](url)
        except Exception:
            if not others:
                raise
            post(*others)

    with socket.socket() as down, socket.create_server(("127.0.0.1", 0)) as silent:
        down.bind(("127.0.0.1", 0))
        ports = {"down": down.getsockname()[1], "silent": silent.getsockname()[1]}
        with pytest.raises((OSError, httpx.TransportError)) as raised:
            post(*(f"http://127.0.0.1:{ports[each]}" for each in tries.split()))
    assert leaves_outcome_unknown(raised.value) == ("silent" in tries)


def chained(error, **links):
    for name, other in links.items():
        setattr(error, f"__{name}__", other)
    return error


@pytest.mark.parametrize(
    ("error", "is_unknown"),
    [
        (chained(ConnectionError("no server"), context=ConnectionRefusedError()), False),
        (chained(httpx.ConnectTimeout(""), cause=TimeoutError()), False),
        (chained(RuntimeError(), context=TimeoutError()), True),
        (ExceptionGroup("", [ConnectionRefusedError(), TimeoutError()]), True),
        (chained(httpx.ConnectError(""), cause=ExceptionGroup("", [ConnectionRefusedError(), TimeoutError()])), False),
    ],
    ids=repr,
)
def test_an_error_is_judged_with_those_that_it_wraps(error, is_unknown):
    assert leaves_outcome_unknown(error) == is_unknown


# Nested agents.


@pytest.mark.parametrize("way", ["as_tool", "nested", "back-off"])
def test_a_call_held_inside_an_agent_holds_its_subtask(run, rerun, shop, way):
    agent = shop.paying(way, 'w = write(text="bad")\np = PAY.after(w)')
    first = run(agent, GOAL)
    again = shop.paying(way, "")
    result = rerun(again, first, Patch(add=[call("w", "write", text="good")]))
    assert (result["status"], result["results"]["p"].status, shop.paid) == ("partial", "skipped", [5])
    assert "redo(p)" in result["reason"]


@pytest.mark.parametrize(("repeat", "paid", "reused"), [([], [5], True), (["p"], [5, 5], False)])
def test_a_call_reused_inside_as_tool_is_marked(run, rerun, shop, repeat, paid, reused):
    agent = shop.paying("as_tool", "q = echo(value=1)\np = PAY.after(q)")
    result = rerun(agent, run(agent, GOAL), Patch(add=[call("q", "echo", value=2)]), repeat=repeat)
    assert (shop.paid, result["results"]["p"].reused) == (paid, reused)


def test_a_doubt_inside_as_tool_shows_in_its_step(run, shop):
    shop.after_paying = [TimeoutError()]
    result = run(shop.paying("as_tool"), GOAL)
    assert (result["results"]["p"].steps[0].outcome, len(result["in_doubt"])) == ("in_doubt", 1)


# Premises.


def test_a_premise_on_a_function_workers_own_effect_goes_back(run, shop):
    workers = {"clerk": lambda context: shop.pay(5)}
    run(shop.agent(f'{BY_CLERK}.assumes("it is owed")', workers=workers, subtasks={"p": Contradiction("no")}), GOAL)
    assert shop.paid == []
    assert "the worker 'clerk', which has effects" in shop.prompts("planner")[-1]


def test_with_no_model_a_function_worker_judges_its_own_premise(run, shop):
    agent = create_planner_agent(None, workers={"clerk": lambda context: shop.pay(5)})
    assert run(agent, plan(task("p", worker="clerk", assumes="it is owed")))["status"] == "done"


# Replies.


@pytest.mark.parametrize(
    ("texts", "is_mailed"),
    [(["Error: 503"], False), (['{"error": "503"}'], False), ([""], False), (["Log:", "Error: 503"], True)],
)
def test_content_blocks_are_read_as_their_text(run, shop, texts, is_mailed):
    @read_only
    def find() -> list:
        return [{"type": "text", "text": text} for text in texts]

    run(shop.agent("f = find()\nm = mail(text=f)", tools=[find]), GOAL)
    assert bool(shop.mailed) == is_mailed


@pytest.mark.parametrize(
    ("text", "mailed"),
    [
        ('f = task("Find").by("find")\nm = mail(text=f)', []),
        ('f = task("Find").by("find").each(["", "a"])\nm = mail(text=item).each(f)', ["a"]),
        ('f = task("Find").by("find")\nm = mail(text="done").after(f)', ["done"]),
    ],
)
def test_a_function_workers_empty_reply_is_no_argument_of_an_effect(run, shop, text, mailed):
    run(shop.agent(text, workers={"find": Worker(lambda context: context.item, read_only=True)}), GOAL)
    assert shop.mailed == mailed
