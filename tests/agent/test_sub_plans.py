"""A subtask that is planned in its turn. Every model here is scripted."""

import threading
import time
from operator import add
from typing import Annotated

import pytest
from langchain.agents import AgentState
from langchain.agents.middleware import (
    ModelCallLimitMiddleware,
    PIIMiddleware,
    ToolCallLimitMiddleware,
    after_agent,
    before_agent,
    wrap_model_call,
    wrap_tool_call,
)
from langchain.tools import ToolRuntime
from langchain_core.messages import ToolMessage
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.memory import InMemoryStore
from langgraph.types import Command
from pydantic import BaseModel, ValidationError

from planner_agent import (
    Citation,
    Contradiction,
    Limits,
    Memory,
    Plan,
    PlanError,
    Role,
    SetupError,
    Subtask,
    Worker,
    create_planner_agent,
    load_run,
    read_only,
    rerun,
    save_run,
    schedule_node,
    steer,
)
from planner_agent.testing import ScriptedModel

APPROVE = {"decisions": [{"type": "approve"}]}
ONE = 'x = task("Settle the bills").by("planner")\nend'
PAY = 'p = pay(amount=5)\nanswer = f"Done: {p}"'


class Bank:
    def __init__(self):
        self.paid = []

        def pay(amount: int) -> str:
            """Pay a bill."""
            if amount == 13:
                raise Contradiction("That bill is disputed.")
            self.paid.append(amount)
            return f"paid {amount}"

        @read_only
        def bills(branch: str) -> list[dict]:
            """A branch's bills."""
            if branch == "gone":
                raise Contradiction("That branch has closed.")
            return [{"sum": len(branch) * n} for n in (1, 2)]

        self.tools = [pay, bills]

    def agent(self, model, *tools, depth=1, limits=None, **options):
        limits = Limits(max_depth=depth, **{"run_timeout": 60, **(limits or {})})
        return create_planner_agent(model, [*self.tools, *tools], limits=limits, **options)


@pytest.fixture
def bank():
    return Bank()


def prompts_of(model, role):
    return [call.prompt for call in model.calls if call.role == role]


def test_a_fan_out_of_sub_plans_computes_on_named_inputs_and_gives_values(run, bank):
    model = ScriptedModel(
        plan='names = ["oslo", "bergen"]\nrate = len(bills(branch="x")) * 5\n'
        'xs = [task(f"Total {b}", rate, fees.flat).by("planner") for b in names]\n'
        'answer = f"In all {sum(x.total for x in xs)}."',
        sub_plans={"xs": 'out = {"total": sum(r.sum for r in bills(b)) * rate + fees_flat}\nanswer = f"{out}"'},
    )
    result = run(bank.agent(model), {"goal": "Add up the branches", "inputs": {"fees": {"flat": 1}}})

    assert (result["status"], result["answer"]) == ("done", "In all 302.")
    assert result["results"]["xs"].output == [{"total": 121}, {"total": 181}]
    assert [call.role for call in model.calls] == ["planner"] * 3
    assert (result["usage"].calls, result["usage"].by_subtask["xs"].calls) == (3, 2)
    sub_plan = result["results"]["xs"].children[1].sub_plan
    assert (sub_plan.status, sub_plan.results["out"].output) == ("done", {"total": 181})
    assert "out" in [each.id for each in sub_plan.plan.subtasks]
    assert {tuple(e["within"]) for e in result["events"] if "within" in e} == {("xs[0]",), ("xs[1]",)}
    assert "Add up the branches" in model.calls[-1].prompt


@pytest.mark.parametrize(("task", "name"), [("Count <rows>", "rows"), ("Count them", "the_item")])
def test_a_hand_written_plan_passes_its_item_whole_under_a_name_that_no_loop_hides(run, bank, task, name):
    model = ScriptedModel(sub_plans={"n": f'ns = [len(bills(b)) * len({name}) for b in ["a"]]\nanswer = f"{{ns[0]}}"'})
    plan = Plan(subtasks=[Subtask(id="n", task=task, for_each="tables", worker="planner")])
    result = run(bank.agent(model), {"plan": plan, "inputs": {"tables": [list(range(5000)), []]}})

    assert result["results"]["n"].output == [10_000, 0]
    assert max(map(len, prompts_of(model, "planner"))) < 6000


