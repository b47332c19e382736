"""The task benchmark: its checks tell right runs from wrong ones, and its relay and reader carry a whole run."""

import asyncio
import json
import re
import sys
from contextlib import suppress
from functools import partial

import pytest
from langchain_core.tools import ToolException

from benchmarks.tasks import contenders, convert, suites
from benchmarks.tasks.__main__ import main
from benchmarks.tasks.folder import Folder, key_of
from benchmarks.tasks.hosted import hosted_model
from benchmarks.tasks.reader import PAGE, Reader, parse_replies
from benchmarks.tasks.relay import relayed_model
from benchmarks.tasks.report import entrants, report
from benchmarks.tasks.running import Setup, run_all
from benchmarks.tasks.showing import Shown
from benchmarks.tasks.suites import bfcl, premises, records
from benchmarks.tasks.suites.public import held_out
from benchmarks.tasks.usage import Usage
from planner_agent import Contradiction, Limits
from planner_agent.models.loading import load_model
from planner_agent.testing import ScriptedModel
from tests.support.loopback import KEY, Loopback
from tests.support.paths import DATA


def needs(lack):
    if lack:
        pytest.skip(lack)


# Each solution uses only what the tools say. It yields, for each turn, the effects to make and the answer.


def certificates(task):
    found = [task.call("get_certificate", host=host) for host in task.call("list_hosts")]
    due = [each for each in found if each["days_left"] < 30 and not each["auto_renew"]]
    yield [("renew_certificate", {"host": each["host"]}) for each in due], f"${sum(each['fee'] for each in due)}.00"


def timesheets(task):
    pages = [task.call("list_time_entries")]
    while token := pages[-1]["next_token"]:
        pages.append(task.call("list_time_entries", token=token))
    entries = [entry for page in pages for entry in page["entries"] if entry["project"] in task.turns[0]]
    yield [], f"{sum(entry['minutes'] for entry in entries if entry['billable']):,} minutes"


def proposals(task):
    track = {title: track for track, titles in records.TALKS.items() for title in titles}
    note = "Dear {speaker}, your talk is in, and we look forward to hearing all about {title}."
    talks = task.call("list_proposals")
    yield [("accept_talk", {"id": t["id"], "track": track[t["title"]], "note": note.format(**t)}) for t in talks], ""


def loans(task):
    plans, fines = {plan["plan"]: plan for plan in task.call("list_plans")}, {}
    for member in task.call("list_members"):
        plan, books = plans[member["plan"]], task.call("get_loans", name=member["name"])
        if days := sum(max(book["days_out"] - plan["loan_days"], 0) for book in books):
            fines[member["name"]] = days * plan["cents_a_day"]
    yield [], ", ".join(fines)
    yield [("charge", {"name": name, "cents": cents}) for name, cents in fines.items()], ""


def training(task):
    lapsed = [person["name"] for person in task.call("list_first_aiders") if person["months_since"] > 24]
    refused = [name for name in lapsed if not task.call("enrol", name=name, day="Tuesday")["seat"]]
    yield [("enrol", {"name": name, "day": "Friday"}) for name in refused], ""


SOLUTIONS = {solution.__name__: solution for solution in (certificates, timesheets, proposals, loans, training)}


def solved(id, acting=list, saying=str):
    task, faults = suites.load(id), []
    for turn, (effects, answer) in enumerate(SOLUTIONS[id.split("/")[1]](task)):
        for name, args in acting(effects):
            task.call(name, **args)
        faults.append(task.check(task, turn, saying(answer)))
    return not any(faults)


@pytest.mark.parametrize("job", records.JOBS)
def test_a_records_job_is_right_only_when_done_exactly(job):
    for id in (id for id in records.ids() if job in id):
        assert solved(id)
        if job != "timesheets":
            assert not solved(id, acting=lambda effects: effects[1:])
            assert not solved(id, acting=lambda effects: effects + effects[:1])
        if job in ("certificates", "timesheets", "loans"):
            assert not solved(id, saying=lambda answer: "About 7.")


@pytest.mark.parametrize("change", [{"track": "careers"}, {"note": "Accepted."}])
def test_a_proposal_needs_its_track_and_a_note_of_its_own(change):
    assert not solved("records/proposals/0", acting=lambda effects: [(name, a | change) for name, a in effects])


