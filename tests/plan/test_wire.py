"""The form in which models write plans: what is accepted, what is named as a fault, and when."""

import warnings
from itertools import cycle
from math import inf

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from pydantic import BaseModel

from planner_agent import Patch, PlanError, Ref, Subtask, Text
from planner_agent.plan.calls import Vocabulary
from planner_agent.plan.wire import Reader, Signature
from planner_agent.plan.writing import write

TOOLS = {
    "search": Signature("search", ["query", "limit"]),
    "route": Signature("route", ["from", "to"]),
    "tool_1": Signature("검색", ["말"]),
}


class Row(BaseModel):
    name: str


def read(text, sizes=(10**9,)):
    reader, given, start = Reader(Vocabulary(TOOLS, {"Row": Row}), ["sales"]), [], 0
    for size in cycle(sizes):
        given += reader.feed(text[start : start + size])
        if (start := start + size) >= len(text):
            break
    reader.close()
    assert given == reader.subtasks[: len(given)]  # nothing is given in one shape and kept in another
    return reader


A, B = 'a = search(query="x")', 'b = task("Sum up").after(a)'
DRESSED = {
    "fence": f"```python\n{A}\n{B}\nend\n```",
    "end after the fence": f"```\n{A}\n{B}\n```\nend",
    "fence in place of end": f"Here it is:\n```text\n{A}\n{B}\n```\n",
    "a fence each": f"First search.\n```\n{A}\n```\nThen sum it up.\n```\n{B}\nend\n```",
    "prose around": f"Sure! I'll call `search(query)` first (it's cheap).\n\n{A}\n{B}\nend\n\nThat's all (I think",
    "explained afterwards": f"{A}\n{B}\nend\n- `{A}` finds it\nanswer: 42",
    "thinking": f'<think>\nz = search(query="no")\nanswer: no\nend\n</think>{A}\n{B}\nend',
    "numbered": f"1. {A}\n2) {B}\n3. end",
    "steps": f"**Step 1:** {A}\nStep 2: {B}\nEND",
    "bullets": f"- {A}\n* {B}\n- End.",
    "bold": f"**{A}**\n**b**{B[1:]}\n**end**",
    "inline code": f"1. `{A}` - finds it\n2. `b` = `{B[4:]}`\n`end`",
    "headings": f"## Plan\n**Research**\n{A}\n---\nThen write:\n{B}\nend",
    "tags": f"<plan>\n{A}\n{B}\nend\n</plan>",
    "comments": f"# first (of two\n{A}  # it's cheap (\n// second\n{B}\nend  # of the plan",
    "separators": f"{A};\n{B},\nend()",
    "windows": f"\ufeff{A}\r\n\r\n{B}\r\nend\r\n",
    "continued": f'{A}\nb = task("Sum up")\n\n    # wait\n    .after(a)\nend',
    "backslash": f'{A}\nb = task("Sum up") \\\n    .after(a)\nend',
    "bracketed": f'{A}\nb = (\n    task(\n        "Sum up",  # (\n    )\n    .after(a)\n)\nend',
    "keywords": f'{A}\nb = task("Sum up", depends_on=[a]).after(ids=["a"])\nend',
}


@pytest.mark.parametrize("sizes", [[1], [7], [10**9]])
@pytest.mark.parametrize("text", DRESSED.values(), ids=DRESSED)
def test_a_plan_reads_the_same_however_it_is_dressed(text, sizes):
    assert read(text, sizes).subtasks == [
        Subtask(id="a", task='search(query="x")', tool="search", args={"query": "x"}),
        Subtask(id="b", task="Sum up", depends_on=["a"]),
    ]


