"""The stories of `test_random.py`, in which a person calls off whole tracks: during effects, pauses and after kills.

`EFFECT_CASES` sets the number of stories here too.
"""

import os
import threading
from collections import Counter

import pytest

from planner_agent import NoRunError, Patch, PlanError, snapshot, steer
from tests.effects.test_random import THREAD, Story

CASES, BATCH = int(os.environ.get("EFFECT_CASES", 40)), 10


class SteeredStory(Story):
    def play(self):
        self.steers, self.begun, self.steering = 0, {}, threading.Lock()
        """`begun` has, for each track that was called off, how many of its calls had begun by then."""
        self.new_turn()

    def agent_in(self, process):
        act = process.act
        process.act = lambda *args: self.may_steer(0.2) or act(*args)
        self.may_steer(0.4)
        return super().agent_in(process)

    def may_steer(self, chance):
        with self.steering:
            if self.rng.random() > chance:
                return
            cell = self.rng.choice("abc")
            try:
                steer(self.observer, THREAD, self.rng.choice([cell, Patch(drop=[f"{cell}0"])]))
            except (NoRunError, PlanError):
                return
            self.steers += 1
            self.happenings.append(f"called off {cell}")
            begun = snapshot(self.observer, THREAD)["effects"]
            self.begun.setdefault(cell, sum(effect.subtask[0] == cell for effect in begun))

    def replanner(self, state):
        problem, ids = state["contradictions"][0], [subtask.id for subtask in state["plan"].subtasks]
        if problem.kind != "steer":
            return super().replanner(state)
        drop = [id for id in ids if id[0] == problem.observation]
        return Patch(drop=drop, keep=[] if drop else ids[:1])

    def check_what_was_made(self):
        super().check_what_was_made()
        made = Counter(subtask[0] for subtask, _, _ in self.world.log)
        assert all(made[cell] <= begun for cell, begun in self.begun.items()), "an effect began after a steer"

    def check_result(self, result):
        super().check_result(result)
        dealt_with = sum(revision.problems[0].kind == "steer" for revision in result["revisions"])
        assert dealt_with == self.steers, "a steer was lost, or applied twice"


@pytest.mark.parametrize("first", range(0, CASES, BATCH))
def test_no_effect_begins_on_a_track_that_was_called_off(first):
    for seed in range(first, first + BATCH):
        SteeredStory(seed).tell()
