"""Text in a plan reaches its tool as it was meant, or goes back to the model, which is scripted."""

import pytest

from planner_agent import Contradiction, Plan, Subtask, create_planner_agent, read_only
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
        r'm = mail(text="C:\Users\ann\report.txt")',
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


def test_a_patch_that_forgets_the_f_goes_back(mailed):
    plan = "sum = total()\nc = total(wrong=true).after(sum)"
    assert mailed(plan, 'm = mail(text="You owe {sum}")\nend', MENDED) == ["mended"]


@pytest.mark.parametrize("text", ["Dear {name}", "C:\temp", "\b\f"])
def test_a_plan_that_is_written_out_keeps_its_text(mailed, text):
    assert mailed(Plan(subtasks=[Subtask(id="m", task="Mail", tool="mail", args={"text": text})])) == [text]