@pytest.mark.parametrize(
    ("line", "fields"),
    [
        ('a = search("x", 3)', {"args": {"query": "x", "limit": 3}}),
        ("a = route(from_='here', to=null)", {"args": {"from": "here", "to": None}}),
        ('a = 검색("x")', {"tool": "검색", "args": {"말": "x"}}),
        ('a = tool_1("x")', {"tool": "검색", "args": {"말": "x"}}),
        ('a = functions.search("x")', {"tool": "search"}),
        ("search = search(route)", {"id": "search", "tool": "search", "args": {"query": Ref("route")}}),
        ("end = route(\n  start,\n  end_\n)", {"id": "end", "needs": ["start", "end_"]}),
        ('answer = task("Say it").answer()', {"id": "answer", "final": True}),
        ('2 = task(f"Use {1}", 3)', {"id": "2", "depends_on": ["1", "3"]}),
        ('a = task("""Write:\n# it\'s "so" (\n\nend\n.x""")', {"task": 'Write:\n# it\'s "so" (\n\nend\n.x'}),
        ('a = search(b + " age")', {"args": {"query": Text(Ref("b"), " age")}}),
        ('a = search(f"{b["name"]}!")', {"args": {"query": Text(Ref("b", "name"), "!")}}),
        ("a = search(b[-1].name)", {"args": {"query": Ref("b", -1, "name")}}),
        ('a = search("{b} $b #1 `c` //")', {"args": {"query": "{b} $b #1 `c` //"}, "needs": []}),
        (r'a = route("\d C:\Users \ud83d\ude00", r"\d\n")', {"args": {"from": "\\d C:\\Users 😀", "to": r"\d\n"}}),
        ('a = search("x").then("One.").then("Two.")', {"task": "One. Two.", "follow_up": True}),
        ('a = task(f"Vet {item}", sales).each(b)', {"task": "Vet <item>", "needs": ["b"]}),
        ('a = task("Vet").returns(Row)', {"output_schema": Row}),
    ],
)
def test_what_a_statement_means(line, fields):
    with warnings.catch_warnings(action="error"):
        (subtask,) = read(f"{line}\nend", [1]).subtasks

    assert {name: getattr(subtask, name) for name in fields} == fields


@pytest.mark.parametrize(
    ("text", "named"),
    [
        ("{}", "no line of the form"),
        ("I would search for it.", "no line of the form"),
        ("answer:  ", "Nothing follows"),
        (f"{A}\n", "without its last line"),
        (f"```\n{A}\n", "without its last line"),
        (f"```\n{A}\n```\nNext:", "without its last line"),
        (f"{A}\nThen book the table.\nend", "`Then book the table.`"),
        (f"{A}\nanswer: probably 42\nend", "`answer: probably 42`"),
        (f"{A}\nend\nAlso:\n{B}", "after `end`"),
        (f'z: search(query="y")\n{A}\nend', "begins with `id = `"),
        (f"{A}\nIf it rains:\n    {B}\nend", "Python's `if`"),
        (f"{A}\n...\nend", "Cannot read"),
        (f"`{A}` `.after(b)`\nend", "Cannot read"),
        (f'a = search("x"\n{B}\nend', "bracket is never closed"),
        ('a = search("x"))\nend', "not open"),
        ('a = task("""x)\nend', "quote is never closed"),
        ("a = search(the weather)\nend", "double quotes"),
        ('a = search("x", query="y")\nend', "given twice"),
        ('a = search("x", 1, 2)\nend', "only these arguments: query, limit"),
        ('a = serch("x")\nend', "Did you mean 'search'?"),
        ("a = search(**b)\nend", "name each argument"),
        ('a = task("x", each=b)\nend', "write task("),
        ('a = task("x").each(b).each(c)\nend', "conflicts"),
        ('a = task("x").retry(3)\nend', "`.retry(...)` does not fit"),
        ('a = task("x").returns(Col)\nend', "'Col'. Known: Row"),
        ('a = __import__("os").system("true")\nend', "`.system(...)` does not fit|unknown tool"),
    ],
)
def test_what_cannot_be_read_is_named(text, named):
    with pytest.raises(PlanError) as raised:
        read(text, [3])

    assert any(words in str(raised.value) for words in named.split("|"))


def test_a_subtask_is_given_at_the_first_sign_that_no_suffix_follows():
    reader = Reader(Vocabulary(TOOLS))

    assert reader.feed('t2 = task("Go", t1') == []
    assert reader.feed("2)\n  ") == []
    assert reader.feed(".after(t3)\n") == []
    assert [subtask.depends_on for subtask in reader.feed("t")] == [["t12", "t3"]]


@pytest.mark.parametrize("start", ["answer: ", "**Answer:** ", "<think>hm</think>\n\nANSWER:\n"])
def test_a_direct_answer_is_text_from_its_first_word(start):
    reader = Reader(Vocabulary(TOOLS))
    for character in f"{start}Wri":
        reader.feed(character)

    assert reader.answer == "Wri"
    assert reader.feed(f"te\n{A}\nend") == []
    assert reader.answer == f"Write\n{A}\nend"


def test_a_note_may_come_before_an_answer():
    reader = read('remember("No meat")\nanswer: Noted.', [1])

    assert (reader.remember, reader.answer) == (["No meat"], "Noted.")