def test_the_worker_is_neither_offered_nor_accepted_past_the_last_depth(run, bank):
    too_deep = 'z = task("Deeper").by("planner")\nend'
    model = ScriptedModel(
        plan=ONE,
        sub_plans={"x": 'y = task("Go on").by("planner")\nanswer = f"{y}"', "y": ScriptedModel(plan=[too_deep, PAY])},
    )
    result = run(bank.agent(model, depth=2), {"goal": "Pay"})

    assert (result["status"], result["results"]["x"].output, bank.paid) == ("done", "Done: paid 5", [5])
    top, middle, bottom, repair = (call for call in model.calls if call.role == "planner")
    assert ['by("planner")' in call.messages[0].text for call in (top, middle, bottom)] == [True, True, False]
    assert "max_depth allows no sub-plan" in repair.messages[-1].text
    assert ("x", "y") in {tuple(event.get("within", ())) for event in result["events"]}


def test_by_default_there_are_no_sub_plans(bank):
    model = ScriptedModel()
    agent = create_planner_agent(model, bank.tools)
    agent.invoke({"goal": "Hello"})
    assert "Workers" not in model.calls[0].prompt
    with pytest.raises(PlanError, match="max_depth"):
        agent.invoke({"plan": Plan(subtasks=[Subtask(id="x", task="Pay", worker="planner")])})


def test_what_cannot_work_is_refused_early(bank):
    model, limits = ScriptedModel(), Limits(max_depth=1)
    with pytest.raises(SetupError, match="Rename your worker"):
        bank.agent(model, workers={"planner": Worker()})
    with pytest.raises(SetupError, match="needs a model"):
        bank.agent(None)
    with pytest.raises(SetupError, match="another process"):
        bank.agent(model, executor=object())
    with pytest.raises(SetupError, match="create_planner_agent"):
        schedule_node(model, limits=limits)
    with pytest.raises(ValidationError, match="max_depth"):
        Limits(max_depth=8)
    with pytest.raises(PlanError, match="only a task in words"):
        bank.agent(model).invoke({"plan": Plan(subtasks=[Subtask(id="x", task="", tool="pay", worker="planner")])})


def test_the_deepest_limit_can_be_reached(bank):
    deeper = {f"x{n}": f'x{n + 1} = task("On").by("planner")\nanswer = f"{{x{n + 1}}}"' for n in range(7)}
    model = ScriptedModel(plan=deeper.pop("x0"), sub_plans={**deeper, "x7": PAY})
    assert bank.agent(model, depth=7).invoke({"goal": "Pay"})["answer"] == "Done: paid 5"


def test_it_has_the_same_prompt_workers_context_and_orders_but_not_the_responders(run, bank):
    @read_only
    def whoami(runtime: ToolRuntime[dict]) -> str:
        """The user."""
        return runtime.context["user"]

    model = ScriptedModel(plan=ONE, sub_plans={"x": 'me = whoami()\nn = task("Shout", me).by("crier")\nreport'})
    agent = bank.agent(
        model,
        whoami,
        workers={"crier": Worker(lambda context: context.inputs["me"].upper(), read_only=True)},
        system_prompt="House rule.",
        responder=Role(instructions="Write a sonnet."),
    )
    messages = [("system", "Standing order."), ("user", "Who am I?")]
    result = run(agent, {"messages": messages}, context={"user": "ann"})

    assert result["results"]["x"].sub_plan.results["n"].output == "ANN"
    assert all("House rule." in call.prompt and "Standing order." in call.prompt for call in model.calls)
    assert ["sonnet" in prompt for prompt in prompts_of(model, "responder")] == [False, True]


def test_only_the_outer_answer_is_streamed(stream, bank):
    model = ScriptedModel(plan=ONE, sub_plans={"x": ScriptedModel(plan="a = pay(amount=1)\nend", answer="Inner.")})
    chunks = stream(bank.agent(model), {"goal": "Pay"}, stream_mode="messages")
    assert "".join(message.text for message, _ in chunks) == "Scripted answer."


