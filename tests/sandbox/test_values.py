"""Values on their way into the sandbox, and out of it."""

import enum
import math
import threading
import time
from collections import namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal
from types import MappingProxyType, SimpleNamespace
from uuid import UUID
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pytest
from langgraph.checkpoint.memory import InMemorySaver
from pydantic import BaseModel, computed_field

from planner_agent import Subtask, create_planner_agent
from planner_agent.testing import ScriptedModel


class Status(enum.Enum):
    OPEN = "open"


@dataclass(slots=True)
class Line:
    price: Decimal


class Order(BaseModel):
    id: UUID
    status: Status
    lines: list[Line]

    @computed_field
    def size(self) -> int:
        return len(self.lines)


def test_objects_become_data_whose_fields_read_either_way(value):
    order = Order(id=UUID(int=1), status=Status.OPEN, lines=[Line(Decimal("0.10")), Line(Decimal("0.20"))])
    code = "[(o.id, o['status'], o.size, sum(x.price for x in o.lines), getattr(o, 'size', 0)) for o in orders]"

    assert value(code, orders=[order]) == [(str(order.id), "open", 2, Decimal("0.30"), 2)]


def test_other_containers_become_data(value):
    things = [namedtuple("Point", "x")(1), SimpleNamespace(x=2), MappingProxyType({"x": 3}), {"x": 4, 5: 6}]

    assert value("[thing.x for thing in things] + numbers", things=things, numbers=range(2)) == [1, 2, 3, 4, 0, 1]


def test_values_come_back_as_they_went_in(value):
    plain = [1, 1.0, 0.1 + 0.2, 1e-320, 10**30, True, None, "한\0\u2028😀", math.inf, {"": []}]
    other = [(1, 2), {1: 2}, {3}, b"\xff", Decimal("1.10"), date(2026, 1, 2), timedelta(1), math.nan]

    for given in (plain, other, *([each] for each in other)):
        assert repr(value("[x for x in given]", given=given)) == repr(given)


def test_numpy_and_pandas_values_become_data_and_what_is_missing_none(value):
    day = datetime(2026, 1, 2)
    table = pd.DataFrame({"n": [1, 2], "x": [0.5, np.nan], "at": [day, pd.NaT], "k": pd.array([3, None], "Int64")})
    scalars = [np.int64(1), np.float64(0.5), np.bool_(True), np.datetime64(day, "ns"), pd.Timestamp(day), pd.NaT]
    others = [np.array([[1], [2]]), table["x"], pd.Timedelta(days=1), table.groupby("n")[["k"]].count()]

    assert value("list(table)", table=table) == [
        {"n": 1, "x": 0.5, "at": day, "k": 3},
        {"n": 2, "x": None, "at": None, "k": None},
    ]
    assert repr(value("list(scalars)", scalars=scalars)) == repr([1, 0.5, True, day, day, None])
    assert value("list(others)", others=others) == [
        [[1], [2]],
        [0.5, None],
        timedelta(1),
        [{"n": 1, "k": 1}, {"n": 2, "k": 0}],
    ]


def test_what_is_no_data_is_refused_and_not_described(error):
    loop, deep = [], []
    loop += [loop, loop]
    for _ in range(300):
        deep = [deep]

    assert "contains itself" in error("len(x)", x=loop)
    assert "nested more than" in error("len(x)", x=deep)
    assert "is not data" in error("str(x)", x=threading.Lock())


def test_a_result_that_is_cyclic_or_too_deep_is_refused(error):
    assert "contains itself" in error("x = []\nx.append(x)\nx")
    assert "too deeply" in error("x = 0\nfor _ in range(5000):\n    x = {'a': x}\nx")


def test_lazy_objects_leave_as_lists(value):
    code = "{'all': [d.keys(), d.items(), range(2), map(abs, [-1]), itertools.chain([1]), iter([2]), f'{d.keys()}']}"

    assert value(code, d={"a": 1}) == {"all": [["a"], [("a", 1)], [0, 1], [1], [1], [2], "['a']"]}


@pytest.mark.parametrize("code", ["lambda: 1", "[len]", "{'p': re.compile('a')}", "str(re.search('a', 'a'))"])
def test_other_objects_do_not_leave(error, code):
    assert "is not data" in error(code)


