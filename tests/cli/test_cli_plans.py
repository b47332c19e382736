"""`run --plan FILE --input NAME=VALUE`."""

import json
from pathlib import Path

import pytest

from planner_agent import Plan, load_run
from tests.support.loopback import Loopback

PLAN = '''\
def 견적(개수: int, code: str, day: date = date(2026, 1, 1), extras: list[int] = [], note=""):
    """{개수}개의 견적"""
    total = calculator(f"{개수} * 3")
    return f"{total} 원, {code}, {day.year}, {sum(extras)}{note}"
'''
GIVEN = ["--input", "개수=4", "--input", "code=1.10"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp949", "json"])
def test_a_plan_runs_with_no_model(cli, monkeypatch, encoding):
    monkeypatch.setenv("PLANNER_AGENT_MODEL", "nobody:nothing")
    saved = (
        Plan.parse(PLAN).model_dump_json().encode()
        if encoding == "json"
        else PLAN.replace("\n", "\r\n").encode(encoding)
    )
    Path("p").write_bytes(saved)

    done = cli(
        "run", "--plan", "p", *GIVEN, "--input", "day=2030-05-06", "--input", "extras=[1,2]", "--input", "note=1.0"
    )

    assert (done.exit_code, done.stdout) == (0, "12 원, 1.10, 2030, 31.0\n"), done.stderr


@pytest.mark.parametrize(
    ("text", "options", "named"),
    [
        (PLAN, [], "p, line 1: The plan needs the input '개수'"),
        (PLAN, [*GIVEN, "--input", "day=soon"], "'day' must be date"),
        (PLAN, [*GIVEN, "--input", "dya=1"], "Did you mean 'day'"),
        (PLAN, [*GIVEN, "--input", "extras=1,2"], "list[int] as JSON"),
        (PLAN, ["--input", "개수"], "NAME=VALUE"),
        (PLAN, [*GIVEN, *GIVEN], "twice"),
        ("a = 1\nb = calculater('1')", [], "p, line 2"),
        ('{"subtasks": 1}', [], "not a plan's JSON: subtasks"),
        ("# Nothing yet.", [], "no subtasks"),
        ('a = task("Think")', [], "There is no model"),
    ],
)
def test_a_fault_is_named_and_no_run_is_kept(cli, text, options, named):
    Path("p").write_text(text, encoding="utf-8")

    done = cli("run", "--plan", "p", *options)

    assert done.exit_code == 2 and named in done.stderr
    assert not list(Path().glob("runs/*"))


def test_json_may_be_sorted_commented_and_fenced(cli):
    data = json.dumps(Plan.parse(PLAN).model_dump(mode="json"), sort_keys=True)
    Path("p.json").write_text(f"```json\n// A quote.\n{data[:-1]},}}\n```\n")

    assert cli("run", "--plan", "p.json", *GIVEN).stdout == "12 원, 1.10, 2026, 0\n"


def test_decimals_in_a_list_keep_their_digits(cli):
    Path("p").write_text("def first(prices: list[Decimal]):\n    return str(prices[0])")

    assert cli("run", "--plan", "p", "--input", "prices=[12345678901234567.10]").stdout == "12345678901234567.10\n"


def test_a_plan_with_an_ask_gets_the_model(cli):
    Path("p").write_text('memo = ask(f"Write to {who}")\nanswer = f"{memo}"')
    with Loopback(worker="Dear Ann") as server:
        done = cli("run", "--plan", "p", "--input", "who=Ann Lee", "--model", "mock", "--base-url", server.url)

    assert done.stdout == "Dear Ann\n" and "Ann Lee" in server.asked("worker")[0].text


def test_a_paused_run_does_not_need_its_file(cli):
    Path("p").write_text(PLAN, encoding="utf-8")
    assert cli("run", "--plan", "p", *GIVEN, "--review").exit_code == 4
    Path("p").unlink()

    report = json.loads(cli("resume", "--json").stdout)

    assert report["goal"] == "4개의 견적"
    assert 'calculator(expression=f"{개수} * 3")' in report["questions"][0]["action_requests"][0]["text"]


def test_the_plan_of_a_saved_run_has_its_parameters(cli):
    Path("p").write_text(PLAN, encoding="utf-8")
    cli("run", "--plan", "p", *GIVEN, "--save", "run.json")

    assert load_run("run.json")["plan"].parameters == Plan.parse(PLAN).parameters
