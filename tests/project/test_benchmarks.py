"""The benchmark's own honesty: every contender does the whole job, and nobody can know a result early."""

import pytest

from tests.support.paths import DATA

pytest.importorskip("deepagents")
pytest.importorskip("uvicorn")

from benchmarks.peers import model
from benchmarks.peers.contenders import CONTENDERS
from benchmarks.peers.jobs import SUITES, job_of, load
from benchmarks.peers.outline import NAME, Seen
from benchmarks.peers.race import race
from benchmarks.peers.world import World, WrongRun

CHAIN = [[], [0]]
FAN_AND_JOIN = [[], [0], [0], [0], [0, 1, 2, 3]]


def job(suite, shape):
    steps = [{"id": id, "depends_on": needs} for id, needs in enumerate(shape)]
    return job_of({"id": "test", "steps": steps}, SUITES[suite])


async def test_every_contender_makes_the_same_calls_and_gives_the_right_answer():
    suites = {
        "short": [job("short", CHAIN)],
        "fan-out": [job("fan-out", FAN_AND_JOIN)],
        "workflow": [job("workflow", [[], [], [0, 1]])],
        "repair": [job("repair", FAN_AND_JOIN)],
    }
    runs, _ = await race(suites, list(CONTENDERS), scale=0.001, at_once=5)  # verifies each answer

    assert all(run.tokens > 800 * len(run.world.calls) and not run.world.repeated for run in runs)
    for suite in suites:
        first, *others = (run.world.calls for run in runs if run.suite == suite)
        assert first and others == [first] * (len(CONTENDERS) - 1)


async def test_a_dependent_call_must_quote_what_this_run_observed():
    chain = job("short", CHAIN)
    world, earlier_run = World(chain, scale=0), World(chain, scale=0)
    first, second = chain.outline.steps
    seen, remembered = (Seen(text) for text in [await w.search(first.question) for w in (world, earlier_run)])

    answer = await world.search(seen.query(second, 0))
    world.verify(answer)
    for guess in (second.question, remembered.query(second, 0)):
        with pytest.raises(WrongRun, match="does not quote"):
            await world.search(guess)
    with pytest.raises(WrongRun, match="does not quote"):  # even if the contender swallows the error
        world.verify(answer)


async def test_a_later_call_of_a_step_cannot_be_made_first():
    world = World(job("workflow", [[]]), scale=0)
    with pytest.raises(WrongRun, match="does not quote"):
        await world.search("[q0] ref-abcdef-0.0.1")


async def test_an_answer_must_hold_every_final_result():
    world = World(job("short", [[], []]), scale=0)
    found = [await world.search(step.question) for step in world.job.outline.steps]
    world.verify(" ".join(found))
    with pytest.raises(WrongRun, match="should name"):
        world.verify(found[0])


def test_the_model_knows_neither_results_nor_the_length_of_a_list():
    three, nine = (job("research", [[], *[[0]] * width]) for width in (3, 9))
    assert three.outline == nine.outline
    asked = [{"content": model.RESPONDER}, {"content": three.goal}]
    assert not NAME.search(model.reply_to(three.outline, asked).text)


def test_a_graph_that_singles_out_an_item_of_an_unseen_list_is_left_out():
    assert job("fan-out", [[], [0], [0], [0], [1]]) is None


@pytest.mark.parametrize("data", [None, DATA], ids=["seeded", "public"])
def test_every_suite_has_enough_jobs(data):
    if data and not data.exists():
        pytest.skip("no public data")
    assert [len(load(suite, 20, data)) for suite in SUITES] == [20] * len(SUITES)
