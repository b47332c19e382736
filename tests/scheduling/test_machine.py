"""The state machine under random DAGs, outcomes, patches and further rounds.

`MACHINE_CASES=20000 pytest tests/scheduling/test_machine.py` runs many more cases than the usual set.
"""

import os
import random

import pytest

from planner_agent import Each, Patch, Plan, Ref, Subtask, SubtaskResult
from planner_agent.facts import Answered, Drafted, Exchange, Finished, Planned, Ready, Resourced, Revised
from planner_agent.results import Revision
from planner_agent.scheduling.commands import Cancel
from planner_agent.scheduling.machine import SchedulerState

CASES, BATCH = int(os.environ.get("MACHINE_CASES", 800)), 100


SHARED = {"t00", "t01"}  # never exclusive


def random_subtask(rng, id, earlier):
    needs = rng.sample(earlier, rng.randint(0, min(3, len(earlier))))
    source = rng.choice([None, None, None, [1, 1, 2], [], *needs[:1]])
    if earlier and rng.random() < 0.4:  # over the latest subtasks, so that fan-outs form chains
        source = Each(*map(Ref, rng.sample(earlier[-3:], rng.choice([1, 1, min(2, len(earlier))]))))
        needs = needs[: rng.choice([0, 0, 1])]
    condition = rng.choice([None, None, None, "when", "where" if source is not None else None])
    return Subtask(
        id=id,
        task=f"v{rng.randint(0, 1)}",
        depends_on=needs,
        for_each=source,
        allow_partial=rng.random() < 0.2,
        **({condition: "True"} if condition else {}),
    )


def drafts(subtasks):
    """A written list comes item by item, if it waits for nothing and its subtask is not exclusive."""
    for subtask in subtasks:
        if isinstance(subtask.for_each, list) and not subtask.needs and subtask.id.startswith(("u", *SHARED)):
            for n in range(len(subtask.for_each)):
                yield Drafted(subtask.model_copy(update={"for_each": subtask.for_each[: n + 1]}), is_whole=False)
        yield Drafted(subtask)


def random_round(rng, plan, number, shown):
    """The facts of a further round. What it drafts may be voided, or written otherwise on a second try."""

    def lines():
        ids = [*sorted(subtask.id for subtask in plan.subtasks), *(f"u{number}{n}" for n in range(rng.randint(1, 4)))]
        return [random_subtask(rng, id, ids[:n]) for n, id in enumerate(ids) if id.startswith(f"u{number}")]

    first = lines()
    final = rng.choice([first, first, first, lines(), []])
    revised = Revised(Revision(patch=Patch(add=final), problems=[]), exchange=Exchange(shown=shown))
    return [*drafts(first[: rng.randint(0, len(first))]), revised]


def random_result(rng, start, has_twins):
    """With `has_twins`, items of a fan-out often give the same output."""
    status = rng.choices(["done", "failed", "contradicted", "waiting"], [14, 1, 1, 2])[0]
    if status == "done" and (start.subtask.where or start.subtask.when) and rng.random() < 0.3:
        return SubtaskResult(id=start.id, status=status, taken=False)
    output = [rng.randint(0, 1), 0] if has_twins else [start.key, start.subtask.task]
    return SubtaskResult(
        id=start.id, status=status, output=None if status in ("waiting", "failed") else output, error="why"
    )


def random_patch(rng, plan, fresh_id):
    ids = sorted(subtask.id for subtask in plan.subtasks)  # an id depends only on smaller ones
    victim = rng.choice(ids)
    gone = {victim, *plan.descendants(victim)}
    return rng.choice(
        [
            Patch(),
            Patch(add=[plan[victim]]),
            Patch(redo=[victim]),
            Patch(keep=[victim]),
            Patch(add=[random_subtask(rng, ids[0], [])], keep=[id for id in ids[1:] if rng.random() < 0.5]),
            Patch(add=[random_subtask(rng, victim, [id for id in ids if id < victim])]),
            Patch(add=[random_subtask(rng, fresh_id, [id for id in ids if id not in gone])], drop=sorted(gone)),
        ]
    )


