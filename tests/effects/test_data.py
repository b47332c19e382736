"""An effect gets the data that the plan means it to get."""

import threading

import pytest
from langchain_core.tools import tool
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver

from planner_agent import Ref, Role, Worker, as_tool, create_planner_agent, exclusive, load_run, read_only, save_run
from planner_agent.testing import ScriptedModel
from tests.effects.shop import GOAL, PATIENCE, ROUTES, ledger, scripted
from tests.support.plans import call, plan, statuses, task

FORWARD = "f = find()\nm = mail(text=f)"


def finding(reply, **marks):
    @tool
    def find():
        """Find it."""
        return reply

    find.metadata = {"read_only": True, **marks}
    return find


@pytest.mark.parametrize(
    "reply",
    ["Error: 503", "\nError [404]", {"error": "no"}, {"errors": [{"code": 1}], "data": 1}, '{"error": "no"}', "", None],
    ids=repr,
)
def test_an_error_or_an_empty_reply_does_not_reach_an_effect(run, shop, reply):
    result = run(shop.agent(FORWARD, tools=[finding(reply)]), GOAL)
    assert (shop.mailed, result["effects"]) == ([], [])
    assert result["status"] != "done"


@pytest.mark.parametrize(
    "reply",
    ["No Error here", "Errors fell by half", {"error": None}, {"errors": []}, {"row": {"error": "x"}}, 0, False],
    ids=repr,
)
def test_a_good_reply_that_looks_a_little_like_one_goes_through(run, shop, reply):
    result = run(shop.agent(FORWARD, tools=[finding(reply)]), GOAL)
    assert (result["status"], shop.mailed) == ("done", [reply])


def test_an_empty_reply_does_not_reach_an_effect_inside_a_larger_argument(run, shop):
    result = run(shop.agent('f = find()\nm = mail(text={"to": [f]})', tools=[finding("")]), GOAL)
    assert (statuses(result)["m"], shop.mailed) == ("failed", [])


def test_an_empty_reply_of_one_item_stops_only_that_item(run, shop):
    result = run(shop.agent('f = echo(value=item).each(["a", "", "c"])\nm = mail(text=item).each(f)'), GOAL)
    assert (result["results"]["m"].output, sorted(shop.mailed)) == (["sent", None, "sent"], ["a", "c"])


def test_an_empty_fan_out_is_fine(run, shop):
    result = run(shop.agent("f = find()\nm = mail(text=item).each(f)", tools=[finding([])]), GOAL)
    assert (result["status"], result["results"]["m"].output) == ("done", [])


def test_a_tool_can_opt_out_of_error_replies(run, shop):
    result = run(shop.agent(FORWARD, tools=[finding("Error budget: 3%", error_replies=False)]), GOAL)
    assert (result["status"], shop.mailed) == ("done", ["Error budget: 3%"])


@pytest.mark.parametrize(("error_replies", "mailed"), [(True, []), (False, [{"errors": ["typo"]}])])
def test_a_function_workers_error_reply(run, shop, error_replies, mailed):
    workers = {"lint": Worker(lambda context: {"errors": ["typo"]}, error_replies=error_replies)}
    run(shop.agent('f = task("Lint").by("lint")\nm = mail(text=f)', workers=workers), GOAL)
    assert shop.mailed == mailed


def test_a_replanner_can_accept_a_reply_that_reads_as_an_error(run, shop):
    result = run(shop.agent(FORWARD, "keep(f)", tools=[finding("Error budget: 3%")]), GOAL)
    assert (result["status"], shop.mailed) == ("done", ["Error budget: 3%"])


def test_an_effect_that_replies_with_an_error_is_not_recorded_as_made(run, shop):
    def refund() -> dict:
        return {"error": "card expired"}

    result = run(shop.agent('r = refund()\nm = mail(text="refunded").after(r)', tools=[refund]), GOAL)
    assert (result["status"], ledger(result), shop.mailed) == ("failed", [("refund", "error")], [])


def test_a_failed_item_keeps_its_place_through_two_fan_outs(run, shop):
    subtasks = [
        task("a", tool="echo", args={"value": Ref("item")}, for_each=[1, "Error: unknown", 3]),
        task("b", tool="echo", args={"value": Ref("item")}, for_each="a", allow_partial=True),
        task("m", tool="mail", args={"text": Ref("b")}, allow_partial=True),
    ]
    result = run(create_planner_agent(None, shop.tools), plan(*subtasks))
    assert (result["status"], shop.mailed) == ("partial", [[1, None, 3]])


