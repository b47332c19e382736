import asyncio
import json

import pytest
from langchain.agents import create_agent
from langchain_core.runnables import RunnableLambda
from typer.testing import CliRunner

from planner_agent import SetupError
from planner_agent.cli import app
from planner_agent.evaluation import Question, Questions, aevaluate, evaluate, lineup, load_questions
from planner_agent.testing import ScriptedModel
from tests.support.loopback import Error, Loopback
from tests.support.paths import DATA

needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="needs the public data")
THREE = Questions([Question(str(n), f"q{n}", [f"a{n}"]) for n in range(3)])
HOTPOT = {
    "_id": "x1",
    "question": "Where is the Nile?",
    "answer": "Africa",
    "supporting_facts": [["Nile", 0]],
    "context": [["Nile", ["The Nile is in Africa.", " It is long."]]],
}


def answering(function):
    return RunnableLambda(lambda state: {"answer": function(state["messages"][0].text), "messages": []})


@pytest.fixture
def load(tmp_path):
    def load(text, encoding="utf-8"):
        (tmp_path / "questions").write_bytes(text.encode(encoding))
        return load_questions(tmp_path / "questions")

    return load


@pytest.mark.parametrize(
    "text",
    [
        'question,answer\n"서울, 몇?",25\n',
        "\ufeffMy quiz;\r\n\r\n Question ;ANSWER\r\n서울, 몇?;25\r\n;\r\n",
        "note\tanswer\tquestion\nx\t25\t서울, 몇?",
        '```csv\nquestion,answer\n"서울, 몇?",25\n```\n',
        '// Mine\n[{"question": "서울, 몇?", "see": "http://a,]", "answer": 25,}, // one\n]',
        '질문,정답\n"서울, 몇?",25\n',
        '{"version": 1, "Data": [{"question": "서울, 몇?", "answer": 25}]}',
        '{"Question": "서울, 몇?", "answer": 25}\r\n\r\n',
        '[\n {"question": "서울, 몇?",\n  "answer": "25"}\n]',
    ],
)
def test_files_as_people_save_them(load, text):
    assert load(text) == Questions([Question("1", "서울, 몇?", ["25"])])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no questions"),
        ('{"question": "a", "answers": []}', "record 1 has no answers"),
        ('{"question": "a", "choices": ["x", "y"], "answer": 2}', "none of its choices"),
        ("q,a\n1,2", "no header names"),
        ("question,answer\nWho?,\n", "line 2 has no answer"),
        ("question,answer\nWho, then?,Ann\n", "line 2 has more cells"),
        ('question,answer\nWho?,"Ann\nWhy?,So\n', "unexpected end"),
        ("id,question,answer\n1,a,b\n1,c,d", "line 3 repeats the id"),
        ('{"question": "a", "answer": "b"}\n{"question"', "line 2"),
        ("claim,label\na,Supports.\nb,refutes\nc,MAYBE", "label of line 4"),
        ('{"text": "a"}', "record 1 needs the fields"),
        ('{"question": ' + "[" * 100_000, "recursion|Stack overflow"),
    ],
    ids=lambda text: text[:20],
)
def test_a_bad_file_is_explained(load, text, cause):
    with pytest.raises(SetupError, match=cause):
        load(text)


@pytest.mark.parametrize(
    ("encoding", "question", "answer"),
    [("cp949", "수도는?", "서울"), ("cp1252", "Where?", "Café"), ("utf-16", "어디?", "Å")],
)
def test_files_as_excel_encodes_them(load, encoding, question, answer):
    assert load(f"question,answer\r\n{question},{answer}\r\n", encoding).items == [Question("1", question, [answer])]