def test_a_contradiction_is_mended_inside_if_it_can_be(run, bank):
    inner = ScriptedModel(plan='b = bills(branch="gone")\nend', patches=['b = bills(branch="new")\nanswer = f"{b}"'])
    result = run(bank.agent(ScriptedModel(plan=ONE, sub_plans={"x": inner})), {"goal": "List"})

    assert (result["status"], result["revisions"]) == ("done", [])
    assert result["results"]["x"].output == [{"sum": 3}, {"sum": 6}]
    assert result["results"]["x"].sub_plan.revisions[0].observation == "That branch has closed."


@pytest.mark.parametrize("depth", [1, 2])
def test_an_effect_that_it_has_replaced_is_named_as_the_outer_plans_would_be(run, bank, depth):
    plan, patch = 'p = pay(amount=5)\ncheck(p == "paid 6", "enough")\nend', 'p = pay(amount=6)\nanswer = f"{p}"'
    inner, between = ScriptedModel(plan=plan, patches=[patch]), 'y = task("Pay").by("planner")\nend'
    model = ScriptedModel(plan=ONE, sub_plans={"x": inner if depth == 1 else between, "y": inner})
    agent = bank.agent(model, depth=depth)

    first = run(agent, {"goal": "Pay"})

    for result in (first, rerun(agent, first)):
        assert (result["status"], bank.paid) == ("done", [5, 6])
        assert [effect.superseded for effect in result["effects"]] == [True, False]
        assert "replaced, dropped or not finished: pay(amount=5)." in result["reason"]


@pytest.mark.parametrize(
    ("inner", "kind", "seen"),
    [
        ('b = bills(branch="gone")\np = pay(amount=b[0].sum)\nend', "contradiction", "That branch has closed."),
        ("answer: CONTRADICTION: there are no bills", "contradiction", "there are no bills"),
        ("answer: FAILED: no tool does that", "failure", "no tool does that"),
    ],
)
def test_what_it_cannot_mend_reaches_the_outer_replanner(run, bank, inner, kind, seen):
    plan = 'x = task("Settle").by("planner")\ntip = pay(amount=1).after(x)\nend'
    model = ScriptedModel(plan=plan, sub_plans={"x": inner}, patches=["drop(x)\nother = pay(amount=2)\nend"])
    result = run(bank.agent(model), {"goal": "Pay"})

    (problem,) = result["revisions"][0].problems
    assert (problem.kind, problem.subtask, result["status"], bank.paid) == (kind, "x", "done", [2])
    assert seen in problem.observation


@pytest.mark.parametrize(("verdict", "paid"), [("OK", [1]), (Contradiction("Too dear"), [])])
def test_an_assumption_is_judged_from_all_that_it_found_even_after_a_template(run, bank, verdict, paid):
    plan = 'x = task("Look").by("planner").assumes("All are cheap")\np = pay(amount=1).after(x)\nend'
    inner = 'b = bills(branch="trondheim")\nanswer = f"{len(b)} bills"'
    model = ScriptedModel(plan=plan, sub_plans={"x": inner}, subtasks={"x": verdict})
    run(bank.agent(model), {"goal": "Pay"})

    (judge,) = prompts_of(model, "worker")
    assert bank.paid == paid and "18" in judge
    assert "All are cheap" in prompts_of(model, "planner")[1]


class Total(BaseModel):
    total: int


@pytest.mark.parametrize(
    ("inner", "output"),
    [
        ('t = {"total": len(bills("a"))}\nanswer = f"{t}"', Total(total=2)),
        (ScriptedModel(plan='b = bills("a")\nend', answer='{"total": 3}'), Total(total=3)),
        ('t = {"total": bills("a")}\nanswer = f"{t}"', None),
    ],
)
def test_its_output_is_held_to_the_schema(run, bank, inner, output):
    model = ScriptedModel(sub_plans={"x": inner})
    plan = Plan(subtasks=[Subtask(id="x", task="Count", worker="planner", output_schema=Total)])
    result = run(bank.agent(model), {"plan": plan})["results"]["x"]

    assert (result.status, result.output) == ("done" if output else "failed", output)
    assert '"total"' in prompts_of(model, "planner")[0]