def test_a_function_worker_sees_the_gap_and_its_cause(run, shop):
    workers = {"sum": lambda context: (context.inputs["a"], list(context.missing))}
    items = task("a", tool="echo", args={"value": Ref("item")}, for_each=["Error: unknown", 2])
    agent = create_planner_agent(None, shop.tools, workers=workers)
    result = run(agent, plan(items, task("s", "a", worker="sum", allow_partial=True)))
    assert result["results"]["s"].output == ([None, 2], ["a"])


async def counting():
    for n in range(3):
        yield n


@pytest.mark.parametrize("make", [lambda: (n for n in range(3)), lambda: map(int, "012"), counting])
@pytest.mark.parametrize("line", ["rows()", 'task("List").by("rows")'], ids=["tool", "function worker"])
def test_every_dependant_reads_the_whole_of_an_iterator(run, shop, make, line):
    async def rows():
        return make()

    async def worker(context):
        return make()

    text = f"r = {line}\na = mail(text=r)\nb = mail(text=r)"
    run(shop.agent(text, tools=[read_only(rows)], workers={"rows": worker}), GOAL)
    assert shop.mailed == [[0, 1, 2]] * 2


def test_a_dependant_gets_the_very_object(run, shop):
    connection = object()
    run(shop.agent(FORWARD, tools=[finding(connection)]), GOAL)
    assert shop.mailed[0] is connection


@pytest.mark.parametrize(
    "fields",
    [
        {"tool": "pop", "args": {"box": {"xs": [1, 2]}}},
        {"tool": "pop", "args": {"box": Ref("item")}, "for_each": [{"xs": [1, 2]}]},
        {"worker": "by args", "tool": "pop", "args": {"box": {"xs": [1, 2]}}},
        {"worker": "by item", "for_each": [{"xs": [1, 2]}]},
    ],
    ids=["args", "item", "worker's args", "worker's item"],
)
def test_a_plan_cannot_be_changed_through_what_it_passes(run, fields):
    popped = []

    def pop(box):
        popped.append(box["xs"].pop())
        return "popped"

    workers = {"by args": lambda c: pop(c.subtask.args["box"]), "by item": lambda c: pop(c.item)}
    agent, given = create_planner_agent(None, [pop], workers=workers), plan(task("a", **fields))
    run(agent, given)
    run(agent, given)
    assert popped == [2, 2]


@pytest.mark.parametrize("way", ROUTES)
def test_the_cache_does_not_serve_a_read_that_an_effect_has_outdated(run, shop, way):
    reads = []

    @read_only
    def spent() -> int:
        reads.append(1)
        return sum(shop.paid)

    line, options = shop.route(way)
    agent = shop.agent(f"p = {line}", cache=InMemoryCache(), **options | {"tools": [spent, *options.get("tools", ())]})

    def read():
        return run(agent, plan(call("s", "spent")))["results"]["s"].output

    assert (read(), read(), len(reads)) == (0, 0, 1)
    run(agent, GOAL)
    assert read() == 5


def test_rerun_with_new_inputs_runs_what_reads_them_and_nothing_else(run, rerun, shop):
    workers = {"double": Worker(lambda context: 2 * context.inputs["n"], read_only=True)}
    subtasks = [
        call("a", "echo", value=Ref("n")),
        call("b", "echo", value=Ref("a")),
        task("c", worker="double"),
        task("d", tool="echo", args={"value": Ref("item")}, for_each="xs"),
        call("p", "pay", amount=Ref("fee")),
    ]
    agent = create_planner_agent(None, shop.tools, workers=workers)
    first = run(agent, plan(*subtasks) | {"inputs": {"n": 1, "xs": [1], "fee": 5}})
    result = rerun(agent, first, inputs={"n": 4, "xs": [2, 3]})
    assert [result["results"][id].output for id in "abcd"] == [4, 4, 8, [2, 3]]
    assert (result["status"], shop.paid) == ("done", [5])


