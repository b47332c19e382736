"""Random plans, patches, approvals, reruns, new turns and kills, judged against a model of the world.

Kills are simulated, and the worker's model is scripted. `EFFECT_CASES=4000 pytest tests/effects/test_random.py` runs
many more cases than the usual set.
"""

import asyncio
import json
import os
import random
from collections import Counter

import pytest
from langgraph.types import Command

from planner_agent import Patch, Plan, Ref, Subtask, arerun, rerun, settle, unsettled
from tests.effects.world import Killed, Process, World, frozen

CASES, BATCH = int(os.environ.get("EFFECT_CASES", 100)), 20
THREAD = {"configurable": {"thread_id": "one"}}
TROUBLES = ["error reply", "refused", "timeout before", "timeout after", "kill"]
SHAPES = ["write", "write what was seen", "worker", "pay", "press", "clerk", "look"]


@pytest.mark.parametrize("first", range(0, CASES, BATCH))
def test_the_world_is_as_the_runs_say(first):
    for seed in range(first, first + BATCH):
        Story(seed).tell()


def random_subtask(rng, id, shape):
    """An id is its track's cell and its place in that chain, such as `b2`. Every track begins with a look."""
    cell, place = id[0], int(id[1:])
    value = rng.randint(0, 1)  # so few that identical calls are common
    fields = {
        "look": {"tool": "look", "args": {"source": rng.randint(0, 3)}},
        "write": {"tool": "write", "args": {"cell": cell, "value": value}},
        "write what was seen": {"tool": "write", "args": {"cell": cell, "value": Ref(f"{cell}0")}},
        "worker": {"task": f"Write {[rng.randint(0, 1) for _ in range(rng.randint(1, 3))]} to {cell}"},
        "pay": {"tool": "pay", "args": {"cell": cell, "value": Ref(f"{cell}0")}},
        "press": {"tool": "press", "args": {"cell": cell, "value": Ref("item")}, "for_each": [1, value, 1]},
        "clerk": {"worker": "clerk"},
        "publish": {"tool": "publish", "args": {"cell": cell}},
    }[shape]
    return Subtask(**{"id": id, "task": shape, "depends_on": [f"{cell}{place - 1}"] if place else [], **fields})


def shape_of(subtask):
    return "worker" if subtask.task.startswith("Write") else subtask.task


def random_plan(rng):
    subtasks = []
    for cell in "abc"[: rng.randint(1, 3)]:
        shapes = ["look", *rng.choices(SHAPES, k=rng.randint(1, 3)), *rng.choice([[], ["publish"]]), "look"]
        subtasks += [random_subtask(rng, f"{cell}{place}", shape) for place, shape in enumerate(shapes)]
    return Plan(subtasks=subtasks)


def calls_of(subtask, plan):
    """What the subtask asks for, in order, as the world logs it."""
    cell, shape = subtask.id[0], shape_of(subtask)
    seen = plan[f"{cell}0"].args["source"] // 2
    if shape == "look":
        return []
    if shape in ("clerk", "publish"):
        return [(subtask.id, shape, frozen({"cell": cell} if shape == "publish" else {}))]
    if shape == "worker":
        values = json.loads(subtask.task[len("Write ") : -len(" to a")])
    else:
        values = subtask.for_each or [seen if isinstance(subtask.args["value"], Ref) else subtask.args["value"]]
    return [(subtask.id, subtask.tool or "write", frozen({"cell": cell, "value": value})) for value in values]


def logged_as(effect):
    args = {} if effect.call.name == "clerk" else effect.call.args
    return args.get("site", effect.subtask.partition("[")[0]), effect.call.name, frozen(args)


def by_call(logged):
    """Whichever subtask made it, since a patch may move a call to another, under which it is then reported."""
    return Counter(entry[1:] for entry in logged)