def test_a_later_line_can_use_a_counter_a_defaultdict_or_a_match(run, thread):
    plan = """
counts = Counter(words)
groups = defaultdict(list)
totals = defaultdict(int)
for word in words:
    groups[len(word)].append(word)
    totals[word] += 1
m = re.search("(?P<first>a)(b)", words[0])
answer = f"{counts.most_common(1)[0][0]} {len(groups[2]) + totals['z']} {m.group(2) if m else ''} {m.groupdict()}"
"""
    agent = create_planner_agent(ScriptedModel(plan=plan), [], checkpointer=InMemorySaver())

    result = run(agent, {"goal": "Count", "inputs": {"words": ["ab", "c", "ab"]}}, thread)

    assert result["answer"] == "ab 2 b first: a"


def test_a_match_can_be_a_condition(carry_out):
    results = carry_out(*(Subtask(id=id, task="Say", compute="1", when=f"re.search('a', '{id}')") for id in "ab"))

    assert [results[id].taken for id in "ab"] == [True, False]


def test_a_wrong_guess_shows_the_real_shape(error):
    reply = {"note": "x" * 1000, "orders": [{"id": 1, "total": 2.5}] * 3}

    assert "orders: [3 of {id: int, total: float}]" in error("sum(o.total for o in reply['items'])", reply=reply)
    assert 'list of 3, 1 of them None, such as {"id": 1}' in error("rows.id", rows=[None, {"id": 1}, {"id": 2}])


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs tzset")
@pytest.mark.parametrize("zone", ["Asia/Seoul", "America/New_York", "XYZ-13"])
def test_the_clock_is_the_hosts(value, zone):
    try:
        with pytest.MonkeyPatch.context() as patch:
            patch.setenv("TZ", zone)
            time.tzset()
            before = datetime.now()
            now, summer = value("datetime.now(), datetime.fromtimestamp(1782907200)")

            assert before <= now <= datetime.now()
            assert summer == datetime.fromtimestamp(1782907200)
    finally:
        time.tzset()


def test_a_datetime_keeps_its_zone_across_a_change_of_the_clocks(value):
    at = datetime(2026, 3, 7, 12, tzinfo=ZoneInfo("America/New_York"))
    later = at + timedelta(days=2)
    code = """
moved = at
moved += timedelta(days=2)
[moved.isoformat(), (at + timedelta(days=2)).isoformat(), at.replace(day=9).isoformat(),
 utc.astimezone(at.tzinfo).isoformat(), (later - at).days, later - timedelta(days=2) == at, moved]
"""

    *texts, days, is_back, moved = value(code, at=at, later=later, utc=later.astimezone(UTC))

    assert texts == ["2026-03-09T12:00:00-04:00"] * 4
    assert (days, is_back, moved, moved.tzinfo) == (2, True, later, at.tzinfo)


SEOUL = datetime(2027, 1, 2, tzinfo=ZoneInfo("Asia/Seoul"))
LIKE_ROWS = {
    "models": lambda n: Order(id=UUID(int=n), status=Status.OPEN, lines=[Line(Decimal(n))]),
    "dataclasses": lambda n: Line(Decimal(n)),
    "dicts": lambda n: {"it's": n, "on": date(2027, 1, 2), "at": SEOUL, "tags": (n,)},
    "flat dicts": lambda n: {"id": n, "on": date(2027, 1, 2)},
    "wide dicts": lambda n: {f"c{column}": Decimal(n) for column in range(300)},
}


@pytest.mark.parametrize("row", LIKE_ROWS.values(), ids=LIKE_ROWS)
def test_many_like_rows_give_what_few_do(value, row):
    rows = list(map(row, range(120)))
    in_halves = value("a + b", a=rows[:60], b=rows[60:])

    assert repr(value("rows + []", rows=rows)) == repr(value("page.rows + []", page={"rows": rows})) == repr(in_halves)


def test_so_does_a_long_frame_with_dates(value):
    frame = pd.DataFrame({"n": range(120), "on": pd.date_range("2027-01-01", periods=120)})

    assert value("sum(r.n for r in frame if r.on.month == 1)", frame=frame) == sum(range(31))
