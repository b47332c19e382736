"""A plan means what the same text means as Python, or it is refused. The model is scripted.

`MEANING_CASES=3000 pytest -s tests/plan/test_meaning.py` runs many more programs, and prints the share of refusals.
"""

import os
import random
import re
import time
from collections import Counter
from functools import wraps
from itertools import combinations
from textwrap import indent

import pytest

from planner_agent import Limits, Plan, PlanError, SetupError, create_planner_agent, read_only
from planner_agent.plan.writing import write
from planner_agent.testing import ScriptedModel
from planner_agent.workers.registry import WorkerRegistry
from tests.plan.programs import READS, Program

CASES, BATCH = int(os.environ.get("MEANING_CASES", 40)), 40
MOST_REFUSED = 0.15
MOST_CALLS = 60
REFUSALS = ["run side by side", "is set in a loop", "this block gives nothing", "the list that it goes through"]


class Bench:
    """The tools, with a log of their calls, for Python and for an agent."""

    def __init__(self):
        self.calls, self.effects, self.dawdles = Counter(), [], False

        def logged(read):
            @wraps(read)
            def tool(n):
                log.append((read.__name__, n))
                return read(n)

            return tool

        def put(n: int, site: int, order: str, passes: list) -> int:
            """An effect. Its other arguments say where in the program it is made."""
            if self.dawdles and order:  # so that a call that does not wait for this one overtakes it
                time.sleep(0.03 if site % 2 else 0)
            log.append(("put", n, site, order, tuple(map(tuple, passes))))
            return n % 3

        self.log = log = []
        self.functions = {tool.__name__: tool for tool in [*map(logged, READS), put]}
        self.tools = tools = [tool if tool is put else read_only(tool) for tool in self.functions.values()]
        self.registry, self.model = WorkerRegistry(None, tools), ScriptedModel()
        self.agent = create_planner_agent(self.model, tools, limits=Limits(max_replans=0))

    def as_python(self, source):
        self.log.clear()
        self.dawdles, names = False, dict(self.functions)
        exec(source, names)
        return names["values"], list(self.log)

    def read(self, text):
        reader = self.registry.reader(())
        reader.feed(text)
        reader.close()
        plan = reader.plan("Go")
        self.registry.check(plan, (), Limits())
        return plan

    def as_plan(self, text):
        self.log.clear()
        self.dawdles, self.model.plan = True, text
        result = self.agent.invoke({"goal": "Go"})
        assert result["status"] == "done", result["reason"]
        assert not [call for call in self.model.calls if call.role == "worker"]
        return result["results"]["values"].value, list(self.log)

    def compare(self, source):
        """Raises `PlanError` if the program is refused, which is before anything has run."""
        values, calls = self.as_python(source)
        written = write(self.read(f"{source}\nend"))
        for text in (f"{source}\nend", written):
            try:
                got, made = self.as_plan(text)
                assert got == values
                assert Counter(made) == Counter(calls)
                check_order(made, calls)
            except AssertionError as error:
                error.add_note(f"{source}\n\n{'It' if text is written else 'Read, it'} is written as\n{written}")
                raise


def check_order(made, as_in_python):
    effects = [call for call in dict.fromkeys(as_in_python) if call[0] == "put" and call[3]]
    for first, second in combinations(effects, 2):
        passes = {number: values for number, *values in first[4]}
        is_same_pass = all(passes.get(number, values) == values for number, *values in second[4])
        if first[3] == second[3] and first[2] != second[2] and is_same_pass:
            assert made.index(first) < made.index(second), f"{second} overtook {first}"


@pytest.fixture(scope="module")
def bench():
    return Bench()


@pytest.mark.parametrize("first", range(0, CASES, BATCH))
def test_a_plan_means_what_python_means(bench, first):
    outcomes = Counter()
    for seed in range(first, first + BATCH):
        source = Program(random.Random(seed)).source
        if len(bench.as_python(source)[1]) > MOST_CALLS:
            continue
        try:
            bench.compare(source)
            outcomes["same"] += 1
        except PlanError as error:
            assert any(why in error.problems[0] for why in REFUSALS), source
            outcomes["refused"] += 1
    print(dict(outcomes))
    assert outcomes["refused"] <= MOST_REFUSED * outcomes.total()


CALLS = ["values = job()", "values = [job() for _ in nums(0)[:2]]", "values = [job() if num(n) else 0 for n in [0, 3]]"]


