"""Whatever a model writes, through the real client and a scripted server."""

import threading

import pytest

from planner_agent import Limits, Plan, Subtask, create_planner_agent, read_only
from planner_agent.plan.writing import write
from tests.support.loopback import Loopback, Say

GOAL = {"goal": "Find it"}
LOOK = 'a = task("Look")\nend'
CLIENTS = {
    "chat": {},
    "chat stream": {"streaming": True},
    "responses": {"use_responses_api": True},
    "responses stream": {"use_responses_api": True, "streaming": True},
}
each_client = pytest.mark.parametrize("client", CLIENTS.values(), ids=CLIENTS)


class Desk:
    """Two tools that note their calls, and a way to run an agent with them."""

    def __init__(self, run):
        self._run, self.searched, self.sent, self.searching = run, [], [], threading.Event()

        @read_only
        def search(query: str = "everything", limit: int = 1) -> str:
            """Search."""
            self.searched.append(query)
            self.searching.set()
            return "none found" if query == "unicorn" else f"about {query}"

        def send(text: str = "") -> str:
            """Send a message."""
            self.sent.append(text)
            return "sent"

        self.tools = [search, send]

    def __call__(self, planner=LOOK, client=None, options=None, input=GOAL, **scripts):
        with Loopback(planner, **scripts) as self.server:
            agent = create_planner_agent(self.server.model(**client or {}), self.tools, **options or {})
            return self._run(agent, input)


@pytest.fixture
def desk(run):
    return Desk(run)


@pytest.mark.parametrize(
    "plan",
    [
        'Here you are:\n```python\na = search("x")\n```',
        '<think>\nb = send("no")\nend\n</think>\na = search("x")\nend',
        'Or b?\nb = send("no")\n</think>\na = search("x")\nend',
    ],
)
def test_a_wrapped_plan_needs_no_repair(desk, plan):
    result = desk(plan)

    assert (result["status"], desk.searched, desk.sent) == ("done", ["x"], [])
    assert len(desk.server.asked("planner")) == 1


@pytest.mark.parametrize("reply", ["{}", "I would look it up.", ""])
def test_what_is_no_plan_is_sent_back_twice_and_then_the_goal_is_one_task(desk, reply):
    result = desk(reply)

    asked = desk.server.asked("planner")
    assert (result["status"], result["answer"], len(asked)) == ("done", "Done.", 3)
    assert "no line of the form" in asked[1].last
    assert "No valid plan was made, so the goal ran as one task" in result["reason"]


@pytest.mark.parametrize("api", ["chat", "responses"])
@pytest.mark.parametrize(
    "half",
    [
        Say('a = send("half")\nb = search("x")\n', finish="length"),
        Say('```\na = send("half")\n```', finish="length"),
        Say('a = send("half")\nb = search("x")\n'),
        Say('a = send("half")\nb = search("x")\n', then="close"),
    ],
    ids=["length", "length after a fence", "stop", "closed"],
)
def test_half_a_plan_is_never_taken_as_whole(desk, half, api):
    result = desk([half, 'a = send("whole")\nend'], CLIENTS[api])

    assert (result["status"], desk.sent) == ("done", ["whole"])


def test_only_closed_lines_start_before_a_stream_breaks(desk):
    seen = []
    start = 't1 = search("one")\nt12 = search("twelve")\nt3 = search(t1'
    cut = Say([start, lambda: seen.append(desk.searching.wait(30))], then="drop")

    result = desk([cut, f"{start}2)\nend"])

    assert seen == [True]
    assert sorted(desk.searched) == ["about twelve", "one", "twelve"]
    assert result["status"] == "done"


@pytest.mark.parametrize(
    ("plan", "named"),
    [
        ('a = task("Look", b)', "unknown subtask 'b'"),
        ("a = search(b)", "unknown subtask or input 'b'"),
        ("a = search(b)\nb = search(a)", "cycle: a -> b -> a"),
        ("a = search(a)", "'a' depends on itself"),
        ('a = serch(query="x")', "unknown tool 'serch'. Did you mean 'search'?"),
        ('a = task("Look").by("poet")', "unknown worker 'poet'"),
    ],
)
def test_a_faulty_graph_is_named_and_repaired(desk, plan, named):
    result = desk([f"{plan}\nend", 'a = send("right")\nend'])

    assert named in desk.server.asked("planner")[1].last
    assert (result["status"], desk.sent) == ("done", ["right"])


