"""The example server and its client, over loopback. The model is scripted."""

import asyncio
import socket
import threading
from contextlib import closing, contextmanager
from itertools import islice

import httpx
import pytest
import uvicorn
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver

from graphs.http_client import RemoteRun, main
from graphs.http_server import create_app
from graphs.trip import trip_agent
from planner_agent import read_only, snapshot
from planner_agent.testing import ScriptedModel

GOAL = "Book a flight to Busan and a hotel there."
PLAN = """\
found = find_flight(city="Busan")
flight = book_flight(flight=found)
hotel = book_hotel(city="Busan")
answer = f"{flight} {hotel}"
"""


class Agency:
    """Its search for a flight lasts until it is let go."""

    def __init__(self, database):
        self.database, self.booked, self.go = database, [], threading.Event()

    def agent(self, saver):
        @read_only
        def find_flight(city: str) -> str:
            """Find a flight."""
            assert self.go.wait(60)
            return "Flight 101"

        def book_flight(flight: str) -> str:
            """Book a flight."""
            self.booked.append("flight")
            return "booked"

        def book_hotel(city: str) -> str:
            """Book a hotel."""
            self.booked.append("hotel")
            return "booked"

        model = ScriptedModel(plan=PLAN, patches=["drop(found, flight)\nend"], answer="The hotel is booked.")
        return trip_agent(model, saver, [find_flight, book_flight, book_hotel])

    @contextmanager
    def serving(self):
        """Gives a client of a new server on the same database."""
        server = uvicorn.Server(uvicorn.Config(None, log_config=None, ws="none", interface="asgi3"))

        async def serve():
            async with AsyncSqliteSaver.from_conn_string(self.database) as saver:
                server.config.app = create_app(self.agent(saver))
                await server.serve([listener])

        with socket.create_server(("127.0.0.1", 0)) as listener:
            address = f"http://127.0.0.1:{listener.getsockname()[1]}"
            thread = threading.Thread(target=lambda: asyncio.run(serve()))
            thread.start()
            try:
                with httpx.Client(base_url=address, trust_env=False) as http:
                    yield http
            finally:
                server.should_exit = True
                thread.join()

    def saved_events(self, run):
        with SqliteSaver.from_conn_string(self.database) as saver:
            return snapshot(self.agent(saver), {"configurable": {"thread_id": run.path.split("/")[-1]}})["events"]


@pytest.fixture
def agency(tmp_path):
    agency = Agency(str(tmp_path / "runs.db"))
    yield agency
    agency.go.set()


def questions(run):
    list(run.follow())
    return {question["subtask"]: id for id, question in run.state["questions"].items()}


def test_a_client_follows_reconnects_steers_and_approves(agency):
    with agency.serving() as http:
        run = RemoteRun(http, GOAL)
        for _ in range(3):  # each time it hangs up in mid-run
            with closing(run.follow()) as events:
                assert len(list(islice(events, 2))) == 2
        run.steer("skip the flight")
        (hotel,) = questions(run).values()

    with agency.serving() as run.http:  # another server goes on where that one stood
        assert (list(run.follow()), run.state["paused"]) == ([], True)
        run.decide(hotel, "approve")
        later = list(run.follow())
        with pytest.raises(httpx.HTTPStatusError, match=r"409.*not open"):
            run.decide(hotel, "approve")
        with pytest.raises(httpx.HTTPStatusError, match=r"409.*no run to steer"):
            run.steer("a car too")

    assert agency.booked == ["hotel"]
    assert (run.state["status"], run.state["answer"]) == ("done", "The hotel is booked.")
    assert run.state["subtasks"] == {"hotel": "done", "found": "cancelled", "flight": "cancelled"}
    assert run.events == agency.saved_events(run)
    assert "run_started" not in [event["type"] for event in later]


def test_a_steer_wakes_a_paused_run_and_voids_its_question(agency):
    agency.go.set()
    with agency.serving() as http:
        run = RemoteRun(http, GOAL)
        asked = questions(run)
        run.steer({"drop": ["flight"]})
        assert questions(run) == {"hotel": asked["hotel"]}
        with pytest.raises(httpx.HTTPStatusError, match="409"):
            run.decide(asked["flight"], "approve")
        run.decide(asked["hotel"], "approve")
        list(run.follow())

    assert (run.state["status"], agency.booked, run.events) == ("done", ["hotel"], agency.saved_events(run))


def test_a_client_starts_over_if_it_has_seen_an_event_that_was_never_saved(agency):
    with agency.serving() as http:
        run = RemoteRun(http, GOAL)
        with closing(run.follow()) as events:
            next(event for event in events if event["type"] == "plan_ready")
    run.events.append({"type": "thought"})
    run._last_id = "unsaved"
    agency.go.set()

    with agency.serving() as run.http:
        run.resume()
        assert sorted(questions(run)) == ["flight", "hotel"]

    saved = agency.saved_events(run)
    assert [event for event in run.events if event in saved] == saved
    assert {"type": "thought"} not in run.events


def test_bad_requests_are_refused_with_their_cause(agency):
    with agency.serving() as http:
        run = RemoteRun(http, GOAL)
        next(event for event in run.follow() if event["type"] == "subtask_ended")
        replies = {
            "Give a goal": http.post("/runs", json={"goal": " "}),
            "Invalid JSON": http.post("/runs", content="goal"),
            "empty": http.post(f"{run.path}/steer", json={"message": ""}),
            "Did you mean 'flight'": http.post(f"{run.path}/steer", json={"message": {"drop": ["fligth"]}}),
            "no such run": http.get("/runs/other/events"),
        }

    assert [reply.status_code for reply in replies.values()] == [400, 400, 400, 400, 404]
    assert all(cause in reply.json()["error"] for cause, reply in replies.items())


def test_the_client_at_the_terminal(agency, monkeypatch, capsys):
    said = iter(["skip the flight", "yes"])
    monkeypatch.setattr("builtins.input", lambda prompt: next(said))
    agency.go.set()

    with agency.serving() as http:
        assert main(GOAL, str(http.base_url)) == 0

    assert (agency.booked, capsys.readouterr().out.splitlines()[-1]) == (["hotel"], "The hotel is booked.")