@pytest.mark.parametrize(
    ("fields", "right", "wrong"),
    [
        ({"answer": ["Oslo", "Christiania"]}, ["Oslo", "christiania"], "Oslo Christiania"),
        ({"answer": '["Oslo", "\\uc11c\\uc6b8"]'}, ["Oslo", "서울"], "Bergen"),
        ({"answer": "['Oslo' \"L'Aquila\"]"}, ["Oslo", "L'Aquila"], "OsloL'Aquila"),
        ({"answer": "[1, 2]"}, ["1, 2"], "1"),
        ({"answers": {"text": ["Oslo"], "answer_start": [7]}}, ["Oslo"], "7"),
        ({"answers": [{"text": "Oslo", "answer_start": 7}]}, ["Oslo"], "7"),
        ({"Answer": {"Value": "Oslo", "Aliases": ["Kristiania"], "Type": "Entity"}}, ["Oslo", "Kristiania"], "Entity"),
        ({"answer": "Oslo", "answer_aliases": ["Kristiania"]}, ["Oslo", "Kristiania"], "Bergen"),
        ({"golden_answers": [1814, "1905"]}, ["1814", "1905"], "18"),
        ({"answer": "3 * 400 = <<3*400=1200>>1200 pens.\n#### 1,200\n"}, ["1200", "$1,200.00"], "12"),
        ({"answer": "It fell. #### -5"}, ["-5"], "5"),
        ({"solution": "So $\\boxed{12.5}$."}, ["12.50"], "125"),
        ({"answer": {"all": ["Oslo", "Rome"]}}, ["Oslo, Rome", "Rome and Oslo"], "Oslo"),
        ({"answer": {"number": "", "spans": ["Oslo", "Rome"]}}, ["Rome, Oslo"], "Rome"),
        ({"options": "['Oslo', 'Rome']", "answer": "B"}, ["B", "Rome"], "Oslo"),
        ({"A": "Oslo", "B": "Rome", "answer": "B"}, ["B", "Rome"], "Oslo"),
        ({"answer": False}, ["No.", "false"], "yes"),
        ({"answer": 0}, ["0", "0.0"], "10"),
        ({"choices": ["1", "7"], "answer": 1}, ["B", "7", "B. 7"], "1"),
        ({"choices": {"text": ["Oslo", "Rome"], "label": ["A", "B"]}, "answerKey": "A"}, ["A", "Oslo"], "B"),
    ],
)
def test_gold_answers_as_data_sets_give_them(load, fields, right, wrong):
    questions = load(json.dumps({"question": "Well?", **fields}))
    strategies = {said: answering(lambda q, said=said: said) for said in [*right, wrong]}
    assert [row.strategy for row in evaluate(questions, strategies, progress=False).rows if row.exact] == right


def test_choices_are_put_with_their_question(load):
    (item,) = load('{"question": "Where?", "choices": ["Oslo", "Rome"], "answer": "Rome"}').items
    assert (item.text, item.answers[0]) == ("Where?\nA. Oslo\nB. Rome", "Rome")


def test_hotpotqa_as_hugging_face_exports_it(load):
    record = HOTPOT | {"context": {"title": ["Nile"], "sentences": [HOTPOT["context"][0][1]]}}
    assert load(json.dumps(record)) == load(json.dumps(HOTPOT))


def test_fevers_own_layout_needs_tools_from_elsewhere(load):
    claim = {"id": 7, "verifiable": "VERIFIABLE", "label": "REFUTES", "claim": "c", "evidence": [[[1, 2, "Nile", 0]]]}
    questions = load(json.dumps(claim))
    assert questions == Questions([Question("7", "c", ["REFUTES"])], "fever")
    with pytest.raises(SetupError, match="react needs tools"):
        lineup(ScriptedModel(), questions, ["cot", "react"])


@pytest.mark.parametrize(
    ("kind", "answer", "golds", "exact", "f1"),
    [
        ("hotpotqa", "The Nile.", ["nile"], True, 1),
        ("hotpotqa", "the long Nile river", ["Nile"], False, 0.5),
        ("hotpotqa", "yes it is", ["yes"], False, 0),
        ("questions", "35", ["3.5"], False, 0),
        ("questions", "Oslo", "Oslo", True, 1),
        ("questions", "NYC", ["New York", "nyc"], True, 1),
    ],
)
def test_scores(kind, answer, golds, exact, f1):
    (row,) = evaluate(Questions([Question("1", "q", golds)], kind), {"s": answering(lambda q: answer)}).rows
    assert (row.exact, row.f1) == (exact, f1)


def test_the_interval_is_wilsons():
    questions = Questions([Question(str(n), str(n), ["yes"]) for n in range(10)])
    report = evaluate(questions, {"<s>": answering(lambda q: "yes" if int(q) < 8 else "no")})
    assert report.summary["<s>"].exact == pytest.approx((0.8, 0.4902, 0.9433), abs=1e-4)
    assert "80.0 (49–94)" in str(report)
    assert "&lt;s&gt;" in report._repr_html_()


def test_every_strategy_runs_on_the_files_own_evidence(load):
    questions, find = load(json.dumps([HOTPOT])), ("search", {"entity": "Nile"})
    model = ScriptedModel(plan='a = search(entity="Nile")\nend', subtasks={"react": [find, "Africa"]}, answer="Africa")
    summary = evaluate(questions, lineup(model, questions, samples=3)).summary
    assert [(s.exact.mean, s.calls) for s in summary.values()] == [(1, calls) for calls in (1, 1, 3, 2, 2, 3, 2, 2)]
    assert sum("The Nile is in Africa. It is long." in call.prompt for call in model.calls) == 4


def test_a_partial_run_is_scored_on_its_answer_alone(load):
    questions = load(json.dumps([HOTPOT]))
    plan = 'a = search(entity="Nile")\nb = task("Guess")\nend'
    model = ScriptedModel(plan=plan, subtasks={"b": "FAILED: no idea"}, answer="Africa")
    (row,) = evaluate(questions, lineup(model, questions, ["planner"])).rows
    assert row.exact and "no idea" in row.answer


def test_another_librarys_agent_can_take_part():
    (row,) = evaluate(THREE, {"peer": create_agent(ScriptedModel(subtasks={"react": "a0"}))}, limit=1).rows
    assert (row.exact, row.calls) == (True, 1) and row.tokens


