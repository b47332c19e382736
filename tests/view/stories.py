"""Scripted runs in which a page could easily mislead."""

import time
from collections import Counter

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

from planner_agent import Contradiction, Limits, Patch, Plan, Subtask, Worker, create_planner_agent, read_only, steer
from planner_agent.testing import ScriptedModel
from tests.support.runs import outing

THREAD = {"configurable": {"thread_id": "one"}}
GOAL = {"goal": "Go"}
PREFIX = "서울특별시_분기별_매출_보고서_지점별_검토_"


def send(to: str) -> str:
    """Sends the report."""
    return f"Sent to {to}."


@read_only
def confirm(day: str) -> str:
    """Asks the user."""
    return interrupt(f"Is {day} all right?")


@read_only
def echo(text: str) -> str:
    """Gives the text back."""
    return text


def agent(plan=None, tools=(send, confirm, echo), subtasks=None, patches=(), latency=0, **options):
    model = ScriptedModel(plan=plan, subtasks=subtasks or {}, patches=list(patches), latency=latency)
    return create_planner_agent(model, tools, **options)


def around(inner, **options):
    """An agent whose one subtask, `job`, is done by another."""
    plan = Plan(subtasks=[Subtask(id="job", task="Do the job", worker="inner")])
    return agent(plan, workers={"inner": Worker(inner, description="Does jobs")}, **options)


def nested():
    return around(outing()).invoke(GOAL)


def paused(kind, is_nested=False):
    plan, options = {
        "call": ('mail = send(to="all")\nend', {"interrupt_on": {"send": True}}),
        "question": ('day = confirm(day="Friday")\nend', {}),
        "plan": ('mail = send(to="all")\nend', {"review_plan": True}),
        "patch": ('ok = check(1 > 2, "one is large")\nend', {"review_plan": True}),
    }[kind]
    saver, options = {"checkpointer": InMemorySaver()}, {"patches": ['ok = send(to="boss")\nend'], **options}
    graph = around(agent(plan, **options), **saver) if is_nested else agent(plan, **options, **saver)
    result = graph.invoke(GOAL, THREAD)
    return graph.invoke(Command(resume={"decisions": [{"type": "approve"}]}), THREAD) if kind == "patch" else result


def decided(decision):
    graph = agent('mail = send(to="all")\nend', interrupt_on={"send": True}, checkpointer=InMemorySaver())
    graph.invoke(GOAL, THREAD)
    return graph.invoke(Command(resume={"decisions": [decision]}), THREAD)


def retried(is_mended=True):
    """3 of 40 items fail, and are tried again. Each item's worker makes one tool call and two model calls."""
    tries = Counter()

    def again(n):
        tries[n] += 1
        return "Fine" if is_mended and tries[n] > 1 else "FAILED: busy"

    line = Subtask(id="pages", task="Read it", for_each=[f"page {n}" for n in range(40)])
    script = {"pages": [("echo", {"text": "hi"}), "Fine"]}
    script |= {f"pages[{n}]": [("echo", {"text": "hi"}), lambda _, n=n: again(n)] for n in (5, 6, 30)}
    limits = Limits(max_model_calls=200, max_parallel=4)
    return agent(Plan(subtasks=[line]), subtasks=script, patches=[Patch(add=[line])], limits=limits).invoke(GOAL)


def quick():
    """The example in docs/viewing.md, whose re-plan takes no time."""
    weather = Subtask(id="weather", task="Check the forecast", assumes="Saturday is dry")
    plan = Plan(subtasks=[weather, Subtask(id="picnic", task="Plan a picnic", depends_on=["weather"])])
    indoors = Patch(drop=["picnic"], add=[Subtask(id="museum", task="Plan a museum visit")])
    return agent(plan, subtasks={"weather": Contradiction("Heavy rain")}, patches=[indoors]).invoke(GOAL)


def steered():
    """While a call awaits approval, a person asks for another."""
    plan = 'text = echo(text="report")\nmail = send(to="all").after(text)\nend'
    patches = ["drop(mail)\nnote = echo(text=text)\nend"]
    graph = agent(plan, patches=patches, latency=0.01, interrupt_on={"send": True}, checkpointer=InMemorySaver())
    graph.invoke(GOAL, THREAD)
    steer(graph, THREAD, "Do not mail it")
    return graph.invoke(None, THREAD)


def audited():
    """Each item of a fan-out has a sub-plan, which has one of its own."""
    model = ScriptedModel(
        plan='audits = [task(f"Audit {shop}").by("planner") for shop in ["Oslo", "Bergen"]]\nend',
        sub_plans={
            "audits": 'name = echo(text="shop")\ntill = task("Count the till", name).by("planner")\nend',
            "till": 'coins = echo(text="12 coins")\nend',
        },
    )
    return create_planner_agent(model, [echo], limits=Limits(max_depth=2)).invoke(GOAL)


def chain():
    """A patch replaces the first of a chain of three, which have all run."""
    plan = 'a = echo(text="old")\nb = echo(text=a)\nc = echo(text=b)\nd = echo(text="aside")\n'
    plan += 'ok = check(c == "new", "it is new")\nend'
    return agent(plan, patches=['a = echo(text="new")\nend'], latency=0.01).invoke(GOAL)


def large():
    """200 subtasks in 10 levels, with ids that differ only at the end. Two fail."""

    @read_only
    def review(n: int) -> str | dict:
        """Reviews a branch's report."""
        time.sleep(n % 5 / 500)
        return {"error": "보고서를 찾을 수 없습니다"} if n in (187, 193) else f"지점 {n} 이상 없음"

    subtasks = [
        Subtask(
            id=f"{PREFIX}{n:03}",
            task="지점의 분기 매출 보고서를 검토한다",
            tool="review",
            args={"n": n},
            depends_on=[f"{PREFIX}{m:03}" for m in ({n - 20, n - 20 - n % 2} if n >= 20 else ())],
        )
        for n in range(200)
    ]
    plan = Plan(goal="전국 지점의 분기 매출 보고서를 검토해줘", subtasks=subtasks)
    return agent(tools=[review], limits=Limits(max_subtasks=200, max_replans=0)).invoke({"plan": plan})


def wordy():
    """A goal of 600 characters, and 30 long errors."""

    @read_only
    def fetch(n: int) -> dict:
        """Always fails."""
        return {"error": f"Server {n} " + "refused the request for a long list of reasons, " * 12}

    plan = "".join(f"s{n} = fetch(n={n})\n" for n in range(30)) + "end"
    return agent(plan, [fetch], limits=Limits(max_replans=0)).invoke({"goal": "Fetch every report of ours. " * 22})