@pytest.mark.parametrize("line", CALLS)
def test_calling_a_saved_plan_means_what_calling_a_function_means(bench, line):
    compared = 0
    for seed in range(CASES // 3):
        function = f"def job():\n{indent(Program(random.Random(seed)).source, '    ')}\n    return values"
        values, calls = bench.as_python(f"{function}\n{line}")
        try:
            agent = create_planner_agent(None, [*bench.tools, Plan.parse(function)])
        except (PlanError, SetupError):
            continue
        if len(calls) <= MOST_CALLS:
            bench.log.clear()
            result = agent.invoke({"plan": Plan.parse(line)})
            assert result["status"] == "done", f"{function}\n{result['reason']}"
            assert (result["results"]["values"].value, Counter(bench.log)) == (values, Counter(calls)), function
            compared += 1
    assert compared >= CASES // 6


def in_full(source):
    """`act(x)` stands for an effect whose place in the program does not matter."""
    return re.sub(r"act\((\w+)\)", r'put(\1, 0, "", [])', source)


SAME = {
    "a nested continue": "for i in nums(0):\n if i > 0:\n  if i == 2:\n   continue\n  act(i)\n act(9)\nvalues = 1",
    "a continue in an else": "for i in nums(0):\n if i:\n  act(i)\n else:\n  continue\n act(9)\nvalues = 1",
    "a sum in a pass": "for i in nums(0):\n t = 0\n for j in nums(i):\n  t += j\n act(t)\nvalues = 1",
    "a sum over a reply": "t = 0\nfor i in nums(0):\n t += i\nvalues = t + 1",
    "a filter that reads the list": "out = []\nfor i in nums(1):\n if i not in out:\n  out.append(i)\nvalues = out",
    "an item that reads the list": "out = []\nfor i in nums(1):\n out.append(len(out))\nvalues = out",
    "adding a list": "out = []\nfor i in nums(0):\n out += [num(i)]\nvalues = out",
    "a chained comparison": "values = [1 < 0 < act(1), 0 < 1 < act(2)]",
    "named effects in a pass": "for i in [1]:\n a = put(i, 1, 'for', [])\n b = put(i, 2, 'for', [])\nvalues = 1",
    "named effects in a branch": "if num(0):\n a = put(0, 1, 'if', [])\n b = put(0, 2, 'if', [])\nvalues = [a, b]",
    "a starred name": "a, *b, c = nums(0)\nvalues = [a, b, c]",
    "a search with no effects": "values = any(num(i) > 9 for i in nums(0))",
    "a sum of replies": "t, n = 0, 0\nfor i in nums(0):\n if not i:\n  continue\n t += act(i)\n n += 1\nvalues = t, n",
    "a dict of replies": "v = {}\nfor i in nums(0):\n for j in nums(i):\n  v[j] = v.get(j, 0) + num(i)\nvalues = v",
    "a sum of replies in a pass": "for i in nums(0):\n t = 0\n for j in nums(i):\n  t += num(j)\n act(t)\nvalues = 1",
    "the best reply": "v = 0, 0\nfor i in nums(0):\n n = num(i)\n if n > v[0]:\n  v = n, i\nvalues = v",
    "distinct replies": "v = []\nfor i in nums(1):\n n = num(i)\n if n not in v:\n  v.append(n)\nvalues = v",
    "a reply put in a dict": "v = row(1)\nv['n'] = num(v['id'])\ndel v['id']\nvalues = v",
    "a dict updated with a reply": "v = {'id': 2, 'z': 1}\nv.update(row(v['id']))\nvalues = v",
    "a choice of lists": "a, b = [], []\nfor i in nums(0):\n (a if i else b).append(i)\nvalues = a, b",
    "a loop over names": "a, b, n = [], [], 0\nfor each in (a, b):\n each.append(1)\n n += 1\nvalues = a, b",
    "a tool as a key": "values = max(nums(0), key=num), sorted(nums(0), key=lambda i: -num(i), reverse=True)",
    "a key and a default": "values = min([], key=num, default=7)",
    "a tool in map and filter": "values = list(map(num, filter(lambda i: num(i) > 1, nums(0))))",
    "unpacking": "a, b = map(int, '3-4'.split('-'))\n(k, v), *_ = row(a).items()\nc, = {b}\nvalues = k, v, c",
    "a def": "def 배(x: int, k=2):\n x += 1\n if x > 2:\n  return x * k\n return 0\nvalues = num(배(1)), 배(3)",
    "imports": "from math import ceil as up\nimport datetime as dt\nvalues = up(num(1) / 2), dt.date(2026, 1, 2).day",
    "a pattern": "import re\np = re.compile('[0-9]')\nvalues = [p.findall(str(row(i))) for i in nums(0)]",
    "a value before its key": "d = {}\nfor i in [1]:\n d[put(i, 2, 'f', [])] = put(i, 1, 'f', [])\nvalues = d",
    "a number under two names": "x = num(0)\ny = x\nx += num(2)\nvalues = x, y",
    "a def with a builtin's name": "def round(x):\n return 7\nvalues = round(num(1))",
    "our names": "def text(x):\n return x + 1\nany = lambda x: 7\nvalues = text(num(1)), any(num(i) for i in [])",
    "an import with a builtin's name": "from math import pow, floor as round\nvalues = str(pow(2, num(1))), round(2.7)",
    "a lambda in a pass": "v = []\nfor i in nums(0):\n max = lambda x: 7\n v.append(num(max([i])))\nvalues = v",
    "a def named list": "list = lambda x: [7]\nout = []\nout.extend(nums(0))\nvalues = out",
    "a builtin's name for its value": "max = max(nums(0), key=num)\nvalues = max",
    "unpacking a dict": "a, b = row(1)\nvalues = [num(len(k + v)) for k, v in ['ab', 'cd']], a, b",
    "a key that a pass adds": "v = {}\nfor i in nums(1):\n v.setdefault(i, 0)\n v[i] += act(i)\nvalues = v",
    "keys that are there": "v = {1: [0]}\nfor i in nums(1):\n v[i].append(act(i))\n v[i][1] += act(2)\nvalues = v",
    "a Counter": "from collections import Counter\nv = Counter()\nfor i in nums(1):\n v[i] += act(i)\nvalues = v",
    "a star at the start": "*a, b = nums(1)\nvalues = a, b",
    "a set and its replies": "s = {9, 10, 8}\nr = [num(i) for i in s]\nvalues = dict(zip(s, r))",
    "a change of an item": "v = {'a': []}\nv['a'].append(num(1))\nvalues = v",
    "subtracting": "from collections import Counter\nv = Counter([1])\nv.subtract(nums(1))\nvalues = dict(v)",
    "a change of a copy": "d = row(1)\ne = dict(d)\ne['id'] = 9\nvalues = d, e",
    "the clock": "from datetime import datetime\nfor i in [1]:\n t = datetime.now()\n num(t == t)\nvalues = 1",
    "a def used in a loop": "k, t = 2, 0\nf = lambda x: x * k\nfor i in nums(0):\n t += f(num(i))\nvalues = t",
    "items of a copy": "rs = [row(1)]\nids = [r['id'] for r in rs]\nc = rs[:]\nc.append(1)\nvalues = rs, ids",
}
REFUSED = {
    "x = 4\nfor i in nums(0):\n if i:\n  x = 9\n act(x)": "cannot read another's x",
    "ok = 0\nfor i in nums(0):\n if not ok:\n  ok = act(i)": "cannot read another's ok",
    "out = []\nfor i in nums(1):\n if i not in out:\n  out.append(act(i))": "cannot read another's out",
    "xs = nums(0)\nfor i in xs:\n if i > 1:\n  xs.append(act(i))": "the list that it goes through",
    "for r in [nums(0)]:\n r.append(act(1))": "cannot change its items",
    "n = 7\nfor n in nums(0):\n act(n)\nact(n)": "n is set in a loop",
    "xs = nums(0)\nys = xs\nxs.append(9)\nvalues = ys": "ys holds xs",
    "rs = [row(1)]\nr = rs[0]\nr['id'] = 9\nvalues = rs": "rs holds r",
    "xs = nums(0)\nx = num(xs.pop())": "change in place cannot be made",
    "a = 1\nf = lambda x: x + a\na = 2\nvalues = f(1)": "f uses a, which has changed",
    "a = any(act(i) for i in nums(0))": "`any` cannot stop calls",
    "t = 0\nfor i in nums(0):\n t += i\n act(t)": "cannot read another's t",
    "rs = [row(1)]\nsome = [r for r in rs]\nfor r in some:\n r['id'] = 9\nvalues = rs": "rs holds some",
    "rs = [row(1)]\nr = max(rs, key=len)\nr['id'] = 9\nvalues = rs": "rs holds r",
    "d = {1: []}\nfor i in nums(0):\n g = d[1]\n g.append(num(i))\nvalues = d": "d holds g",
    "out = []\nfor i in nums(0):\n r = []\n out.append(r)\n r.append(num(i))": "after it was put elsewhere",
    "a, b = [], []\nfor i in nums(0):\n (a if num(i) else b).append(i)": "change in place cannot be made",
    "g = iter(nums(0))\nvalues = next(g)": "g is a list once its line has run",
    "f = lambda: act(1)": "cannot call a tool",
    "match 1:\n case 0:\n  act(1)": "as Python's `if`",
    "t = 0\ndef f(x):\n return x + t\nfor i in nums(0):\n t += num(f(i))": "f uses t, which has changed",
    "t = 0\nf = lambda x: x + t\nfor i in nums(0):\n t += f(i)": "f uses t, which has changed",
    "g = lambda: 1\nf = lambda: g()\ng = lambda: 2\nvalues = f()": "f uses g, which has changed",
    "f = lambda x: 1\ndef f(x):\n return x and f(x - 1)": "cannot call itself",
    "def f(a):\n b = (a := 2)\n return a": "can hold only assignments",
    "k = 9\nvalues = list(map(lambda i, *, k=2: num(i) + k, [1]))": "cannot call a tool",
    "x = [1]\ny = x\nfor i in nums(0):\n x[0] = i\n num(y[0])": "y holds x",
    "x = []\ny = x\nx += nums(1)\nvalues = y": "y holds x",
    "x = {}\ny = x\nfor i in nums(0):\n y |= row(i)\nvalues = x": "x holds y",
    "a = b = []\na.append(num(1))\nvalues = b": "b holds a",
    "a = []\nd = {'k': a}\na.append(num(1))\nvalues = d": "d holds a",
    "a, b = [], []\nc, d = a, b\na.append(num(1))\nvalues = c": "c holds a",
    "x = [1]\ny = x\nz = x\ny.append(2)\nvalues = z": "z holds y",
    "t = 0\nfor i in nums(0):\n for i in [5]:\n  t += i\n act(i)": "i is set in a loop",
    "_change, t = 5, 0\nfor i in nums(0):\n t += num(i) + _change": "cannot read another's t",
    "def map(f, xs):\n return 7\nvalues = map(num, [1])": "not the builtin here",
    "sorted = lambda xs, key: 7\nvalues = sorted([1], key=lambda i: num(i))": "cannot call a tool",
    "filter = num(1)\nvalues = filter(num, [1])": "not the builtin here",
    "values = [max([1], key=num) for max in [min]]": "not the builtin here",
    "k = 1\nround = lambda x: k\nk = 2\nvalues = round(1)": "round uses k, which has changed",
    "if num(0):\n max = lambda x: 7\n act(2)": "outside any block",
    "check = lambda x: 7\nassert num(1)\nact(2)": "`assert` stands for `check`",
    "rs = [row(1), row(2)]\na, b = rs\na['id'] = 9\nvalues = rs": "rs holds a",
    "d = row(1)\nx = d.get('parts')\nx.append(1)\nvalues = d": "d holds x",
    "d = row(1)\ne = d.copy()\ne['parts'][0] = 9\nvalues = d": "d holds e",
    "rs = [row(1)]\nmore = rs + [row(2)]\nmore[0]['id'] = 9\nvalues = rs": "rs holds more",
    "y = 5\na = num(1) and (y := num(2))": "y has a value already",
}


@pytest.mark.parametrize("source", SAME.values(), ids=SAME)
def test_these_mean_the_same(bench, source):
    bench.compare(in_full(source))


@pytest.mark.parametrize(("source", "why"), REFUSED.items(), ids=REFUSED.values())
def test_what_would_mean_something_else_is_refused(bench, source, why):
    with pytest.raises(PlanError, match=why):
        bench.read(f"{in_full(source)}\nend")


@pytest.mark.parametrize("line", ["a, b = xs", "a, b = xs[:3]", "a, = nums(0)", "a, b = nums(0)", "a, b = *xs, 1"])
def test_unpacking_too_many_values_fails_before_the_effect(bench, line):
    bench.log.clear()
    bench.model.plan = in_full(f"xs = nums(0)\n{line}\nact(a)\nend")

    result = bench.agent.invoke({"goal": "Go"})

    assert ("too many values" in result["results"]["a"].error, result["effects"]) == (True, [])


def test_an_effect_waits_for_all_of_the_checks_that_it_goes_through(bench):
    source = 'xs = nums(0)\noks = [check(x > 0, "some") for x in xs]\nput_ = [act(x) for x, ok in zip(xs, oks)]\nend'

    assert bench.read(in_full(source))["put_"].depends_on == ["oks"]