class Story:
    """One thread's life. It plays the planner, the re-planner and the person."""

    def __init__(self, seed):
        self.rng, self.is_async = random.Random(seed), seed % 2 == 1
        self.world = World(self.rng)
        self.observer = Process(self.world).agent(None, None)
        self.happenings = [f"seed {seed}"]

    def tell(self):
        try:
            self.play()
        except Exception as error:
            error.add_note("\n".join([*self.happenings, *map(str, self.world.log)]))
            raise

    def play(self):
        for _ in range(self.rng.randint(1, 2)):
            result = self.new_turn()
            for _ in range(self.rng.randint(0, 2) if result else 0):
                result = self.rerun(result)

    # What is asked for.

    def ask_for(self, ids):
        """Writing a subtask or saying `redo` asks for each of its calls once more."""
        for subtask in self.plan.subtasks:
            if subtask.id in ids:
                self.asked[subtask.id] += max(len(calls_of(subtask, self.plan)), 1)

    def planner(self, state):
        told = by_call(map(logged_as, state["earlier_effects"]))
        assert not by_call(self.world.log[: self.began]) - told, "the planner was not told of an earlier effect"
        return self.plan

    def replanner(self, state):
        patch = self.random_patch(
            state["plan"], [problem.subtask.partition("[")[0] for problem in state["contradictions"]]
        )
        return patch if self.rng.random() < 0.95 else None

    def random_patch(self, plan, troubled):
        rng, ids = self.rng, [subtask.id for subtask in plan.subtasks]
        add = {id: plan[id] for id in troubled}
        for id in rng.sample(ids, rng.randint(0, 2)):
            add[id] = random_subtask(rng, id, shape_of(plan[id]))
        below = sorted(plan.descendants(*add) | add.keys())
        choices = rng.choice([[None], [None, None, "redo"], ["redo"], [None, "redo", "keep"]])
        said = {id: rng.choice(choices) for id in below}
        patch = Patch(
            add=list(add.values()),
            redo=[id for id in below if said[id] == "redo"],
            keep=[id for id in below if said[id] == "keep"],
        )
        self.plan = plan.apply(patch)
        self.ask_for({*patch.redo, *(id for id in add if add[id] != plan[id] or shape_of(add[id]) == "worker")})
        # A rewritten fan-out keeps the items that it has done.
        self.kept |= {id[0] for id in patch.keep} | {id[0] for id in add if shape_of(add[id]) == "press"}
        self.happenings.append(
            f"patch {[(s.id, s.task, s.args, s.for_each) for s in patch.add]} {patch.redo} {patch.keep}"
        )
        return patch

    # What happens.

    def new_turn(self):
        self.plan, self.began = random_plan(self.rng), len(self.world.log)
        self.asked, self.approved, self.kept = Counter(), Counter(), set()
        self.ask_for([subtask.id for subtask in self.plan.subtasks])
        self.world.troubles.clear()
        for subtask in self.rng.sample(self.plan.subtasks, self.rng.randint(0, 3)):
            self.world.troubles[subtask.id] = [None] * self.rng.randint(0, 1) + [self.rng.choice(TROUBLES)]
        self.world.troubles[self.plan.subtasks[-1].id] = ["contradiction"] * self.rng.randint(0, 2)
        self.happenings.append(f"turn {[(s.id, s.task, s.args, s.for_each) for s in self.plan.subtasks]}")
        self.happenings.append(f"troubles {dict(self.world.troubles)}")
        return self.see_through(lambda agent: self.invoke(agent, {"goal": "Go"}), may_walk_away=True)

    def rerun(self, result):
        self.plan = result["plan"]
        unfinished = [id for id, each in result["results"].items() if each.status != "done"]
        self.ask_for([id for id in unfinished if shape_of(self.plan[id]) == "worker"])  # a worker goes on with its task
        patch = self.random_patch(result["plan"], []) if self.rng.random() < 0.6 else None
        if patch:
            self.ask_for([subtask.id for subtask in patch.add])  # a person who writes a line means it
        return self.rerun_with(result, patch)

    def rerun_with(self, result, patch):
        self.happenings.append("rerun")

        def start(agent):
            if self.is_async:
                return asyncio.run(arerun(agent, result, patch, config=THREAD))
            return rerun(agent, result, patch, config=THREAD)

        return self.see_through(start, may_walk_away=False)

    def agent_in(self, process):
        return process.agent(self.planner, self.replanner)

    def invoke(self, agent, input):
        return asyncio.run(agent.ainvoke(input, THREAD)) if self.is_async else agent.invoke(input, THREAD)

    def see_through(self, start, may_walk_away):
        """Start a run, and answer and resume it to its end. None if the person gave up on it."""
        go, has_begun = start, False
        before = self.observer.get_state(THREAD).config
        while True:
            process = Process(self.world, fuse=self.rng.randint(0, 40) if self.rng.random() < 0.25 else None)
            try:
                result = go(self.agent_in(process))
            except Killed:
                self.happenings.append("killed")
                result = None
            state = self.observer.get_state(THREAD)
            has_begun = has_begun or state.config != before
            self.check_what_was_made()
            if self.rng.random() < 0.5:
                self.settle_doubts(self.observer)
            if has_begun and not state.next and not state.tasks:
                self.check_result(state.values)
                return state.values
            if has_begun and may_walk_away and self.rng.random() < 0.1:
                self.happenings.append("walked away")
                return None
            if has_begun:
                input = self.answers(result["__interrupt__"]) if result else None
                go = lambda agent, input=input: self.invoke(agent, input)  # noqa: E731

    def answers(self, questions):
        answers = {}
        for question in self.rng.sample(questions, self.rng.randint(1, len(questions))):
            (request,) = question.value["action_requests"]
            kind = "approve" if self.rng.random() < 0.85 else "reject"
            answers[question.id] = {"decisions": [{"type": kind}]}
            self.happenings.append(f"{kind} {question.value['subtask']}")
            if kind == "approve":
                self.approved[question.value["subtask"], "pay", frozen(request["args"])] += 1
        return Command(resume=answers)

    def settle_doubts(self, agent):
        """The person looks at the world. With identical calls about, only one that was never made is certain."""
        for doubt in unsettled(agent, THREAD):
            if logged_as(doubt) not in self.world.log:
                self.happenings.append(f"settled {logged_as(doubt)} as not made")
                settle(agent, THREAD, doubt, made=False)
            elif logged_as(doubt) == self.world.log[-1] and self.world.log.count(self.world.log[-1]) == 1:
                others = [each for each in agent.get_state(THREAD).values.get("effects", []) if each.outcome == "ok"]
                if doubt.call.name in ("write", "publish") and logged_as(doubt) not in map(logged_as, others):
                    self.happenings.append(f"settled {logged_as(doubt)} as made")
                    settle(agent, THREAD, doubt, made=True)

    # What must hold.

    def check_what_was_made(self):
        made = self.world.made(since=self.began)
        by_subtask = Counter(subtask for subtask, _, _ in made.elements())
        assert not by_subtask - self.asked, "an effect was made that nobody asked for"
        payments = Counter({call: n for call, n in made.items() if call[1] == "pay"})
        assert not payments - self.approved, "a payment was made without approval"

    def check_ledger(self, result):
        self.happenings.append(f"ended {result['status']}: {result['reason']}")
        made = by_call(self.world.log[self.began :])
        certain = by_call(logged_as(effect) for effect in result["effects"] if effect.outcome == "ok")
        doubtful = by_call(logged_as(effect) for effect in result["effects"] if effect.outcome == "in_doubt")
        assert not made - certain - doubtful, "an effect is missing from the result"
        assert not certain - made, "the result reports an effect that was not made"

    def check_result(self, result):
        self.check_ledger(result)
        made = by_call(self.world.log[self.began :])
        if result["status"] != "done":
            return
        assert all(effect.waived for effect in result["effects"] if effect.outcome == "in_doubt")
        plan = result["plan"]
        for cell in {subtask.id[0] for subtask in plan.subtasks} - self.kept:  # `keep` lets the old world stand
            calls = [call for subtask in plan.subtasks if subtask.id[0] == cell for call in calls_of(subtask, plan)]
            assert not by_call(calls) - made, "a call of the final plan was never made"
            if written := [json.loads(args)["value"] for _, tool, args in calls if tool == "write"]:
                assert self.world.draft[cell] == written[-1], "the draft is not as the final plan says"
                if any(tool == "publish" for _, tool, _ in calls):
                    assert self.world.live[cell] == written[-1], "what is live is not as the final plan says"