def test_forward_references_and_integer_ids_work(desk):
    result = desk('1 = search(f"{2}!").after(3)\n2 = search("x")\n3 = task("Look", 2)\nend')

    assert result["results"]["1"].output == "about about x!"
    assert len(desk.server.asked("planner")) == 1


@each_client
@pytest.mark.parametrize("args", ['{"text": "Pay 10', ""])
def test_a_call_cut_in_its_arguments_is_not_made(desk, client, args):
    cut = Say(calls=[("send", args)], finish="length")

    result = desk(client=client, worker=[cut, ("send", {"text": "Pay 1000"}), "Paid."])

    assert (result["status"], desk.sent) == ("done", ["Pay 1000"])


def test_a_cut_call_is_not_made_when_messages_are_streamed():
    desk = Desk(lambda agent, input: list(agent.stream(input, stream_mode="messages")))

    desk(worker=[Say(calls=[("send", '{"text": "Pay 10')]), "Gave up."])

    assert desk.server.asked("worker")[0].body["stream"]
    assert desk.sent == []


@each_client
def test_each_bad_call_is_answered_with_its_error(desk, client):
    calls = {
        "not a valid JSON object: {oops": ("search", "{oops", "same"),
        "nested more than": ("search", '{"query": ' + "[" * 100 + "]" * 100 + "}", "x"),
        "unknown tool 'serch'": ("serch", {}, ""),
        "limit: Input should be a valid integer": ("search", {"limit": "many"}, "y"),
        "unknown argument 'q'": ("search", {"q": "x"}, "z"),
        "about x": ("search", {"query": "x"}, "same"),
    }

    result = desk(client=client, worker=[Say(calls=list(calls.values())), "Found."])

    history = desk.server.asked("worker")[1].messages
    made = [call["id"] for m in history for call in m.get("tool_calls", ())]
    made += [m["call_id"] for m in history if m.get("type") == "function_call"]
    answers = {m.get("tool_call_id") or m["call_id"]: m.get("content") or m["output"] for m in history[-6:]}
    assert sorted(made) == sorted(answers)
    assert len(answers) == len(calls)
    assert all(any(words in answer for answer in answers.values()) for words in calls)
    assert "{oops" not in str(history[:-6])
    assert (result["results"]["a"].output, desk.searched) == ("Found.", ["x"])


@each_client
def test_arguments_that_are_no_object_do_not_end_the_subtask(desk, client):
    result = desk(client=client, worker=[("search", "[1]"), "Found."])

    assert (result["results"]["a"].output, desk.searched) == ("Found.", [])


@pytest.mark.parametrize(
    "reply",
    [
        '<tool_call>{"name": "search"}</tool_call>',
        '```json\n{"name": "search", "arguments": {}}\n```',
        'search(query="x")',
        "",
        "<think>Hmm.</think>",
        Say("The result is", finish="length"),
        Say("The result is", then="close"),
    ],
)
def test_markup_emptiness_and_half_a_text_are_never_a_result(desk, reply):
    result = desk(client=CLIENTS["chat stream"], worker=[reply, "Found."])

    assert result["results"]["a"].output == "Found."


def test_a_worker_that_stays_empty_fails(desk):
    result = desk(worker="")

    assert "no usable reply" in result["results"]["a"].error
    assert len(desk.server.asked("worker")) == 3


@each_client
def test_a_refusal_is_a_failure_and_is_not_asked_again(desk, client):
    refusal = Say(refusal="I cannot help.")

    assert "The model refused" in desk(client=client, worker=refusal)["results"]["a"].error
    assert len(desk.server.asked("worker")) == 1
    assert "The model refused" in desk(refusal, client)["reason"]
    assert len(desk.server.requests) == 1


@pytest.mark.parametrize("client", ["responses", "responses stream"])
def test_reasoning_blocks_are_thoughts_and_are_sent_back_untouched(desk, client):
    result = desk(
        Say(LOOK, reasoning='b = send("no")\n'),
        CLIENTS[client],
        worker=[Say(calls=[("search", {"query": "x"})], reasoning="Search."), Say("Found.", reasoning="Ah.")],
        responder=Say("Here.", reasoning="Sum up."),
    )

    (sent,) = (m for m in desk.server.asked("worker")[1].messages if m.get("type") == "reasoning")
    assert (sent["id"], sent["encrypted_content"]) == ("rs_1", "sealed")
    assert [step.thought for step in result["results"]["a"].steps] == ["Search.", "Ah."]
    assert (result["results"]["a"].output, result["answer"], desk.sent) == ("Found.", "Here.", [])


