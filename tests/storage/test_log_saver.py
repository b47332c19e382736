"""A remote worker with no database sends its journal's large values to the log, once."""

from secrets import token_hex

import pytest

from planner_agent.concurrency.scope import Scope, drive
from planner_agent.storage.codec import pack, unpack
from planner_agent.storage.journal import Journal

pytest.importorskip("temporalio")


class Log(list):
    def say(self, saved):
        self.append(pack(saved))

    async def deliver(self, loop, saved):
        self.say(saved)


def test_the_next_worker_finds_a_large_value_that_was_sent_once():
    from planner_agent.temporal.saving import LogSaver

    log, scope, answer = Log(), Scope(None), {"page": token_hex(50_000), "note": token_hex(3000)}
    journal = drive(Journal.open(scope, LogSaver(log, []), "one", "run"))
    for question in "abc":
        drive(journal.save_answer(scope, question, answer))

    again = drive(Journal.open(scope, LogSaver(Log(), map(unpack, log)), "one", "run"))

    assert ([again.answer(question) for question in "abc"], again.size) == ([answer] * 3, 3)
    assert len(repr(log)) < 130_000