def test_rerun_with_a_new_input_to_an_effect_waits_to_be_told(run, rerun, shop):
    agent = shop.agent("p = pay(amount=fee)")
    first = run(agent, GOAL | {"inputs": {"fee": 5}})
    assert (rerun(agent, first, inputs={"fee": 6})["status"], shop.paid) == ("partial", [5])
    assert (rerun(agent, first, inputs={"fee": 6}, repeat=["p"])["status"], shop.paid) == ("done", [5, 6])


@pytest.mark.parametrize("build", ["agent", "wired_by_hand"])
def test_inputs_last_one_turn(run, shop, thread, build):
    agent = getattr(shop, build)("m = mail(text=note)", checkpointer=InMemorySaver())
    run(agent, {"goal": "First", "inputs": {"note": "private"}}, thread)
    run(agent, {"goal": "Second", "inputs": {"note": "private"}}, thread)
    run(agent, {"goal": "Third"}, thread)
    assert shop.mailed == ["private"] * 2


def test_tools_of_one_name_in_two_workers_stay_apart(run, shop):
    @read_only
    @tool("store")
    def look(key: str) -> str:
        """Look it up."""
        return f"saw {key}"

    @tool("store")
    def put(text: str) -> str:
        """Put it away."""
        return shop.write(text)

    model = scripted('a = store(key="k")\nb = store(text="t").by("writer")')
    agent = create_planner_agent(model, [look], workers={"writer": Worker(tools=[put])})
    result = run(agent, GOAL)
    assert (result["results"]["a"].output, shop.file, ledger(result)) == ("saw k", "t", [("store", "ok")])
    assert as_tool(agent).metadata["read_only"] is False


def test_an_agent_that_only_reads_is_a_read_only_tool(shop):
    assert as_tool(create_planner_agent(ScriptedModel(), [shop.echo])).metadata["read_only"] is True


def test_tools_that_share_a_resource_keep_their_written_order(run, shop):
    done, other_line_ran = [], threading.Event()

    def click(what) -> str:
        done.append(what)
        return "clicked"

    def press(what) -> str:
        done.append(what)
        return "pressed"

    def slow() -> int:
        assert other_line_ran.wait(PATIENCE)
        return 0

    def other() -> str:
        other_line_ran.set()
        return "ran"

    tools = [exclusive(click, resource="page"), exclusive(press, resource="page"), read_only(slow), other]
    text = "s = slow()\na = click(what=s)\nb = press(what=item).each([1, 2, 3])\nc = click(what=4)\no = other()"
    assert (run(shop.agent(text, tools=tools), GOAL)["status"], done) == ("done", [0, 1, 2, 3, 4])


def test_lines_without_an_edge_or_a_shared_resource_run_side_by_side(run, shop):
    both = threading.Barrier(2, timeout=PATIENCE)

    def left() -> int:
        return both.wait()

    def right() -> int:
        return both.wait()

    tools = [exclusive(left, resource="left arm"), exclusive(right, resource="right arm")]
    result = run(shop.agent("a = left()\nb = right()", tools=tools), GOAL)
    assert {each.output for each in result["results"].values()} == {0, 1}


def test_a_reply_that_the_replanner_accepted_is_not_shown_as_a_failure(run, shop):
    responder = Role(ScriptedModel())  # which has not seen the planner's conversation
    result = run(
        shop.agent('l = echo(value="Error: disk full")\nm = mail(text=l)', "keep(l)", responder=responder), GOAL
    )
    assert (result["status"], shop.mailed) == ("done", ["Error: disk full"])
    assert "[failed]" not in responder.model.calls[0].prompt


@pytest.mark.parametrize("value", [b"PNG", [object()]], ids=["bytes", "object"])
def test_a_saved_runs_description_of_a_value_reaches_no_tool(run, rerun, shop, tmp_path, value):
    @read_only
    def find():
        return value

    shop.object_once()
    agent = shop.agent("f = find()\nc = audit()\nm = mail(text=f).after(c)", tools=[find], subtasks={"m": "FAILED"})
    loaded = load_run(save_run(run(agent, GOAL), tmp_path / "run.json"))

    assert "repeat=['f']" in rerun(agent, loaded)["results"]["m"].steps[0].observation
    assert (rerun(agent, loaded, repeat=["f"])["status"], shop.mailed) == ("done", [value])