async def test_attempts_run_side_by_side_up_to_the_limit():
    running, most = set(), []

    async def slow(state):
        running.add(key := object())
        most.append(len(running))
        await asyncio.sleep(0.05)
        running.discard(key)
        return {"answer": "a", "messages": []}

    strategies = dict.fromkeys("abc", RunnableLambda(slow))
    assert len((await aevaluate(THREE, strategies, concurrency=4)).rows) == 9
    assert len(evaluate(THREE, strategies, concurrency=2).rows) == 9  # as in a notebook, under a running loop
    assert (max(most[:9]), max(most[9:])) == (4, 2)


def test_a_failing_item_counts_as_wrong_and_only_it_runs_again(tmp_path):
    asked, out = [], tmp_path / "rows.jsonl"

    def flaky(question):
        asked.append(question)
        if asked == ["q0", "q1"]:
            raise ValueError("broken")
        return question.replace("q", "a")

    report = evaluate(THREE, {"s": answering(flaky)}, out=out, concurrency=1)
    assert [(row.exact, row.note) for row in report.rows] == [(True, ""), (False, "ValueError: broken"), (True, "")]
    out.write_bytes(out.read_bytes()[:-20])  # killed while it wrote the last row
    for _ in range(2):
        assert evaluate(THREE, {"s": answering(flaky)}, out=out, concurrency=1).summary["s"].exact.mean == 1
    assert asked == ["q0", "q1", "q2", "q1", "q2"]


@pytest.mark.parametrize("line_break", [b"\n", b"\r\n", b"\r"])
def test_rows_that_an_editor_saved_are_all_kept(tmp_path, line_break):
    out = tmp_path / "rows.jsonl"
    evaluate(THREE, {"s": answering(lambda q: "first")}, out=out, limit=2)
    out.write_bytes(line_break.join(out.read_bytes().splitlines()))
    for said in ("second", "third"):
        report = evaluate(THREE, {"s": answering(lambda q, said=said: said)}, out=out)
        assert [row.answer for row in report.rows] == ["first", "first", "second"]


def test_rows_of_other_settings_and_other_files_are_left_alone(tmp_path):
    out = tmp_path / "rows.jsonl"
    evaluate(THREE, lineup(ScriptedModel(), THREE, ["cot_sc"], samples=2), out=out)
    with pytest.raises(SetupError, match="other settings"):
        evaluate(THREE, lineup(ScriptedModel(), THREE, ["cot_sc"], samples=3), out=out)
    for text in ("my notes", "my notes\n"):
        out.write_text(text)
        with pytest.raises(SetupError, match="something other"):
            evaluate(THREE, {"s": answering(str)}, out=out)
        assert out.read_text() == text


def test_a_refused_key_stops_the_evaluation():
    with Loopback(worker=Error(401)) as server, pytest.raises(SetupError, match="API key"):
        evaluate(THREE, lineup(server.model(), THREE, ["standard"]), concurrency=1)
    assert len(server.requests) == 1


def test_the_command(tmp_path):
    (tmp_path / "q.json").write_text(json.dumps([HOTPOT]))

    def reply(request):
        return "Action: finish[Africa]" if "It is long" in request.last else "Action: search[Nile]"

    with Loopback(worker=reply) as server:
        command = ["eval", str(tmp_path / "q.json"), "-m", "mock", "--base-url", server.url, "--tool-mode", "text"]
        result = CliRunner().invoke(app, [*command, "-s", "react", "-s", "standard"])
        misspelt = CliRunner().invoke(app, [*command, "-s", "raect"])
    assert result.exit_code == 0, result.output
    assert "| react    | 1 | 100.0 (21–100) |" in result.stdout
    assert "| standard | 1 | 0.0 (0–79) " in result.stdout
    assert misspelt.exit_code == 2 and "unknown strategy" in misspelt.stderr


@needs_data
def test_the_public_files_load():
    hotpot, fever = load_questions(DATA / "hotpotqa.json"), load_questions(DATA / "fever.jsonl")
    assert (hotpot.kind, len(hotpot.items), fever.kind, len(fever.items)) == ("hotpotqa", 179, "fever", 300)
    assert "Snow Patrol" in hotpot.pages and "Sean Penn" in fever.pages


@needs_data
def test_recorded_fever_answers_score_as_their_gold_field_implies():
    episodes = {e["id"]: e for e in map(json.loads, (DATA / "traces_fever.jsonl").open(encoding="utf-8"))}
    questions = Questions([Question(id, id, [e["gold"]]) for id, e in episodes.items()], "fever")
    recorded = answering(lambda id: episodes[id]["answer"])
    summary = evaluate(questions, {"recorded": recorded}).summary["recorded"]
    assert summary.exact.mean == sum(e["answer"] == e["gold"] for e in episodes.values()) / 300
    assert summary.unanswered == 5