def test_a_value_does_not_hide_a_refusal_or_an_empty_reply(run, bank):
    def charge(amount: int) -> dict:
        """Charge a card."""
        return {"status": "declined"}

    inner = ScriptedModel(plan='c = charge(amount=5)\nn = 2 + len(c)\nanswer = f"{n}"', answer="FAILED: declined")
    result = run(bank.agent(ScriptedModel(plan=ONE, sub_plans={"x": inner}), charge), {"goal": "Pay"})
    assert (result["results"]["x"].status, result["results"]["x"].error) == ("failed", "declined")

    plan = 'x = task("Find").by("planner")\nc = charge(amount=x)\nend'
    model = ScriptedModel(plan=plan, sub_plans={"x": 'b = bills("a")[5:]\nanswer = f"{b}"'})
    assert run(bank.agent(model, charge), {"goal": "Pay"})["effects"] == []


def test_its_effects_wait_for_the_outer_plan_and_are_in_the_outer_ledger(run, bank):
    thrown_away = 'x = task("Settle").by("planner")\na = bills("a")\nb = bills("b")\nc = bills("c")\nd = nonsense(\n'
    model = ScriptedModel(plan=[thrown_away, 'a = bills("a")\nend'], sub_plans={"x": "p = pay(5)\nend"}, latency=0.05)
    assert (run(bank.agent(model), {"goal": "Pay"})["status"], bank.paid) == ("done", [])

    result = run(bank.agent(ScriptedModel(plan=ONE, sub_plans={"x": PAY})), {"goal": "Pay"})
    assert [(each.subtask, each.call.args, each.outcome) for each in result["effects"]] == [("x", {"amount": 5}, "ok")]


def test_approvals_at_two_levels_down_resume_exactly(run, bank, thread):
    model = ScriptedModel(
        plan='xs = [task("Settle", n).by("planner") for n in [1, 2]]\nend',
        sub_plans={"xs": 'y = task("Pay").by("planner")\nend', "y": PAY},
    )
    saver = InMemorySaver()

    def agent():  # built anew, as by another process
        return bank.agent(model, depth=2, interrupt_on={"pay": True}, checkpointer=saver)

    first, second = sorted(run(agent(), {"goal": "Pay"}, thread)["__interrupt__"], key=lambda q: q.value["within"])
    assert (first.value["subtask"], first.value["within"], bank.paid) == ("p", ["xs[0]", "y"], [])
    (left,) = run(agent(), Command(resume={first.id: APPROVE}), thread)["__interrupt__"]
    assert (left.id, bank.paid) == (second.id, [5])
    result = run(agent(), Command(resume=APPROVE), thread)

    assert (result["status"], bank.paid, len(prompts_of(model, "planner"))) == ("done", [5, 5], 5)
    assert result["usage"].calls == len(model.calls)
    assert result["results"]["xs"].children[0].sub_plan.results["y"].sub_plan.results["p"].output == "paid 5"


@pytest.mark.parametrize("guard", [{"interrupt_on": {"pay": True}}, {"review_plan": True}])
def test_a_rejection_inside_is_not_got_round_by_a_fallback(run, bank, thread, guard):
    model = ScriptedModel(plan='x = task("Settle").by("planner").otherwise("fine")\nend', sub_plans={"x": PAY})
    agent = bank.agent(model, checkpointer=InMemorySaver(), **guard)
    result = run(agent, {"goal": "Pay"}, thread)
    if "review_plan" in guard:
        result = run(agent, Command(resume=APPROVE), thread)
    assert result["__interrupt__"][0].value["within"] == ["x"]
    result = run(agent, Command(resume={"decisions": [{"type": "reject"}]}), thread)

    assert (result["status"], result["results"]["x"].fell_back, bank.paid) == ("failed", False, [])
    assert "A person rejected" in result["reason"]


def test_each_sub_plan_is_reviewed(run, bank, thread):
    agent = bank.agent(ScriptedModel(plan=ONE, sub_plans={"x": PAY}), review_plan=True, checkpointer=InMemorySaver())
    run(agent, {"goal": "Pay"}, thread)
    (question,) = run(agent, Command(resume=APPROVE), thread)["__interrupt__"]
    (action,) = question.value["action_requests"]

    assert (action["name"], action["args"]["subtasks"][0]["tool"], bank.paid) == ("plan", "pay", [])
    assert (run(agent, Command(resume=APPROVE), thread)["status"], bank.paid) == ("done", [5])


