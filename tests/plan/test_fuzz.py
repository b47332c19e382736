"""The reader on damaged plans: it reads them the same in any pieces, and only ever refuses with `PlanError`."""

import random
import re
import time
import warnings
from itertools import cycle

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from planner_agent import PlanError
from planner_agent.plan.calls import Signature, Vocabulary
from planner_agent.plan.names import Before
from planner_agent.plan.wire import Reader
from planner_agent.plan.writing import write
from tests.plan.programs import READS, Program
from tests.plan.test_wire import DRESSED, TOOLS

VOCABULARY = Vocabulary(
    TOOLS
    | {read.__name__: Signature(read.__name__, ["n"], effects=False) for read in READS}
    | {"put": Signature("put", ["n", "site", "order", "passes"])}
)
WHOLE_LANGUAGE = """\
ids = nums(1)
rows = [row(i).otherwise(None) for i in ids if i > 0]
check(len(rows) < 9, "few")
pages = table(last["next"] if last else 0).until(not last["next"], every=2, at_most=5)
notes = [ask(f"Sum up {r['id']!r:>{3}}", r) for r in rows]
why = task("Find out", rows, given={"n": 1}).assumes("it is so").by("clerk").returns({"type": "array"}).partial()
sent = put(item).each(ids).then("Go on").after(why)
put(1).otherwise(put(error))
key = lambda r: r.id
for r in sorted(rows, key=key):
    if not r: continue
    put(r.id)
best = code("x = ids\\nx")
answer = f"{len(sent)} were sent"
"""
WORDS = [
    *"\n\r\t\f\0\ufeff\u2028\xa0 .,:;=()[]{}\"'`*#\\-_1",
    *["\n    ", "\nend\n", "\nelse:\n    ", "\nanswer = ", "answer:", '"""', 'f"', "```\n", "<think>", "</think>"],
    *[" if ", " for x in ", " and ", "lambda: ", "await ", "yield ", " := ", "...", "b''", "1j", "1e999", "**"],
    *["continue", "break", "pass", "del ", "assert ", "try:", "while ", "async ", "import ", "return ", "class "],
    *["item", "last", "error", "ref(", "text(", "code(", "zip(", "print(", "recall(", "drop(", "keep(", "redo("],
    *["task(", "ask(", "check(", "put(", ".each(", ".until(", ".otherwise(", ".append(", "_field_0_", "_target_"],
    *["\\ud800", "\ud800", "\\x00", "날씨", "😀"],
]


def damaged(rng):
    sources = [WHOLE_LANGUAGE, rng.choice(list(DRESSED.values())), f"{Program(rng).source[:600]}\nend"]
    tokens = re.findall(r"\w+|\s+|.", rng.choice(sources))
    for _ in range(rng.choice([0, 1, 1, 2, 3, 8])):
        at, other = rng.randint(0, len(tokens)), rng.randint(0, len(tokens))
        new = rng.choice([[], [rng.choice(WORDS)], [rng.choice(WORDS)], tokens[other : other + rng.randint(1, 12)]])
        tokens[at : at + rng.choice([0, 0, 1, 1, 5])] = new
    return "".join(tokens)


def outcome(text, sizes=(10**9,), before=None):
    """The subtasks that are given on the way, and what it all comes to."""
    reader, streamed, start = Reader(VOCABULARY, ["sales"], before), [], 0
    for size in cycle(sizes):
        streamed += reader.feed(text[start : start + size])
        if (start := start + size) >= len(text):
            break
    try:
        reader.close()
        whole = write(reader.patch if before else reader.plan("Go"))
    except PlanError as error:
        whole = error.problems
    return repr(streamed)[:-1], whole, reader.answer, reader.remember


def failed_before():
    reader = Reader(VOCABULARY)
    reader.feed(WHOLE_LANGUAGE)
    plan = reader.plan("Go")
    statuses = dict(zip((each.id for each in plan.subtasks), cycle(["done", "failed", "pending"]), strict=False))
    return Before(plan, statuses, {"xs": "xs@1"}, is_repair=True)


def check(text, sizes, cut, before=None):
    with warnings.catch_warnings(action="ignore"):  # Python's parser warns of odd code
        whole = outcome(text, before=before)
        assert outcome(text, sizes, before) == whole
        assert whole[0].startswith(outcome(text[:cut], before=before)[0]), "a prefix gave a subtask of its own"


@settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.integers(0, 10**9).map(random.Random).map(damaged) | st.lists(st.sampled_from(WORDS)).map("".join) | st.text(),
    st.lists(st.integers(1, 30), min_size=1, max_size=4),
    st.floats(0, 1),
    st.sampled_from([None, failed_before()]),
)
def test_any_text_reads_the_same_in_any_pieces(text, sizes, share, before):
    check(text, sizes, int(len(text) * share), before)


def lines(template, count):
    return "".join(template.format(n=n, before=n - 1) for n in range(1, count + 1))


EXPLOSIVE = {
    "lambdas": "f0 = lambda: 1\n" + lines("f{n} = lambda: f{before}() + f{before}()\n", 40) + "a = put(f40())",
    "variables": "if num(1):\n    v0 = 1\n" + lines("    v{n} = v{before} + v{before}\n", 40) + "    put(v40)",
    "continues": "for x in nums(1):\n" + lines("    if x:\n        if num({n}): continue\n", 40) + "    put(x)",
    "conditions": "a = " + "(num(1) and " * 30 + "num(2)" + ")" * 30,
    "choices": "a = " + "(1 if " * 30 + "num(2)" + " else num(3))" * 30,
    "first operands": "a = " + "(" * 30 + "num(2)" + " and num(1))" * 30,
    "many operands": "a = " + " or ".join(["num(1)"] * 3000),
    "comparisons": "a = " + " < ".join(["num(1)"] * 3000),
    "fallbacks": "a = put(1)" + ".otherwise(put(2))" * 30,
    "inner fallbacks": "a = " + "put(" * 20 + "1" + ").otherwise(put(2))" * 20,
    "eaches": "a = " + "put(item).each([" * 12 + "1" + "])" * 12,
    "loops": "a = " + "[" * 12 + "put(x)" + " for x in nums(1) if x]" * 12,
    "blocks": "".join(f"{' ' * n}for x{n} in nums(1):\n{' ' * n} put(x{n})\n" for n in range(15)),
    "appends": "out = []\nif num(1):\n" + lines("    if num({n}): out.append({n})\n", 40),
    "a wide statement": "a = [" + "put(1), " * 5000 + "]",
    "many lines": "put(1)\n" * 3000,
    "spaces": "a = put(1)\n" + " " * 200_000 + "x",
    "braces": 'a = put("' + "{a." * 30_000 + '")',
    "a block's head": "if " + "a[" * 50_000,
    "an index": "a" + "[]" * 50_000,
}


@pytest.mark.parametrize("text", EXPLOSIVE.values(), ids=EXPLOSIVE)
@pytest.mark.timeout(60)
def test_a_short_text_cannot_take_long(text):
    began = time.process_time()
    outcome(f"{text}\nend", [16])

    assert time.process_time() - began < 5