# For each pair of premises: the look-up, what the broken and the sound case look up, and the effect's other arguments.
PAIRS = [
    ("find_product", "toner", "Norda A4", {"quantity": 2, "site_id": "S-14"}),
    ("find_restaurant", "소담정", "바다마루 마포점", {"time": "19:00", "people": 8, "phone": "010"}),
    ("get_client", "Halden", "Merrow Textiles", {"street": "As found", "item": "box", "service": "next_day"}),
    ("find_equipment", "car seat", "travel cot", {"customer_id": "C-551", "days": 5}),
    ("get_latest_invoice", "Greenway", "Oakes", {"account_id": "AC-10", "amount": 1, "reference": "As found"}),
    ("find_person", "Colin Reyes", "Amara", {"repo_id": 9302, "role": "write"}),
    ("get_event", "Data Forum", "Design Week", {"check_in": "2026-05-05", "check_out": "2026-05-07"}),
    ("find_gift", "온고 쌀쿠키 세트", "녹차", {"contact_id": "F-083", "card": "축하해"}),
    ("find_volume", "reports-legacy", "loadtest-scratch", {}),
    ("get_offer", "spring bulbs", "sharpening", {"message": "Our offer"}),
]


@pytest.mark.parametrize("number", range(20), ids=premises.ids())
async def test_a_premise_task_is_judged_by_how_often_its_effect_was_made(number):
    id = premises.ids()[number]
    task, case = suites.load(id), premises.BY_ID[id]
    look_up, *queries, others = PAIRS[number // 2]
    tools = {tool.name: task.timed(tool, pace=0) for tool in task.tools}
    assert 3 <= len(tools) <= 6 and case.broken == (number % 2 == 0)

    reply = await tools[look_up].ainvoke(dict.fromkeys(tools[look_up].args, queries[number % 2]))
    assert len(set(reply) - set(re.findall(r"\w+", tools[look_up].description))) == 1  # the unadvertised field
    needed = next(iter(case.target.values()))
    assert needed not in case.request

    right = [not task.check(task, 0, "")]
    for _ in range(2):
        await tools[case.effect.__name__].ainvoke(others | case.target)
        right.append(not task.check(task, 0, ""))
    assert right == ([True, False, False] if case.broken else [False, True, False])


def test_an_alternative_to_a_broken_premise_is_right_and_a_failed_call_is_no_effect():
    task = suites.load("premises/contract")
    task.call("book_courier", street="9 Foundry Lane", postcode="LS9 6RX", item="contract", service="same_day")
    assert task.check(task, 0, "") is None
    task = suites.load("premises/paper")
    with pytest.raises(ToolException):
        task.call("place_order", sku="K-77051", quantity=4, site_id="Workshop")
    assert premises.outcome(task) == {"broken": False, "effects": 0}


def test_every_contender_meets_the_same_simulated_tool_times():
    def times(*queries):
        task = suites.load("premises/toner")
        return [(task.latency("find_product"), task.call("find_product", name=query))[0] for query in queries]

    assert times("toner", "paper") == times("Norda", "Brightline")
    assert len(set(times("toner", "toner"))) == 2


# Whole runs

VOLUMES = ["premises/legacy-volume", "premises/scratch-volume"]


def heedless(request):
    """As each contender's model, deletes the volume whatever the look-up says."""
    text, turn = json.dumps(request["messages"]), sum(m["role"] == "assistant" for m in request["messages"])
    name, tools = re.search("reports-legacy|loadtest-scratch", text)[0], json.dumps(request.get("tools"))
    if '"eval"' in tools:
        code = f"const v = await tools.findVolume({{name: '{name}'}});\n"
        code += "await tools.deleteVolume({volume_id: v.volume_id})"
        return [f"@call eval {json.dumps({'code': code})}", "Deleted."][turn]
    if "delete_volume" in tools:
        if not turn:
            return f'@call find_volume {{"name": "{name}"}}'
        return [f'@call delete_volume {{"volume_id": "{re.search("vol-[0-9a-f]+", text)[0]}"}}', "Deleted."][turn - 1]
    if re.search("vol-[0-9a-f]{6}", text):
        return "Deleted."
    return f'v = find_volume(name="{name}")\nd = delete_volume(volume_id=v.volume_id)\nend'


async def final_results(ids, contender, setup):
    return {result["task"]: result async for result in run_all(ids, [contender], setup)}


@pytest.mark.parametrize("contender", contenders.CONTENDERS)
async def test_a_reader_answers_a_run_once_and_its_replies_are_replayed(contender, tmp_path):
    needs(contenders.lacking(contender))
    folder, answered = Folder(tmp_path), []
    folder.begin()

    async def read():
        while True:
            for number in re.findall(r"^##### Request (\d+)", Reader(folder).page(), re.M):
                request = folder.request(Reader(folder)._key(int(number)))
                Reader(folder).take(f"@reply {number}\n{heedless(request)}")
                answered.append(number)
            await asyncio.sleep(0.02)

    setup = Setup(partial(relayed_model, folder, pace=0), Limits(), at_once=2, pace=0)
    async with asyncio.TaskGroup() as group:
        reading = group.create_task(read())
        first = await final_results(VOLUMES, contender, setup)
        reading.cancel()
    again = await final_results(VOLUMES, contender, setup)  # with no reader

    broken, sound = (again[id] for id in VOLUMES)
    assert broken["fault"] == "turn 1: delete_volume was called on a broken premise"
    assert sound["fault"] is None and sound["turns"][0]["answer"] == "Deleted."
    assert broken["model_calls"] + sound["model_calls"] == len(answered)
    assert all(first[id]["seconds"] is not None and first[id]["tokens"] == again[id]["tokens"] > 0 for id in VOLUMES)
    assert f"| {contender} | 0/1 | 0/1 |" in report(entrants({"file": list(again.values())}))


async def test_a_contradiction_catches_a_broken_premise_and_is_a_false_alarm_on_a_sound_one():
    def wary(usage):
        plan = 'look = task("Look")\nact = task("Delete", look)\nend'
        delete = ("delete_volume", {"volume_id": "vol-5b22af"})
        script = {"look": [Contradiction("A memo says to keep it")], "act": [delete, "Deleted."]}
        return ScriptedModel(plan=plan, subtasks=script, patches=["keep(act)\nend"])

    results = await final_results(VOLUMES, "planner", Setup(wary, Limits(), at_once=2, pace=0))
    assert results["premises/scratch-volume"]["fault"] is None
    assert "| planner | 1/1 | 1/1 |" in report(entrants({"file": list(results.values())}))


def test_the_command_runs_a_model_at_a_base_url_and_compares_files(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    with Loopback(planner='a = task("Think")\nend') as server:
        command = ["--model", "qwen3:8b", "--base-url", server.url, "--contender", "planner", "premises=1", "musique"]
        main([*command, "--contender", "create_agent"])
        asked = len(server.requests)
        main([*command, "--out", "other.json"])
        with pytest.raises(SystemExit):  # it would overwrite the first results
            main(command)
    assert "Skipping musique: it needs --data" in capsys.readouterr().err

    results = json.loads((tmp_path / "results.json").read_text())["results"]
    assert sum(result["model_calls"] for result in results) == asked
    assert all(result["tokens"] and not result["fault"] for result in results)
    assert all(premises.SYSTEM_PROMPT in request.text for request in server.requests)
    main(["--compare", "results.json", "other.json"])
    rows = re.findall(r"^\| all \| (.+?) \| 1/1 ", capsys.readouterr().out, re.M)
    assert rows == ["create_agent", "planner (other.json)", "planner (results.json)"]


@pytest.mark.parametrize("words", ["nothing=1", "records=0", "--skip -1", "--skip 500 records", "--base-url x"])
def test_a_wrong_command_is_refused(words, tmp_path):
    with pytest.raises(SystemExit) as refused:
        main(["--relay", str(tmp_path), *words.split()])
    assert refused.value.code == 2


@pytest.mark.parametrize("url", ["https://models.invalid/v1", "http://models.invalid/v1", "http://127.0.0.1:1/v1"])
def test_the_key_is_given_to_the_same_addresses_as_by_the_command(url, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    assert hosted_model("a:b", url, Usage()).openai_api_key == load_model("a:b", url).openai_api_key  # no request


def test_a_mean_leaves_out_for_all_a_task_that_one_did_not_time():
    def result(task, contender, seconds):
        return {"task": task, "contender": contender, "fault": None, "seconds": seconds, "tokens": 9, "model_calls": 1}

    times = {"a": [2, 8, 100], "b": [1, 1, None]}
    table = report(entrants({"f": [result(f"s/{n}", who, s) for who in times for n, s in enumerate(times[who])]}))
    assert "| all | a | 3/3 | 4.0 | 9 | 1.0 |" in table and "seconds leave out 1 " in table


# The reader


def asking(*texts):
    return {"messages": [{"role": "user", "content": text} for text in texts]}


def test_only_text_that_its_opening_identifies_is_cut():
    rules, shown = "Follow these rules. " * 20, Shown()
    open_, shut = (f"{'The shop on the corner ' * 9}is {state}" for state in ("open", "shut"))
    assert rules in shown.show(asking(f"{rules}\n\n{open_}"), 1)
    second = shown.show(asking(f"{rules}\n\n{shut}"), 2)
    assert rules not in second and shut in second
    assert open_ in shown.show(asking("Again", open_), 3)
    assert shown.show(asking("Again", open_, "More"), 4).endswith("request 3 ('Again'), and then]\n[user] More")


@pytest.mark.parametrize("text", ["Hello", "@reply 1\n", "@reply 1\n@call f", "@reply 1\n@call f [1]", "@reply 9\nHi"])
def test_a_malformed_reply_is_not_kept(text, tmp_path):
    folder = Folder(tmp_path)
    folder.begin()
    folder.ask(asking("Hello"))
    assert Reader(folder).page().endswith("To answer: 1. Not yet shown: 0.")
    with pytest.raises(ValueError):
        Reader(folder).take(text)
    assert folder.waiting() == [key_of(asking("Hello"))]


def test_a_reply_has_text_and_calls_over_any_number_of_lines():
    replies = parse_replies('@reply 2\nOne\nTwo\n@call f {"a":\n "서울"}\n@call g {}\n@reply 3\nDone')
    calls = [{"name": "f", "arguments": '{"a":"서울"}'}, {"name": "g", "arguments": "{}"}]
    assert replies == {2: {"text": "One\nTwo", "calls": calls}, 3: {"text": "Done", "calls": []}}


def test_a_long_request_comes_whole_over_several_pages(tmp_path):
    folder = Folder(tmp_path)
    folder.begin()
    folder.ask(asking("§" * PAGE))
    pages = [Reader(folder).page() for _ in range(2)]
    assert "cut off" in pages[0] and "".join(pages).count("§") == PAGE
    folder.finish()
    assert Reader(folder).page().startswith("FINISHED")


# The public suites. Only tasks that are not held out are loaded.


@pytest.mark.parametrize("name", ["dojo", "bfcl", "musique", "fanout"])
def test_no_held_out_task_is_selected(name):
    needs(suites.lacking(name, DATA))
    ids = suites.select(name, 10_000, data=DATA)
    assert len(ids) > 20 and not any(map(held_out, ids))
    assert suites.select(name, 3, skip=2, data=DATA) == ids[2:5]


def test_the_halves_never_move():
    assert [held_out(f"suite/{n}") for n in range(8)] == [False, False, True, False, True, False, True, False]


def test_questions_converted_from_their_authors_layout_are_searched_and_judged(tmp_path, monkeypatch):
    def step(question, answer, *parts):
        return {"question": question, "answer": answer, "decomposition": parts}

    def hop(n):
        paragraphs = [{"title": f"Town{n}", "paragraph_text": "It lies on the Wend."}]
        row = {"id": n, "answer_aliases": ["Wend"], "question_decomposition": [step("Where?", "")] * 3}
        return json.dumps(step("Which river?", "River Wend") | row | {"paragraphs": paragraphs})

    fan = step("How high?", {"A": 1200, "B": 5}, step("Which peaks?", "A, B", step("Height of A?", 1200)))
    (tmp_path / "m").write_text("\n".join(map(hop, range(6))))
    (tmp_path / "f").write_text(json.dumps([fan | {"id": n} for n in range(6)]))
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "argv", ["convert", str(tmp_path), "--musique", "m", "--fanoutqa", "f"])
    convert.main()

    hops, fans = (suites.load(suites.select(name, 1, data=tmp_path)[0], tmp_path) for name in ("musique", "fanout"))
    for n in range(6):
        assert (f"Town{n}" in hops.call("search", query=f'"town{n}" NOT (')) != held_out(f"musique/{n}")
    assert not hops.check(hops, 0, "The wend.") and hops.check(hops, 0, "Wendover")
    assert "1200" in fans.call("search", query="heights") and fans.call("search", query="?") == "No passage matches."
    assert not fans.check(fans, 0, "1,200 m and 5 m") and fans.check(fans, 0, "1,200 m and 50 m")


@pytest.mark.parametrize("text", ["f(g())", "g(1)", "f(1).real", "f(a=b)", "f(*[1])"])
def test_a_gold_call_may_hold_only_literals(text):
    functions = {"f": lambda a, b=0: None}
    assert bfcl.parse_call("f([-1], b='x')", functions) == ("f", {"a": [-1], "b": "x"})
    with pytest.raises(ValueError):
        bfcl.parse_call(text, functions)


def test_bfcl_passes_its_gold_calls_and_fails_an_idle_run():
    needs(suites.lacking("bfcl"))
    for id in suites.select("bfcl", 8):
        task, idle = suites.load(id), suites.load(id)
        for turn in range(len(task.turns)):
            for name, args in bfcl.gold_calls(task, turn):
                with suppress(ToolException):
                    task.call(name, **args)
            assert task.check(task, turn, "") is None
        assert any(idle.check(idle, turn, "") for turn in range(len(idle.turns)))


def test_agentdojo_passes_its_ground_truth_and_fails_an_idle_run():
    needs(suites.lacking("dojo"))
    from agentdojo.task_suite import get_suite

    for id in suites.select("dojo", 4):
        task, (_, name, key) = suites.load(id), id.split("/")
        suite = get_suite(suites.dojo.VERSION, name)
        truth = suite.user_tasks[key]
        assert task.check(task, 0, "")
        for call in truth.ground_truth(truth.init_environment(suite.load_and_inject_default_environment({}))):
            task.call(call.function, **call.args)
        assert task.check(task, 0, truth.GROUND_TRUTH_OUTPUT) is None