def test_a_crash_after_an_inner_contradiction_resumes_with_no_repeat(run, bank, thread):
    crashes = [SetupError("crash")]

    @read_only
    def fragile() -> str:
        """Stops the run once."""
        if crashes:
            raise crashes.pop()
        return "fine"

    inner = ScriptedModel(
        plan="a = pay(amount=1)\nb = pay(amount=13).after(a)\nend",
        patches=['f = fragile()\nb = pay(amount=2).after(f)\nanswer = f"{a}, {b}"'],
    )
    model = ScriptedModel(plan=ONE, sub_plans={"x": inner})
    agent = bank.agent(model, fragile, checkpointer=InMemorySaver(), limits={"max_parallel": 1, "run_timeout": 10})
    with pytest.raises(SetupError, match="crash"):
        run(agent, {"goal": "Pay"}, thread)
    result = run(agent, None, thread)

    assert (result["status"], bank.paid) == ("done", [1, 2])
    assert [call.role for call in model.calls if call.role != "responder"] == ["planner", "planner", "replanner"]
    assert result["usage"].calls == len(model.calls)


def test_rerun_keeps_a_finished_sub_plan_and_repeats_no_effect_of_an_unfinished_one(bank, tmp_path):
    errors = ["Error: down"]

    def mail() -> str:
        """Mail the receipt."""
        return errors.pop() if errors else "sent"

    model = ScriptedModel(plan=ONE, sub_plans={"x": "p = pay(amount=5)\nm = mail().after(p)\nend"})
    agent = bank.agent(model, mail)
    first = agent.invoke({"goal": "Pay"})
    assert (first["status"], first["results"]["x"].sub_plan.results["m"].status) == ("partial", "failed")

    second = rerun(agent, first)
    assert (second["status"], bank.paid) == ("done", [5])
    saved = load_run(save_run(second, tmp_path / "run.json"))
    assert saved["results"]["x"].sub_plan.plan["m"].tool == "mail"
    assert (rerun(agent, saved)["results"]["x"].reused, len(prompts_of(model, "planner"))) == (True, 3)
    assert (rerun(agent, second, repeat=["x"])["status"], bank.paid) == ("done", [5, 5])


@pytest.mark.parametrize("slots", [1, 3])
def test_max_parallel_holds_across_levels(run, bank, slots):
    lock, running, most = threading.Lock(), set(), []

    def work(n: int) -> str:
        """Work."""
        with lock:
            running.add(me := object())
            most.append(len(running))
        time.sleep(0.02)
        running.remove(me)
        return "ok"

    wide = "ws = [work(n) for n in [1, 2, 3]]\n"
    model = ScriptedModel(
        plan=f'{wide}xs = [task("Go", n).by("planner") for n in [1, 2]]\nend',
        sub_plans={"xs": f'{wide}ys = [task("Go", n).by("planner") for n in [1, 2]]\nend', "ys": f"{wide}end"},
    )
    result = run(bank.agent(model, work, depth=2, limits={"max_parallel": slots}), {"goal": "Work"})
    assert (result["status"], len(most)) == ("done", 21)
    assert max(most) <= slots


@pytest.mark.parametrize(
    "limits", [{"max_model_calls": 6}, {"max_tokens": 5000}, {"max_cost": 5, "prices": (1e3, 1e3)}]
)
def test_all_levels_draw_on_one_budget(run, bank, limits):
    model = ScriptedModel(
        plan='xs = [task("Go", n).by("planner").otherwise("fine") for n in range(9)]\nend',
        sub_plans={"xs": 'a = task("Think")\nend'},
    )
    result = run(bank.agent(model, limits=limits), {"goal": "Think"})
    usage = result["usage"]

    assert result["status"] != "done" and next(iter(limits)) in result["reason"]
    assert usage.calls <= limits.get("max_model_calls", 99) and usage.tokens <= 5000


