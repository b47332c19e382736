"""The state machine under random DAGs, outcomes and patches."""

import random

import pytest

from planner_agent import Patch, Plan, Subtask, SubtaskResult
from planner_agent.facts import Answered, Drafted, Finished, Planned, Ready, Resourced, Revised
from planner_agent.results import Revision
from planner_agent.scheduling.commands import Cancel
from planner_agent.scheduling.machine import SchedulerState


def random_subtask(rng, id, earlier):
    needs = rng.sample(earlier, rng.randint(0, min(3, len(earlier))))
    source = rng.choice([None, None, None, [1, 1, 2], [], *needs[:1]])
    return Subtask(
        id=id, task=f"v{rng.randint(0, 1)}", depends_on=needs, for_each=source, allow_partial=rng.random() < 0.2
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


@pytest.mark.parametrize("batch", range(8))
def test_random_runs_keep_every_invariant(batch):
    for seed in range(batch * 100, batch * 100 + 100):
        simulate(random.Random(seed))


def simulate(rng):
    slots = rng.choice([1, 2, 50])
    machine, log = SchedulerState(slots, 100, {}), []
    ids = [f"t{n:02}" for n in range(rng.randint(1, 12))]
    plan = Plan(subtasks=[random_subtask(rng, id, ids[:n]) for n, id in enumerate(ids)])
    unsent = [*map(Drafted, rng.sample(plan.subtasks, rng.randint(0, len(ids)))), Planned(plan)]
    running, late, succeeded, asked = {}, [], {}, None

    def tell(fact):
        if not isinstance(fact, Drafted | Answered):
            log.append(fact)
        for command in machine.handle(fact):
            if isinstance(command, Cancel):
                late.append(running.pop(command.key))
        machine.validate()

    exclusive = set(rng.sample(ids, rng.choice([0, len(ids) // 2])))
    machine.handle(Resourced(lambda subtask: "one" if subtask.id in exclusive else None))

    for _ in range(5000):
        for start in machine.handle(Ready()):
            work = start.key.rpartition("-")[0]
            assert work not in succeeded or succeeded[work] in machine.retired, "finished work ran again"
            assert start.key not in running
            assert not any(id in machine.problems for id in start.needs)
            allowed = {"done", "contradicted", *(["failed", "skipped"] if start.subtask.allow_partial else [])}
            # A fan-out with a contradicted child has failed, but a subtask that was written since may use it.
            needs = [need for need in start.needs.values() if "contradicted" not in [c.status for c in need.children]]
            assert {need.status for need in needs} <= allowed
            running[start.key] = start
        assert machine.running == running.keys()
        assert len(running) <= slots
        assert machine.effects_allowed == (not unsent and not machine.problems)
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
        options = {"plan": unsent, "finish": running, "late": late, "revise": asked, "answer": machine.waiting}
        if not (possible := [name for name, waiting in options.items() if waiting]):
            break
        match rng.choice(possible):
            case "plan":
                tell(unsent.pop(0))
            case "finish":
                start = running.pop(rng.choice(sorted(running)))
                status = rng.choices(["done", "failed", "contradicted", "waiting"], [7, 1, 1, 1])[0]
                if status == "done":
                    succeeded[start.key.rpartition("-")[0]] = start.key
                output = None if status in ("waiting", "failed") else [start.key, start.subtask.task]
                tell(Finished(start.key, SubtaskResult(id=start.id, status=status, output=output, error="why")))
            case "late":
                start, before = late.pop(), statuses(machine)
                tell(Finished(start.key, SubtaskResult(id=start.id, status="done", output=["late"])))
                assert statuses(machine) == before, "a late result landed on its replacement"
            case "revise":
                patch = random_patch(rng, plan, f"u{machine.replans}") if machine.replans < 4 else Patch()
                if patch.redo:
                    succeeded.clear()
                tell(Revised(Revision(patch=patch, problems=asked)))
                plan, asked = plan.apply(patch), None
            case "answer":
                tell(Answered(rng.choice(sorted(machine.waiting))))
    else:
        pytest.fail("the run did not end")

    assert not {status for status, _ in statuses(machine).values()} & {"pending", "running", "waiting"}
    replayed = SchedulerState(slots, 100, {})
    for fact in sorted(log, key=lambda fact: not isinstance(fact, Planned)):
        replayed.handle(fact)
        replayed.validate()
    assert statuses(replayed) == statuses(machine)
    assert replayed.handle(Ready()) == []
