import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlsplit

import pytest
from langchain.agents import create_agent
from langgraph.cache.memory import InMemoryCache
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Plan, SetupError, Subtask, create_planner_agent, react_graph
from planner_agent.environments import TextEnvironment, corpus_tools, wikipedia_tools
from planner_agent.strategies import react
from planner_agent.testing import ScriptedModel
from tests.support.paths import DATA

ASK = {"messages": [("user", "Go.")]}
PAGES = {
    "Han River": "The Han is a river. It is long. Dr. J. Kim saw it. It is wide. It is cold. A river runs.\nRiver end.",
    "Nile": ["The Nile is a river.", "It is in Africa."],
    "서울": "서울은 수도이다. 한강이 흐른다.",
}
OPENING = "The Han is a river. It is long. Dr. J. Kim saw it. It is wide. It is cold."


def search(entity):
    return "search", {"entity": entity}


def lookup(keyword):
    return "lookup", {"keyword": keyword}


def observe(tools, *calls, **options):
    result = react_graph(ScriptedModel(subtasks={"react": [*calls, "End."]}), tools, **options).invoke(ASK)
    return [step.observation for step in result["steps"] if step.call]


def test_search_gives_five_sentences_or_similar_titles():
    assert observe(corpus_tools(PAGES), search("han_river"), search("rivers of Africa"), search("한강")) == [
        OPENING,
        'Could not find rivers of Africa. Similar: ["Nile", "Han River"]',
        'Could not find 한강. Similar: ["서울"]',
    ]


@pytest.mark.parametrize("cache", [None, InMemoryCache()])
def test_lookup_goes_from_match_to_match(cache):
    calls = [lookup("river"), search("Han River"), *[lookup("RIVER")] * 4, lookup("cold"), search("?"), lookup("river")]
    seen = observe(corpus_tools(PAGES), *calls, cache=cache)
    assert seen[0] == "No page is open. Use search first."
    assert seen[2:7] == [
        "(Result 1 / 3) The Han is a river.",
        "(Result 2 / 3) A river runs.",
        "(Result 3 / 3) River end.",
        "No more results.",
        "(Result 1 / 1) It is cold.",
    ]
    assert seen[8] == seen[2]


def test_calls_of_one_turn_act_in_their_order():
    seen = observe(corpus_tools(PAGES), [search("Han River"), lookup("river"), lookup("river")])
    assert seen[1:] == ["(Result 1 / 3) The Han is a river.", "(Result 2 / 3) A river runs."]


def test_the_open_page_is_private_to_a_subtask_of_a_run(run):
    scripts = {
        "han": [search("Han River"), lookup("river"), "End."],
        "nile": [search("Nile"), lookup("river"), "End."],
        "none": [lookup("river"), "End."],
    }
    subtasks = [Subtask(id=id, task=id, depends_on=["han"] * (id == "none")) for id in scripts]
    agent = create_planner_agent(ScriptedModel(subtasks=scripts, latency=0.01), corpus_tools(PAGES))
    for _ in range(2):
        results = run(agent, {"plan": Plan(goal="g", subtasks=subtasks)})["results"]
        assert [results[id].steps[-2].observation for id in scripts] == [
            "(Result 1 / 3) The Han is a river.",
            "(Result 1 / 1) The Nile is a river.",
            "No page is open. Use search first.",
        ]


def test_the_open_page_survives_a_restart(thread):
    def graph():
        model = ScriptedModel(subtasks={"react": [search("Nile"), lookup("Africa"), "End."]})
        return react_graph(model, corpus_tools(PAGES), interrupt_on={"lookup": True}, checkpointer=saver)

    saver = InMemorySaver()
    graph().invoke(ASK, thread)
    result = graph().invoke(Command(resume={"decisions": [{"type": "approve"}]}), thread)
    assert result["steps"][1].observation == "(Result 1 / 1) It is in Africa."


def test_lookup_works_in_create_agent_too():
    model = ScriptedModel(subtasks={"react": [search("Han River"), lookup("river"), lookup("river"), "End."]})
    assert create_agent(model, corpus_tools(PAGES)).invoke(ASK)["messages"][-2].text == "(Result 2 / 3) A river runs."


