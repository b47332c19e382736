"""The state machine on a table of examples. Each is a plan, what happens to it, and the statuses that follow."""

import pytest

from planner_agent import Patch, Plan, SubtaskResult
from planner_agent.facts import Answered, Finished, Halted, Planned, Ready, Revised
from planner_agent.results import Revision, Status, by_id
from planner_agent.scheduling.attempts import TRANSITIONS, Attempt, InvalidState
from planner_agent.scheduling.commands import Start
from planner_agent.scheduling.machine import SchedulerState
from tests.support.plans import task

CHAIN = [task("a"), task("b", "a")]
FAN_OUT = [task("a", for_each=[1, 2]), task("b", "a")]
OTHER_B = task("b", "a", assumes="something else")

# A happening is "id status", "id answered", "halt", or a patch for the open problems.
EXAMPLES = {
    "only what is ready starts": (CHAIN, [], "a running, b pending"),
    "a result starts its dependant": (CHAIN, ["a done"], "a done, b running"),
    "slots are limited": ([task("a"), task("b"), task("c")], [], "a running, b running, c pending"),
    "the longest chain goes first": ([task("x"), task("y"), *CHAIN], [], "a running, x running, y pending"),
    "a question frees its slot": ([task("a"), task("b"), task("c")], ["a waiting"], "a waiting, c running"),
    "an answer starts it again": (CHAIN, ["a waiting", "a answered"], "a running, b pending"),
    "an attempt that gave up starts again": (CHAIN, ["a pending"], "a running"),
    "a failure holds its dependant": (CHAIN, ["a failed"], "a failed, b pending"),
    "an unmended failure skips it": (CHAIN, ["a failed", Patch()], "a failed, b skipped"),
    "allow_partial needs no re-plan": ([task("a"), task("b", "a", allow_partial=True)], ["a failed"], "b running"),
    "a failure written again is retried": (CHAIN, ["a failed", Patch(add=[task("a")])], "a running, b pending"),
    "a contradiction holds its dependant": (CHAIN, ["a contradicted"], "a contradicted, b pending"),
    "a rewritten dependant goes on": (CHAIN, ["a contradicted", Patch(add=[OTHER_B])], "a contradicted, b running"),
    "a dropped dependant is cancelled": (CHAIN, ["a contradicted", Patch(drop=["b"])], "b cancelled"),
    "unrelated work survives a patch": ([*CHAIN, task("c")], ["c done", "a failed", Patch(drop=["b"])], "c done"),
    "a fan-out runs its children": (FAN_OUT, ["a[0] done"], "a running, a[0] done, a[1] running, b pending"),
    "a fan-out is gathered": (FAN_OUT, ["a[0] done", "a[1] done"], "a done, b running"),
    "one failed child fails it": (FAN_OUT, ["a[0] done", "a[1] failed"], "a failed, b pending"),
    "only that child is retried": (
        FAN_OUT,
        ["a[0] done", "a[1] failed", Patch(add=FAN_OUT[:1])],
        "a[0] done, a[1] running",
    ),
    "an empty fan-out is done": ([task("a", for_each=[])], [], "a done"),
    "a halt cancels the rest": ([*CHAIN, task("c")], ["c done", "halt"], "a cancelled, b cancelled, c done"),
    "a halt cancels a question": (CHAIN, ["a waiting", "halt"], "a cancelled"),
    "a result after a halt is too late": (CHAIN, ["halt", "a done"], "a cancelled"),
}


@pytest.mark.parametrize(("subtasks", "happenings", "expected"), EXAMPLES.values(), ids=EXAMPLES)
def test_example(subtasks, happenings, expected):
    state, keys = SchedulerState(slots=2, widest=10, inputs={}), {}

    def fact_of(happening):
        if isinstance(happening, Patch):
            return Revised(Revision(patch=happening, problems=list(state.problems.values())))
        if happening == "halt":
            return Halted("Out of time")
        id, what = happening.split()
        return Answered(keys[id]) if what == "answered" else Finished(keys[id], SubtaskResult(id=id, status=what))

    def handle(fact):
        for command in [*state.handle(fact), *state.handle(Ready())]:
            if isinstance(command, Start):
                keys[command.id] = command.key
        state.validate()

    handle(Planned(Plan(subtasks=subtasks)))
    for happening in happenings:
        handle(fact_of(happening))

    results = by_id(state.results().values())
    assert ", ".join(f"{id} {results[id].status}" for id, _ in map(str.split, expected.split(","))) == expected


def test_the_table_has_every_status():
    assert TRANSITIONS.keys() == set(Status.__args__)


def test_a_change_that_is_not_in_the_table_is_refused():
    with pytest.raises(InvalidState, match="'start' cannot make a done attempt running"):
        Attempt("name", "key", "done").transition("start", "running")


def test_validate_notices_a_broken_state():
    state = SchedulerState(slots=2, widest=10, inputs={})
    state.handle(Planned(Plan(subtasks=CHAIN)))
    state.running.add("a stranger")

    with pytest.raises(InvalidState, match="running"):
        state.validate()