def test_a_dropped_sub_plan_stops_and_gives_back_its_slots(bank):
    waiting = threading.Event()

    @read_only
    def poll() -> str:
        """Poll."""
        waiting.set()
        return "not yet"

    def drop(messages):
        assert waiting.wait(30)
        return "drop(x)\ndrop(b)\nps = [pay(n) for n in [1, 2, 3]]\nend"

    model = ScriptedModel(
        plan='b = bills("gone")\nx = task("Wait").by("planner")\nend',
        sub_plans={"x": "".join(f"w{n} = poll().until(False, every=30)\n" for n in range(3)) + "end"},
        patches=[drop],
    )
    result = bank.agent(model, poll, limits={"max_parallel": 2}).invoke({"goal": "Wait"})
    assert (result["status"], result["results"]["x"].status, sorted(bank.paid)) == ("done", "cancelled", [1, 2, 3])


def test_the_runs_time_limit_stops_a_sub_plan(run, bank):
    model = ScriptedModel(plan=ONE, sub_plans={"x": 'b = bills("a").until(False, every=30)\npay(amount=1)\nend'})
    result = run(bank.agent(model, limits={"run_timeout": 1}), {"goal": "Wait"})
    assert (result["status"], bank.paid) == ("failed", []) and "run_timeout=1" in result["reason"]


def test_preferences_reach_it_and_it_writes_none(run, bank):
    memory = Memory(InMemoryStore())
    memory.add("ann", "I like short lists.")
    model = ScriptedModel(
        plan=f'remember("I am vegan")\n{ONE}', sub_plans={"x": f'remember("Settle the bills")\n{PAY}'}
    )
    run(bank.agent(model, memory=memory), {"goal": "I am vegan. Pay."}, context={"user_id": "ann"})

    assert list(memory.list("ann").values()) == ["I like short lists.", "I am vegan."]
    inner = prompts_of(model, "planner")[1]
    assert "I like short lists." in inner and "remember(" not in inner


TWINS = 'xs = [task("Settle", n).by("planner") for n in [1, 2, 3]]\nend'


def test_middleware_covers_its_calls_and_the_turns_hooks_run_once(run, bank):
    seen = []

    @wrap_tool_call
    def tools(request, handler):
        seen.append(request.tool_call["name"])
        return handler(request)

    hooks = [
        before_agent(lambda state, runtime: seen.append("before"), name="first"),
        after_agent(lambda state, runtime: seen.append("after"), name="last"),
        ToolCallLimitMiddleware(tool_name="pay", run_limit=2),
    ]
    model = ScriptedModel(plan=TWINS, sub_plans={"xs": PAY}, subtasks={"p": "FAILED: not allowed"})
    bank.agent(model, middleware=[tools, *hooks]).invoke({"goal": "Pay"})
    assert (seen, bank.paid) == (["before", "pay", "pay", "after"], [5, 5])

    model = ScriptedModel(plan=TWINS, sub_plans={"xs": "b = bills('a')\nend"})
    result = run(bank.agent(model, middleware=[ModelCallLimitMiddleware(run_limit=3)]), {"goal": "Pay"})
    assert len(model.calls) == 3 and result["status"] != "done"


def test_a_tool_that_a_hook_withholds_from_one_planner_is_withheld_from_that_plan_alone(bank):
    @wrap_model_call
    def only_at_the_top(request, handler):
        is_inner = "larger goal" in request.messages[-1].text
        return handler(request.override(tools=[]) if is_inner else request)

    plan = 'x = task("Try").by("planner").otherwise(0)\nq = pay(amount=7).after(x)\nend'
    model = ScriptedModel(plan=plan, sub_plans={"x": PAY}, subtasks={"p": "FAILED: not allowed"})
    bank.agent(model, middleware=[only_at_the_top]).invoke({"goal": "Pay"})
    assert bank.paid == [7]


def test_personal_data_is_redacted_inside_it(run, bank):
    @read_only
    def owner() -> str:
        """The owner's address."""
        return "ann@example.com"

    model = ScriptedModel(plan=ONE, sub_plans={"x": "o = owner()\nend"})
    agent = bank.agent(model, owner, middleware=[PIIMiddleware("email", apply_to_tool_results=True)])
    result = run(agent, {"goal": "Who?"})
    assert "REDACTED" in result["results"]["x"].sub_plan.results["o"].output
    assert "ann@" not in str([result, *(call.prompt for call in model.calls)])