class Wiki(BaseHTTPRequestHandler):
    """The Action API in format version 2, for a few pages."""

    def log_message(self, *_):
        pass

    def do_GET(self):
        server, asked = self.server, dict(parse_qsl(urlsplit(self.path).query))
        server.requests.append((self.headers["User-Agent"], asked))
        server.overlapped |= not server.busy.acquire(blocking=False)
        time.sleep(0.005)
        status, headers, body = server.faults.pop(0) if server.faults else (200, {}, {"query": self.query(asked)})
        if server.busy.locked():
            server.busy.release()
        self.send_response_only(status)
        for header in headers.items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def query(self, asked):
        pages = {
            "Han River": {"extract": PAGES["Han River"].replace("\n", "\n\n\n== River mouth ==\n")},
            "서울": {"extract": PAGES["서울"]},
            "C": {"extract": "C is a letter."},
            "C Sharp (programming language)": {"extract": "C# is a language."},
            "Han": {"extract": "Han may refer to:", "pageprops": {"disambiguation": ""}},
        }
        if asked.get("list") == "search":
            words = asked["srsearch"].lower()
            if asked.get("srwhat") == "nearmatch":  # it reads the words as a title
                hits = [title for title in pages if title.lower() == words.partition("#")[0]]
            else:
                hits = [title for title in pages if words[:3] in title.lower() or words[-9:] in title]
            return {"search": [{"ns": 0, "title": title} for title in hits]}
        title, query = asked["titles"].partition("#")[0], {}
        redirects = {"Hangang": {}, "Han estuary": {"tofragment": "River mouth"}, "Han end": {"tofragment": "end"}}
        if title in redirects and "redirects" in asked:
            title, query = "Han River", {"redirects": [{"from": title, "to": "Han River", **redirects[title]}]}
        return {**query, "pages": [{"ns": 0, "title": title, **pages.get(title, {"missing": True})}]}


@pytest.fixture
def wiki():
    with ThreadingHTTPServer(("127.0.0.1", 0), Wiki) as server:
        server.requests, server.faults, server.busy, server.overlapped = [], [], threading.Lock(), False
        server.tools = wikipedia_tools("me@example.org", api_url=f"http://127.0.0.1:{server.server_port}/w/api.php")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_wikipedia_redirects_letter_case_and_disambiguation(wiki):
    titles = ["Hangang", "han river", "서울", "Han", "Han River|서울"]
    assert observe(wiki.tools, *map(search, titles)) == [
        OPENING,
        OPENING,
        PAGES["서울"],
        'Could not find Han. Similar: ["Han River"]',
        'Could not find Han River|서울. Similar: ["Han River", "Han"]',
    ]


def test_wikipedia_is_asked_by_name_in_series_and_once(wiki):
    observe(wiki.tools, [search(f"Page {n}") for n in range(5)])
    assert not wiki.overlapped
    assert re.fullmatch(r"planner-agent/\S+ \(me@example.org\) httpx/\S+", wiki.requests[0][0])
    wiki.requests.clear()
    assert observe(wiki.tools, search("Han River"), lookup("river"))[1].startswith("(Result 1 / 3)")
    assert len(wiki.requests) == 1


def test_wikipedias_rate_limit_is_kept(wiki):
    wiki.faults += [(429, {"Retry-After": "0"}, {}), (200, {"Retry-After": "0"}, {"error": {"code": "ratelimited"}})]
    assert observe(wiki.tools, search("Han River")) == [OPENING]
    wiki.requests.clear()
    wiki.faults.append((429, {"Retry-After": "600"}, {}))
    assert all("no more requests" in seen for seen in observe(wiki.tools, search("서울"), search("Han")))
    assert len(wiki.requests) == 1


def test_a_hash_in_a_title_does_not_give_another_page(wiki):
    assert observe(wiki.tools, search("C# (programming language)"), search("C#")) == [
        'Could not find C# (programming language). Similar: ["C Sharp (programming language)"]',
        "Could not find C#. Similar: []",
    ]


@pytest.mark.parametrize("title", ["Han estuary", "Han end", "Han River#River_mouth"])
def test_a_section_is_read_from_its_start(wiki, title):
    opening, earlier = observe(wiki.tools, search(title), lookup("cold"))
    assert opening.startswith("River end.")
    assert earlier == "(Result 1 / 1) It is cold."


def test_a_busy_search_is_asked_again(wiki):
    wiki.faults.append((200, {}, {"error": {"code": "cirrussearch-too-busy-error", "info": "Search is too busy."}}))
    assert observe(wiki.tools, search("Han River|")) == ['Could not find Han River|. Similar: ["Han River", "Han"]']