HUGE = {
    "brackets": ("a = search(" + "[" * 50_000 + "]" * 50_000 + ")", "nested"),
    "data": ("a = search(" + "[" * 40 + "]" * 40 + ")", "nested more than 32"),
    "signs": ("a = search(" + "-" * 100_000 + "1)", "nested"),
    "path": ("a = search(b" + ".c" * 50_000 + ")", "nested"),
    "sum": ('a = search("x"' + '+"x"' * 40_000 + ")", "nested"),
    "suffixes": ('a = task("x")' + "\n.partial()" * 15_000, "nested"),
    "length": ("a = search([" + "1," * 400_000 + "])", "longer than 200,000"),
    "lines": ("a = search(\n" + "1,\n" * 100_000, "never closed"),
    "digits": ("a = search(" + "9" * 100_000 + ")", "Cannot read"),
    "id": ("a" * 500_000 + ' = task("x")', "1 to 200 characters"),
    "faults": ("a = (?)\n" * 100_000, "Cannot read"),
    "def": ("def f(x):\n" + " if x:\n  x = 1\n" * 5 + " return [" + "x," * 3000 + "]", "too long"),
    "unpacking": (",".join(f"a{n}" for n in range(5000)) + " = range(5000)", "more than 100 names"),
    "block": ("if b:\n" + "".join(f" a{n} = b\n" for n in range(2000)), "more than 1,000"),
    "changes": ("t = 0\nfor i in b:\n search(i)\n" + " t += i\n" * 3000, "more than 100 changes"),
    "marks": (f"{A}\n" + "=* " * 300_000 + "x", "Cannot read"),
}


@pytest.mark.parametrize(("text", "named"), HUGE.values(), ids=HUGE)
def test_input_past_a_limit_is_refused_in_few_words(text, named):
    with pytest.raises(PlanError, match=named) as raised:
        read(f"{text}\nend", [64])

    assert len(str(raised.value)) < 5000


AWKWARD = ["end", "task", "drop", "answer:", "true", "from", "1", "a-b", "ﬁ", "날씨", "search", "```", "<think>", "set"]
MARKS = [*"\"'\\{}()[]#`*\n\r\t =.,$\0\u2028é😀N", '"""', "\nend\n", "//", "\\u12", "{a}", "{sales}", "C:", "\b\f", "n"]
texts = st.one_of(
    st.sampled_from(AWKWARD), st.lists(st.sampled_from(MARKS), max_size=6).map("".join), st.text(max_size=5)
)
ids = texts.filter(lambda id: id.strip() and "[" not in id and id not in ("item", "sales"))
refs = st.builds(lambda id, path: Ref(id, *path), ids, st.lists(texts | st.integers(-3, 3), max_size=2))
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | texts
literals = scalars.filter(lambda value: value not in (inf, -inf))  # a list with `float("inf")` reads back as computed


def nested(leaves):
    keys = texts | st.just("$ref")
    return st.recursive(leaves, lambda v: st.lists(v, max_size=3) | st.dictionaries(keys, v, max_size=3), max_leaves=4)


values = nested(scalars | refs | st.lists(texts | refs, max_size=3).map(lambda parts: Text(*parts)))
common = {
    "id": ids,
    "task": texts,
    "depends_on": st.lists(ids, unique=True, max_size=2),
    "assumes": st.none() | texts,
    "for_each": st.none() | ids | st.lists(nested(literals), max_size=2),
    "worker": st.none() | ids,
    "output_schema": st.sampled_from([None, Row, {"type": "array"}]),
    "allow_partial": st.booleans(),
    "final": st.booleans(),
}
tools = st.sampled_from(["search", "route", "검색"])
seeded = {"tool": tools, "args": st.dictionaries(texts, values, max_size=3), "follow_up": st.booleans()}
shapes = st.fixed_dictionaries(common | seeded) | st.fixed_dictionaries(common | {"tool": st.none() | tools})


@settings(max_examples=200, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    st.lists(shapes, max_size=3, unique_by=lambda fields: fields["id"]),
    st.lists(ids, max_size=2),
    st.lists(st.integers(1, 40), min_size=1),
)
def test_what_is_written_reads_back_under_any_chunking(shapes, drop, sizes):
    patch = Patch(add=[Subtask(**fields) for fields in shapes], drop=drop)

    reader = read(write(patch, {"검색": "tool_1"}), sizes)

    assert (reader.subtasks, reader.drop) == (patch.add, patch.drop)


def test_no_part_of_a_plan_passes_for_the_whole_or_gives_a_wrong_subtask():
    text = DRESSED["continued"]
    whole = read(text).subtasks
    for size in range(len(text)):
        reader = Reader(Vocabulary(TOOLS))
        given = reader.feed(text[:size])

        assert given == whole[: len(given)]
        with pytest.raises(PlanError):
            reader.close()