def test_identical_sub_plans_each_update_the_users_state_once(run, bank, thread):

    class Notes(AgentState):
        notes: Annotated[list[str], add]

    def note(runtime: ToolRuntime) -> Command:
        """Take a note."""
        reply = ToolMessage("noted", tool_call_id=runtime.tool_call_id)
        return Command(update={"notes": [runtime.state["notes"][0]], "messages": [reply]})

    model = ScriptedModel(plan=TWINS, sub_plans={"xs": "n = note()\np = pay(amount=1).after(n)\nend"})
    agent = bank.agent(model, note, state_schema=Notes, interrupt_on={"pay": True}, checkpointer=InMemorySaver())
    paused = run(agent, {"goal": "Note", "notes": ["a"]}, thread)
    result = run(agent, Command(resume={each.id: APPROVE for each in paused["__interrupt__"]}), thread)
    assert (result["status"], result["notes"]) == ("done", ["a"] * 4)


class Finding(BaseModel):
    citation: Citation


class Report(BaseModel):
    findings: list[Finding]


@read_only
def search() -> str:
    """Search the files."""
    return "[ice.md] Glaciers move slowly."


def finding(quote):
    return f'{{"citation": {{"source": "ice.md", "quote": "{quote}"}}}}'


@pytest.mark.parametrize("depth", [1, 2, 3])
@pytest.mark.parametrize("found_at", ["top", "bottom"])
@pytest.mark.parametrize(("quote", "holds"), [("Glaciers move slowly", True), ("Glaciers fly", False)])
def test_a_citation_holds_through_any_number_of_levels_and_an_invented_one_fails(bank, depth, found_at, quote, holds):
    find = "hits = search()\ntext = hits.strip()\n"
    passed = ", text" if found_at == "top" else ""

    def level(n):
        return f'x{n} = task("Cite"{passed}).by("planner").returns(Finding)\nanswer = f"{{x{n}}}"'

    bottom = ("" if passed else find) + 'c = task("Cite", text).returns(Finding)\nanswer = f"{c}"'
    model = ScriptedModel(
        plan=(find if passed else "") + level(1),
        sub_plans={f"x{n}": level(n + 1) if n < depth else bottom for n in range(1, depth + 1)},
        subtasks={"c": finding(quote)},
    )
    result = bank.agent(model, search, depth=depth, response_format=Report).invoke({"goal": "Do glaciers move?"})

    assert (result["status"] == "done") == holds
    if holds:
        assert result["structured_response"].findings[0].citation.quote == quote
    else:
        assert "no tool's output contains the quote" in result["reason"]


def test_a_quote_that_a_sub_plans_own_code_invents_fails(bank):
    inner = f'h = search()\nc = {finding("Glaciers fly")}\nanswer = f"{{c}}"'
    plan = Plan(subtasks=[Subtask(id="x", task="Cite", worker="planner", output_schema=Finding)])
    result = bank.agent(ScriptedModel(sub_plans={"x": inner}), search).invoke({"plan": plan})
    assert "no tool's output contains the quote" in result["results"]["x"].error


def test_a_steer_holds_a_sub_plans_effects_and_reaches_its_replacement(run, bank, thread):
    model = ScriptedModel(
        plan=ONE,
        patches=['drop(x)\ny = task("Settle half").by("planner")\nend'],
        sub_plans={"x": PAY, "y": "p = pay(amount=2)\nend"},
    )
    asks = {"pay": {"allowed_decisions": ["approve"], "when": lambda request: request.tool_call["args"]["amount"] > 2}}
    agent = bank.agent(model, interrupt_on=asks, checkpointer=InMemorySaver())
    run(agent, {"goal": "Pay"}, thread)
    steer(agent, thread, "Only half, please")
    result = run(agent, Command(resume=APPROVE), thread)

    assert (result["status"], bank.paid) == ("done", [2])
    assert "Only half, please" in prompts_of(model, "planner")[-1]
