"""Code means what it means in Python, which is asked for each expected value."""

import ast
import collections
import copy
import datetime
import decimal
import importlib

import pytest

from planner_agent.plan.code import IMPORTED, MODULES
from planner_agent.sandbox import evaluate

VALUES = {
    "xs": [3, 1, 4, 1, 5],
    "words": ["pear", "Fig", " apple"],
    "d": {"a": 3, "b": 1},
    "rows": [{"name": "a", "n": 3, "tag": "x"}, {"name": "b", "n": 3, "tag": None}, {"name": "c", "n": 0, "tag": "y"}],
    "day": datetime.date(2027, 1, 1),
    "price": decimal.Decimal("1234.55"),
}
CODE = r"""
words[2].strip().title(), "a,b,c".rsplit(",", 1), "7".zfill(3), "한글😀"[::-1], xs[-2:], xs[::2]
f"{1234567.891:,.2f} {0.256:.1%} {42:05d} {'a':*^5} {3.14159:.{xs[0]}f} {words!r} {'é'!a} {day:%d %B %Y} {price:,}"
"{} {n:>4}".format(1, n=2), "%s %.2f" % ("a", 1.005), str([1.0, None]), format(5, "b")
round(2.5), round(2.675, 2), round(1234, -2), -7 // 2, -7 % 3, 2**100, int(" 12 "), math.ceil(2.1)
sorted(rows, key=lambda r: (-r["n"], r["name"])), sorted(words, key=len, reverse=True), max([], default=None)
max(d, key=d.get), sorted(words, key=str.lower), list(map(str.strip, words)), str.upper("a")
list(map(date.fromisoformat, ["2026-01-02"])), list(filter(str.isdigit, "a1")), list(map(d.get, "az"))
{**d, "z": 1}, d | {"a": 0}, dict(zip(words, xs)), list(dict.fromkeys(xs)), [*xs, *d], list(zip(*d.items()))
d.keys() & {"a"}, d.keys() - ["a"], {"a", "z"} - d.keys(), d.keys() == {"a", "b"}, d.keys() >= {"a"}
set().union(*[[1], [2]]), set.intersection(*[{1, 2}, {2}]), {1, 2, 3}.difference([1], [2])
next(r for r in rows if not r["n"]), next((x for x in xs if x > 9), None), next(iter(d)), next(zip(xs, words))
next(r["tag"].upper() for r in rows), any(r["tag"].islower() for r in rows), next(i for i in itertools.count(5))
[y for x in xs if (y := x * 2) > 4], (m[1] if (m := re.search(r"(\d+)", "a12")) else None)
re.findall(r"(\w)(\d)", "a1 b2"), re.split(r"(?<=[.!])\s+", "A. B! C"), re.match("(?P<a>a)(b)?", "a").groupdict()
re.sub("(a)", r"\1x", "a"), re.sub("(?P<x>a)", r"\g<x>\n", "aa", count=1), re.sub("a", "$0", "a")
re.sub(r"\d", lambda m: str(int(m[0]) * 2), "한1b2"), re.compile("(a)|b", re.I).sub(r"[\1]", "Ab")
re.subn("a", "", "aa"), re.match("(a)(b)?", "a").groups(""), re.match("(a)", "a").group(0, 1)
re.findall(r"\w+$", "ab cd\n"), re.findall(r"[$]\d$", "$1\n"), re.findall("a$", "a\na\n", re.M)
json.dumps(rows, indent=1, sort_keys=True), json.loads('[1.0, 12345678901234567890123]')
statistics.mean(xs), statistics.median(d.values()), statistics.stdev(xs), statistics.quantiles(xs, n=4)
Counter(r["n"] for r in rows).most_common(), Counter(words)["none"], functools.reduce(lambda a, b: a * b, xs)
{k: len(list(g)) for k, g in itertools.groupby(rows, key=lambda r: r["n"])}, list(itertools.chain.from_iterable([xs]))
day + timedelta(days=31), (day - date(2026, 12, 25)).days, day.isocalendar()[:2], day.isocalendar().week
timedelta(hours=1.5), timedelta(days=-1.25), timedelta(1, 2, 3), timedelta(days=1) / timedelta(hours=1)
datetime.strptime("March 4, 2026 9:05 PM", "%B %d, %Y %I:%M %p")
datetime.fromisoformat("2026-03-04T05:06Z").timestamp()
price * 3, round(price, 1), price.quantize(Decimal("0.1"), rounding=decimal.ROUND_HALF_UP)
first, *rest = xs ¶ first, rest
t = defaultdict(list) ¶ for r in rows: t[r["n"]].append(r["name"]) ¶ dict(t)
t = dict(d) ¶ del t["a"] ¶ t.update(z=1) ¶ t
g = (x for x in xs) ¶ next(g), next(g), list(g)
def fib(n): return n if n < 2 else fib(n - 1) + fib(n - 2) ¶ fib(10)
try: v = int("x") ¶ except ValueError as e: v = str(e) ¶ v
list = [1] ¶ str = "a" ¶ format = 2 ¶ f"{list} {str} {format:03}"
"""


def in_python(code):
    names = {module: importlib.import_module(module) for module in MODULES} | copy.deepcopy(VALUES)
    for module in (datetime, collections, decimal):
        names |= {name: getattr(module, name) for name in IMPORTED[module.__name__]}
    tree = ast.parse(code)
    tree.body[-1] = ast.Assign([ast.Name("value", ast.Store())], tree.body[-1].value)
    exec(ast.unparse(ast.fix_missing_locations(tree)), names)
    return names["value"]


@pytest.mark.parametrize("line", CODE.strip().splitlines(), ids=lambda line: line[:30])
def test_as_in_python(line):
    code = line.replace(" ¶ ", "\n")

    assert evaluate(code, VALUES) == in_python(code)
