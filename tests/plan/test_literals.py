"""Text in a plan reaches its tool as it was meant, or goes back to the model, which is scripted."""

import pytest

from planner_agent import Contradiction, Plan, PlanError, Subtask, create_planner_agent, read_only
from planner_agent.testing import ScriptedModel

MENDED = 'm = mail(text="mended")\nend'


@pytest.fixture
def mailed(run):
    def mailed(plan, *patches):
        sent = []

        def mail(text) -> str:
            """Mail."""
            sent.append(text)
            return "sent"

        @read_only
        def total(wrong: bool = False) -> int:
            """The total."""
            if wrong:
                raise Contradiction("It has changed")
            return 42

        def write(messages):
            if "cannot be used" in messages[-1].text:
                return MENDED
            return plan if isinstance(plan, Plan) else f"{plan}\nend"

        model = ScriptedModel(plan=write, patches=list(patches))
        run(create_planner_agent(model, [mail, total]), {"goal": "Mail", "inputs": {"name": "Ann"}})
        return sent

    return mailed


@pytest.mark.parametrize(
    "plan",
    [
        'sum = total()\nm = mail(text="You owe {sum}")',
        'm = mail(text="You owe {sum}")\nsum = total()',
        '합계 = total()\nm = mail(text="{합계}원입니다")',
        'm = mail(text="Dear {item}").each(["Ann"])',
        'm = mail("Dear {item[\'name\']}").each([{"name": "Ann"}])',
        'm = mail(text={"lines": ["Dear {name.first}"]})',
        'sum = total()\nm = mail(text="Dear {name}, " + sum)',
        'm = mail(text="It has {len(name)} letters")',
        'n = total()\nm = mail(text="You owe {n:,.2f}")',
        'n = total()\nm = mail(text="You owe {n * 2}")',
        "m = mail(text=\"To {', '.join(c.upper() for c in name)}\")",
        'n = total()\nm = mail(text=f"Dear {name}, " "you owe {n}")',
        'n = total()\nm = mail(text=(\n  "Dear {name}, "  # first\n  "as agreed "\n  f"you owe {n}"))',
        r'm = mail(text="C:\Users\ann\report.txt")',
        r'm = mail(text=f"C:\Users\{name}\taxes.txt")',
        r'm = mail(text="C:\\Users\\ann\taxes.txt")',
        r'm = mail(text="\\server\reports")',
        r'm = mail(text=".\test.txt")',
        r'm = mail(text="C:\temp\new.txt")',
        r'm = mail(text="See d:\notes")',
        r'm = mail(text="\\server\share")',
        r'm = mail(text=f"docs\2024\taxes\{name}")',
    ],
)
def test_a_slip_goes_back_before_any_effect(mailed, plan):
    assert mailed(plan) == ["mended"]


@pytest.mark.parametrize(
    ("written", "meant"),
    [
        ('"{item} {other} {m}"', "{item} {other} {m}"),
        ('"{{name}} ${name}"', "{{name}} ${name}"),
        ('f"{{name}}"', "{name}"),
        ('"{name: 1} {a,name} {f(x.name)}"', "{name: 1} {a,name} {f(x.name)}"),
        ('f"{name}" "[0-9]{4}"', "Ann[0-9]{4}"),
        (r'r"\frac{name + 1}{2} {remove(name: 5)}"', r"\frac{name + 1}{2} {remove(name: 5)}"),
        (r'name + ".\nplease reply"', "Ann.\nplease reply"),
        ('f"{name}" + "{other}"', "Ann{other}"),
        ('[f"{name}", "{other}"]', ["Ann", "{other}"]),
        (r'f"Hi {name}.\nthanks\r\nbye"', "Hi Ann.\nthanks\r\nbye"),
        ("'{\"name\": 1}'", '{"name": 1}'),
        (r'"C:\\temp\\new.txt"', r"C:\temp\new.txt"),
        (r'r"C:\Users\ann\report.txt"', r"C:\Users\ann\report.txt"),
        (r'"C:\Users\ann\files\2024"', r"C:\Users\ann\files\2024"),
        (r'"\b(\w+) \1\b"', r"\b(\w+) \1\b"),
        (r'"\frac{1}{2}"', r"\frac{1}{2}"),
        (r'"Q:\nWhy?\tNote:\nnone"', "Q:\nWhy?\tNote:\nnone"),
    ],
)
def test_other_text_arrives_as_it_was_meant(mailed, written, meant):
    assert mailed(f"m = mail(text={written})") == [meant]