def test_retry_after_may_be_a_date(wiki):
    now = "Wed, 21 Oct 2015 07:28:00 GMT"
    wiki.faults.append((503, {"Date": now, "Retry-After": "Wed, 21 Oct 2015 07:38:00 GMT"}, {}))
    assert re.search("no more requests in the next (600|59.) s", observe(wiki.tools, search("Han River"))[0])


def test_a_wiki_without_text_extracts_is_a_setup_error(wiki):
    warnings = {"query": {"warnings": 'Unrecognized value for parameter "prop": extracts.'}}
    wiki.faults.append((200, {}, {"warnings": warnings, "query": {"pages": [{"ns": 0, "title": "Han River"}]}}))
    with pytest.raises(SetupError, match="TextExtracts"):
        observe(wiki.tools, search("Han River"))


def test_wikipedias_errors_are_observed_and_not_cached(wiki):
    wiki.faults.append((200, {}, {"error": {"code": "internal", "info": "Database down"}}))
    failed, found = observe(wiki.tools, search("Han River"), search("Han River"))
    assert "Database down" in failed and found == OPENING


@pytest.mark.parametrize(("contact", "language"), [("", "en"), ("me", "en"), ("me@example.org", "en/x")])
def test_wikipedia_needs_a_contact_and_a_language(contact, language):
    with pytest.raises(SetupError):
        wikipedia_tools(contact, language)


class Corridor:
    def __init__(self, shape):
        self.shape = shape

    def reset(self):
        self.steps = 0
        return "A corridor.", {}

    def step(self, action):
        self.steps += 1
        return self.shape(f"{action}: at {self.steps}", self.steps == 3)


@pytest.mark.parametrize(
    "shape",
    [
        lambda text, done: (text, done, done, {}),
        lambda text, done: (text, done, False, done, {}),
        lambda text, done: ({"feedback": text}, done, done),
        lambda text, done: ([text], (done,), (done,), {}),
    ],
    ids=["gym", "gymnasium", "textworld", "batched"],
)
def test_an_environment_takes_the_same_action_again_until_it_ends(run, shape):
    world = TextEnvironment(Corridor(shape))
    model = ScriptedModel(subtasks={"react": [*["Action: go north"] * 4, "Out."]})
    result = run(react(model, [world.tool], tool_mode="text"), {"messages": [world.reset()]})
    assert [step.observation for step in result["steps"][:4]] == [
        "go north: at 1",
        "go north: at 2",
        "go north: at 3\n\nThe episode is over, with reward 1.",
        "The episode is over. Give your result.",
    ]
    assert (world.reward, world.done) == (1, True)


def test_an_environment_must_be_reset_first():
    with pytest.raises(SetupError, match="reset"):
        observe([TextEnvironment(Corridor(None)).tool], ("act", {"action": "go"}))


class RecordedShop:
    """Answers with an episode's own observations, as long as it gets that episode's actions."""

    def __init__(self, episode):
        self.actions, self.score = episode["actions"], episode["score"]
        self.seen = re.findall(r"^Observation:(.*?)(?=^Action:|\Z)", episode["text"], re.M | re.S)
        self.got = []

    def reset(self):
        return self.step("reset")[0]

    def step(self, action):
        self.got.append(action)
        seen = self.seen[len(self.got) - 1]
        return seen, self.score if "Your score" in seen else 0, "Your score" in seen, {}


@pytest.fixture
def episodes():
    if not DATA.is_dir():
        pytest.skip("needs the public data")
    return [json.loads(line) for line in (DATA / "traces_webshop.jsonl").open(encoding="utf-8")]


def test_every_recorded_webshop_episode_replays_through_the_adapter(episodes):
    for episode in episodes:
        world = TextEnvironment(shop := RecordedShop(episode))
        assert episode["question"] in world.reset()
        for action in shop.actions[1:]:
            world.tool.invoke({"action": action})
        assert (shop.got, world.reward) == (shop.actions, episode["score"] or 0), episode["id"]


def test_webshop_actions_pass_through_the_text_protocol_unchanged(episodes):
    nested = next(episode for episode in episodes if episode["id"] == "webshop-184")  # brackets in a button
    for episode in [*episodes[:8], nested]:
        world = TextEnvironment(shop := RecordedShop(episode))
        model = ScriptedModel(subtasks={"react": [*(f"Action: {a}" for a in shop.actions[1:]), "End."]})
        react(model, [world.tool], tool_mode="text", max_steps=20).invoke({"messages": [world.reset()]})
        assert shop.got == shop.actions