def statuses(machine):
    results = [each for result in machine.results().values() for each in (result, *result.children)]
    return {result.id: (result.status, result.output) for result in results}


@pytest.mark.parametrize("first", range(0, CASES, BATCH))
def test_random_runs_keep_every_invariant(first):
    for seed in range(first, first + BATCH):
        try:
            simulate(random.Random(seed))
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise


def simulate(rng):
    slots = rng.choice([1, 2, 50])
    machine, log = SchedulerState(slots, 100, {}), []
    ids = [f"t{n:02}" for n in range(rng.randint(1, 12))]
    plan = Plan(subtasks=[random_subtask(rng, id, ids[:n]) for n, id in enumerate(ids)])
    unsent = [*drafts(rng.sample(plan.subtasks, rng.randint(0, len(ids)))), Planned(plan)]
    running, late, succeeded, asked = {}, [], {}, None
    has_twins, rounds, draft_began = rng.random() < 0.5, rng.randint(0, 2), 0

    judged, has_drafted, before_draft = set(), False, set()

    def tell(fact):
        if isinstance(fact, Revised):
            judged.update(fact.exchange.shown)
        if isinstance(fact, Planned | Revised) and machine.is_draft:  # it is saved before the results of its draft
            log.insert(draft_began, fact)
        elif not isinstance(fact, Drafted | Answered):
            log.append(fact)
        for command in machine.handle(fact):
            if isinstance(command, Cancel):
                late.append(running.pop(command.key))
        machine.validate()

    exclusive = set(rng.sample(ids, rng.choice([0, len(ids) // 2]))) - SHARED
    machine.handle(Resourced(lambda subtask: "one" if subtask.id in exclusive else None))

    for _ in range(5000):
        is_draft = bool(unsent) and (isinstance(unsent[-1], Planned) or has_drafted)
        for start in machine.handle(Ready()):
            work = start.key.rpartition("-")[0]
            assert work not in succeeded or succeeded[work] in machine.graph.retired, "finished work ran again"
            assert start.key not in running
            assert not any(id in machine.problems for id in start.needs)
            allowed = {"done", "contradicted", *(["failed", "skipped"] if start.subtask.allow_partial else [])}
            # A fan-out with a contradicted child has failed, but a subtask that was written since may use it.
            needs = [need for need in start.needs.values() if "contradicted" not in [c.status for c in need.children]]
            # So may one whose writer has seen which items failed, or has kept the fan-out as it is.
            needs = [need for need in needs if not (need.children and need.id in judged)]
            assert {need.status for need in needs} <= allowed
            running[start.key] = start
        assert machine.running == running.keys()
        assert len(running) <= slots
        assert machine.effects_allowed == (not is_draft and not machine.problems)
        if len(running) < slots:  # no barrier: nothing that could run is left waiting
            results = machine.results()
            for subtask in plan.subtasks if not unsent else []:
                if (
                    subtask.id not in exclusive
                    and subtask.for_each is None
                    and all(results[id].status == "done" for id in subtask.needs)
                ):
                    assert results[subtask.id].status != "pending"

        asked = asked or (list(machine.problems.values()) if not unsent else None)
        options = {"plan": unsent, "finish": running, "late": late, "revise": asked, "answer": machine.graph.waiting}
        if not (possible := [name for name, waiting in options.items() if waiting]):
            if not rounds:
                break
            rounds, draft_began, has_drafted = rounds - 1, len(log), False
            judged.update(machine.graph.finished_attempts())
            before_draft = set(succeeded.values())
            unsent = random_round(rng, plan, machine.replans, machine.graph.finished_attempts())
            continue
        match rng.choice(possible):
            case "plan":
                tell(fact := unsent.pop(0))
                if isinstance(fact, Revised):  # a draft is not saved, so what it did in vain may be done again
                    succeeded = {
                        work: key
                        for work, key in succeeded.items()
                        if key in before_draft or key not in machine.graph.retired
                    }
                plan, has_drafted = (machine.plans or [plan])[-1], True
            case "finish":
                start = running.pop(rng.choice(sorted(running)))
                result = random_result(rng, start, has_twins)
                if result.status == "done":
                    succeeded[start.key.rpartition("-")[0]] = start.key
                tell(Finished(start.key, result))
            case "late":
                start, before = late.pop(), statuses(machine)
                tell(Finished(start.key, SubtaskResult(id=start.id, status="done", output=["late"])))
                assert statuses(machine) == before, "a late result landed on its replacement"
            case "revise":
                patch = random_patch(rng, plan, f"u{machine.replans}") if machine.replans < 4 else Patch()
                if patch.redo:
                    succeeded.clear()
                shown = rng.choice([{}, machine.graph.finished_attempts()])
                tell(Revised(Revision(patch=patch, problems=asked), exchange=Exchange(shown=shown)))
                plan, asked = plan.apply(patch), None
            case "answer":
                tell(Answered(rng.choice(sorted(machine.graph.waiting))))
    else:
        pytest.fail("the run did not end")

    assert not {status for status, _ in statuses(machine).values()} & {"pending", "running", "waiting"}
    replayed = SchedulerState(slots, 100, {})
    for fact in log:
        replayed.handle(fact)
        replayed.validate()
    assert statuses(replayed) == statuses(machine)
    assert replayed.graph.finished_attempts() == machine.graph.finished_attempts()
    assert replayed.handle(Ready()) == []


def finish(machine, started, id, output=None, status="done"):
    started |= {start.id: start.key for start in machine.handle(Ready())}
    fact = Finished(started[id], SubtaskResult(id=id, status=status, output=output, error="why"))
    machine.handle(fact)
    return fact


def test_equal_items_that_came_out_of_order_keep_their_own_results_through_a_revision():
    machine, started = SchedulerState(9, 9, {}), {}
    first, second = Subtask(id="a", task="a", for_each=[1, 2]), Subtask(id="b", task="b", for_each=Each(Ref("a")))
    machine.handle(Planned(Plan(subtasks=[first, second])))
    for id, output in [("a[1]", "ok"), ("a[0]", "ok"), ("b[0]", "first"), ("b[1]", "second")]:
        finish(machine, started, id, output)

    machine.handle(Revised(Revision(patch=Patch(add=[Subtask(id="c", task="c")]), problems=[])))

    assert machine.results()["b"].output == ["first", "second"]


def test_a_kept_subtask_whose_need_has_failed_stays_skipped_through_later_revisions():
    machine, started = SchedulerState(9, 9, {}), {}
    machine.handle(Planned(Plan(subtasks=[Subtask(id="a", task="a"), Subtask(id="b", task="b", depends_on=["a"])])))
    finish(machine, started, "a")
    finish(machine, started, "b")
    machine.handle(Revised(Revision(patch=Patch(add=[Subtask(id="a", task="again")], keep=["b"]), problems=[])))
    finish(machine, started, "a", status="failed")

    for _ in range(2):
        machine.handle(Revised(Revision(patch=Patch(), problems=list(machine.problems.values()))))

        assert machine.results()["b"].status == "skipped"


def test_a_fan_out_is_gathered_anew_when_only_its_gaps_have_changed():
    machine, started = SchedulerState(9, 9, {}), {}
    second = Subtask(id="b", task="b", for_each=Each(Ref("a")), allow_partial=True)
    machine.handle(Planned(Plan(subtasks=[Subtask(id="a", task="a", for_each=[1]), second])))
    finish(machine, started, "a[0]", "one")
    finish(machine, started, "b[0]", "two")

    machine.handle(Revised(Revision(patch=Patch(add=[Subtask(id="a", task="a", for_each=[0, 1])]), problems=[])))
    finish(machine, started, "a[0]", status="failed")

    assert machine.results()["b"].output == [None, "two"]