@pytest.mark.parametrize("argument", [r'"docs\team\notes"', r'file_path="src\test.py"', r'f"{name}\new"'])
def test_a_relative_path_is_known_by_its_parameter(run, argument):
    written = []

    def write(file_path: str, text: str) -> str:
        """Write."""
        written.append((file_path, text))
        return "written"

    tries = [rf'w = write({each}, text="a\tb\nc")' + "\nend" for each in (argument, r'"docs\\team"')]
    run(create_planner_agent(ScriptedModel(plan=tries), [write]), {"goal": "Write", "inputs": {"name": "Ann"}})

    assert written == [("docs\\team", "a\tb\nc")]


def test_a_plan_from_python_keeps_a_tab_in_a_path():
    plan = Plan(subtasks=[Subtask(id="w", task="Write", tool="write", args={"path": "odd\tname"})])

    assert Plan.parse(plan.to_text())["w"].args == {"path": "odd\tname"}


def test_a_patch_that_forgets_the_f_goes_back(mailed):
    plan = "sum = total()\nc = total(wrong=true).after(sum)"
    assert mailed(plan, 'm = mail(text="You owe {sum}")\nend', MENDED) == ["mended"]


@pytest.mark.parametrize("text", ["Dear {name}", "{len(name)}", "C:\temp", "C:\\a\tb", ".\nb.c\rd", "\\\rc", "\b\f"])
def test_a_plan_that_is_written_out_keeps_its_text(mailed, text):
    assert mailed(Plan(subtasks=[Subtask(id="m", task="Mail", tool="mail", args={"text": text})])) == [text]


@pytest.mark.parametrize(
    "source",
    [
        'f"{n=}"',
        'f"Dear {name=}, {n = }{n=}."',
        'f"{name=!s} {name=:>5} {name=!r:>7} {name=:} {n / 8 = :.1f} {n=:{2 + 2}}"',
        'f"{n==42} {n != 42=} {n>=1=} {dict(a=n)} {dict(a=n)=}"',
        "f\"{{{ {'a': n}['a'] =}}}\"",
        "f\"{f'{n=}' + name=}\"",
        'f"{total()=}" " won"',
        'f"""{n +\n  1=}"""',
    ],
)
def test_a_field_that_ends_in_an_equals_sign_gives_what_python_gives(mailed, source):
    text = f"n = total()\nm = mail(text={source})"
    plan = Plan.parse(text).model_copy(update={"source": None})

    assert mailed(text) == [eval(source, {"n": 42, "name": "Ann", "total": lambda: 42})]
    assert Plan.parse(plan.to_text()) == plan


def test_such_a_field_may_hold_its_own_quotes_and_stand_in_the_answer(run):
    plan = Plan.parse(r"""answer = f"{row["a"]=}, {len("\n")=}" """)

    result = run(create_planner_agent(None, []), {"plan": plan, "inputs": {"row": {"a": "x"}}})

    assert result["answer"] == r"""row["a"]='x', len("\n")=1"""


@pytest.mark.parametrize("field", ["=", "n==", "n<=", "n=1", "n= =", 'f"{' * 20_000 + "n" + '=}"' * 20_000], ids=len)
def test_any_other_equals_sign_in_a_field_is_refused(field):
    with pytest.raises(PlanError, match="Line 1: Cannot read"):
        Plan.parse(f'm = mail(f"{{{field}}}")')