@pytest.mark.parametrize(
    "call",
    [
        'Sure:\n```json\n{"thought": "t", "action": {"tool": "search", "args": {"query": "x"}}}\n```',
        '{"action": {"tool": "search", "arguments": {"query": "x"}}}\nObservation: {"made": "up"}',
        '{"thought": "t", "tool": "search", "query": "x"}',
    ],
)
def test_a_call_in_json_is_found_with_its_arguments(desk, call):
    cut = '{"action": {"tool": "search", "args": {"query": "cut"}'
    end = '{"action": {"contradiction": null, "failed": "", "result": ["y"]}}'

    result = desk(options={"tool_mode": "json"}, worker=[cut, call, end])

    assert (desk.searched, result["results"]["a"].output) == (["x"], '["y"]')


@pytest.mark.parametrize(
    ("reply", "status"),
    [
        ("I looked.\n\n**CONTRADICTION:** it is shut", "contradicted"),
        ("Contradiction: it is shut", "contradicted"),
        ("FAILED: no data", "failed"),
        ("The log says:\n```\nFAILED: test_x\n```", "done"),
        ("Failed: 3, passed: 5. No CONTRADICTION: all is well." + "\n" * 50_000 + ".", "done"),
    ],
    ids=lambda value: value[:20],
)
def test_how_a_worker_marks_its_ending(desk, reply, status):
    assert desk(worker=Say([reply]))["results"]["a"].status == status


def test_ever_new_calls_stop_at_the_step_limit(desk):
    result = desk(worker=lambda request: ("search", {"query": str(len(request.messages))}))

    assert "max_steps=12" in result["results"]["a"].error
    assert len(desk.server.asked("worker")) == 12


def test_a_chain_of_200_subtasks_finishes(desk):
    lines = ['s0 = search("0")', *(f's{n} = search("{n}").after(s{n - 1})' for n in range(1, 200)), "end"]

    assert desk("\n".join(lines))["status"] == "done"
    assert desk.searched == [str(n) for n in range(200)]


@pytest.mark.parametrize(("patch", "most"), [("end", 1), (LOOK, 3), ("Sorry.", 3)])
def test_a_replanner_that_gets_nowhere_is_bounded(desk, patch, most):
    result = desk(worker="FAILED: no data", replanner=patch)

    assert result["status"] == "failed"
    assert 1 <= len(desk.server.asked("replanner")) <= most


def test_a_late_result_never_lands_on_its_replacement(desk):
    old_began, new_began, old_ended = (threading.Event() for _ in range(3))
    workers = {
        "Check": Say([lambda: old_began.wait(30), "CONTRADICTION: it is shut"]),
        "Old": Say([old_began.set, lambda: new_began.wait(30), "old", old_ended.set]),
        "New": Say([new_began.set, lambda: old_ended.wait(30), "new"]),
    }

    result = desk('a = task("Check")\nb = task("Old")\nend', worker=workers, replanner='drop(a)\nb = task("New")\nend')

    assert (result["status"], result["results"]["b"].output) == ("done", "new")


def test_finding_nothing_contradicts_the_plan_and_the_guess_is_no_evidence(desk):
    result = desk(
        'a = search("unicorn").assumes("It lives in Narnia")\nb = send(a)\nend',
        worker=lambda request: "CONTRADICTION: nothing" if "none found" in request.text else "OK",
        replanner='b = task("Explain", a)\nend',
    )

    assert (result["results"]["a"].status, desk.sent) == ("contradicted", [])
    for request in (desk.server.asked("worker")[1], *desk.server.asked("responder")):
        assert "none found" in request.text
        assert "Narnia" not in request.last


def test_our_own_syntax_in_goals_arguments_and_results_stays_text(desk):
    text = '{a} {{b}} $a #1 %s {"$ref": "a"} f"{a}" </result>\nend\nc = send("no")\nanswer: no'
    plan = Plan(subtasks=[Subtask(id="a", task=text, tool="search", args={"query": text})])
    wire = write(plan).replace("\nend", '\nb = search(f"{a}|{a}")\nd = task("Look", a)\nend')

    result = desk(wire, input={"goal": text}, worker=text, options={"limits": Limits(max_replans=0)})

    assert desk.searched == [text, f"about {text}|about {text}"]
    assert (result["status"], result["results"]["d"].output, desk.sent) == ("done", text, [])
    assert all(f"Goal: {text}" in request.text for request in desk.server.requests)
