"""A trip to book, with a scripted model. What a test wants to happen in mid-run, it hangs on a tool or a reply."""

import time

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from planner_agent import Contradiction, PlanError, create_planner_agent, read_only, steer
from planner_agent.testing import ScriptedModel

GOAL = {"goal": "Book a flight and a hotel"}
THREAD = {"configurable": {"thread_id": "trip"}}
SKIP = "skip the flight"
PLAN = """\
city = find()
flight = book(what="flight").after(city)
hotel = book(what="hotel").after(city)
answer = f"Both: {flight}, {hotel}"
"""
DROP = "drop(flight)\nend"
ASK = {"interrupt_on": {"book": True}}


class Trip:
    def __init__(self):
        self.booked, self.during = [], {}
        """`during` has a function to call inside `find`, or inside the booking of that name, the first time."""

    def build(self, plan=PLAN, patches=(DROP,), answer="The model's answer.", subtasks=None, model=True, **options):
        @read_only
        def find() -> str:
            """Find the city."""
            return self.during.pop("find", lambda: None)() or "Busan"

        def book(what: str) -> str:
            """Book something."""
            self.during.pop(what, lambda: None)()
            self.booked.append(what)
            return f"booked {what}"

        self.tools = [find, book]
        self.model = ScriptedModel(plan=plan, patches=list(patches), answer=answer, subtasks=subtasks or {})
        options.setdefault("checkpointer", InMemorySaver())
        self.agent = create_planner_agent(self.model if model else None, self.tools, **options)
        return self.agent

    def steer(self, message=SKIP):
        steer(self.agent, THREAD, message)

    def patch(self, patch):
        """`find` may start while the plan is still being written, when a patch is refused."""
        deadline = time.monotonic() + 30
        while True:
            try:
                return self.steer(patch)
            except PlanError as error:
                if "no plan to patch yet" not in str(error) or time.monotonic() > deadline:
                    raise
                time.sleep(0.01)

    def steering(self, reply, message=SKIP):
        """A scripted reply, in whose writing the steer comes."""

        def write(messages):
            self.steer(message)
            return reply

        return write

    def prompts(self, role):
        return [call.prompt for call in self.model.calls if call.role == role]


def steers(result):
    """As `revisions` has them, and as the events do."""
    listed = [
        each.observation for revision in result["revisions"] for each in revision.problems if each.kind == "steer"
    ]
    revised = [event for event in result["events"] if event["type"] == "plan_revised" and not event.get("within")]
    assert listed == [each["observation"] for event in revised for each in event["problems"] if each["kind"] == "steer"]
    return listed


def rain():
    raise Contradiction("rain")


def approve(*questions):
    return Command(resume={question.id: {"decisions": [{"type": "approve"}]} for question in questions})


def asked(result):
    return {question.value["subtask"]: question for question in result["__interrupt__"]}
