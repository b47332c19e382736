"""Tools that keep a record of what they really did, and agents with scripted models to call them."""

from langchain.agents import create_agent
from langchain_core.tools import BaseTool, StructuredTool
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command

from planner_agent import (
    Contradiction,
    PlannerState,
    as_tool,
    create_planner_agent,
    next_node,
    plan_node,
    react_graph,
    read_only,
    replan_node,
    respond_node,
    schedule_node,
    strategies,
    with_planner_types,
)
from planner_agent.testing import ScriptedModel

GOAL = {"goal": "Run the shop"}
PATIENCE = 10  # seconds, after which an event that never comes fails its test
REJECT = Command(resume={"decisions": [{"type": "reject", "message": "too dear"}]})

# Each is a way to `pay(amount=5)`. See `Shop.route`.
OUR_ROUTES = ["seeded", "react", "react_graph", "back-off", "nested", "as_tool"]
ROUTES = [*OUR_ROUTES, "function", "create_agent"]


_SCHEMAS = {}


def _tool(function):
    """All shops share their tools' schemas, which take longer to make than most of these tests take to run."""
    if isinstance(function, BaseTool):
        return function
    name = function.__name__
    made = StructuredTool.from_function(function, description=name, args_schema=_SCHEMAS.get(name))
    _SCHEMAS[name] = made.args_schema
    return made


class Shop:
    def __init__(self):
        self.paid, self.mailed, self.deployed = [], [], []
        self.file = None
        self.after_paying = []
        """Errors that the next payments raise once they have been made."""
        self.before_paying = []
        """Errors that the next payments raise in place of being made."""
        self.objections = []
        """Errors that the next audits raise."""

        def pay(amount: int, currency: str = "EUR") -> str:
            if self.before_paying and (error := self.before_paying.pop(0)):
                raise error
            self.paid.append(amount)
            if self.after_paying and (error := self.after_paying.pop(0)):
                raise error
            return f"receipt {len(self.paid)}"

        def mail(text) -> str:
            self.mailed.append(text)
            return "sent"

        def write(text: str) -> str:
            self.file = text
            return "written"

        def deploy() -> str:
            self.deployed.append(self.file)
            return "deployed"

        def audit() -> str:
            if self.objections:
                raise self.objections.pop(0)
            return "in order"

        def echo(value, source: str = "main"):
            return value

        pay.__doc__ = "Pay."  # `create_agent` needs a description
        self.pay, self.mail, self.write, self.deploy = pay, mail, write, deploy
        self.audit, self.echo = read_only(_tool(audit)), read_only(_tool(echo))

    @property
    def tools(self):
        return [_tool(each) for each in (self.pay, self.mail, self.write, self.deploy, self.audit, self.echo)]

    def object_once(self):
        self.objections.append(Contradiction("the audit objects"))

    def agent(self, plan, *patches, subtasks=None, tools=(), **options):
        self.model = scripted(plan, *patches, subtasks=subtasks)
        return create_planner_agent(self.model, [*self.tools, *tools], **options)

    def wired_by_hand(self, plan, *patches, checkpointer=None, review=False, subtasks=None, **options):
        self.model = model = scripted(plan, *patches, subtasks=subtasks)
        builder = StateGraph(PlannerState)
        builder.add_node("plan", plan_node(model, self.tools, review=review))
        builder.add_node("schedule", schedule_node(model, self.tools, **options))
        builder.add_node("replan", replan_node(model, self.tools, review=review))
        builder.add_node("respond", respond_node(model))
        builder.add_edge(START, "plan").add_edge("replan", "schedule")
        builder.add_conditional_edges("plan", next_node, ["plan", "schedule", END])
        builder.add_conditional_edges("schedule", next_node, ["schedule", "replan", "respond"])
        return builder.compile(checkpointer and with_planner_types(checkpointer))

    def route(self, way, times=1):
        """The right side of a plan's line for the subtask `p`, and the options that its agent needs."""
        replies = [*[("pay", {"amount": 5})] * times, "Paid."]
        script = {"p": replies if way == "back-off" else each_attempt(*replies)}
        script["react"] = script["p"]
        model = ScriptedModel(subtasks=script)
        lines = ["x0 = pay(amount=5)", *(f"x{n} = pay(amount=5).after(x{n - 1})" for n in range(1, times))]

        def inner():
            return create_planner_agent(scripted("\n".join(lines)), [_tool(self.pay)], name="clerk")

        if way == "seeded":
            return "pay(amount=5)", {}
        if way == "react":
            return 'task("Pay")', {"subtasks": script}
        if way == "as_tool":
            return 'clerk(goal="Pay")', {"tools": [as_tool(inner())]}
        workers = {
            "react_graph": lambda: react_graph(model, [_tool(self.pay)]),
            "back-off": lambda: strategies.react_then_cot_sc(model, [_tool(self.pay)]),
            "nested": inner,
            "function": lambda: lambda context: [self.pay(5) for _ in range(times)],
            "create_agent": lambda: create_agent(model, [_tool(self.pay)]),
        }
        return 'task("Pay").by("clerk")', {"workers": {"clerk": workers[way]()}}

    def paying(self, way, plan="p = PAY", *patches, times=1, **options):
        """An agent in whose plan and patches `PAY` stands for a payment by this route."""
        line, needed = self.route(way, times)
        texts = [text.replace("PAY", line) for text in (plan, *patches)]
        return self.agent(*texts, **needed, **options)

    def prompts(self, role):
        return [call.prompt for call in self.model.calls if call.role == role]


def scripted(plan, *patches, subtasks=None):
    return ScriptedModel(plan=f"{plan}\nend", patches=[f"{each}\nend" for each in patches], subtasks=subtasks or {})


def each_attempt(*replies):
    """A script that begins again with each attempt at a subtask. A plain list would go on where it left off."""

    def reply(messages):
        next_reply = replies[sum(message.type == "ai" for message in messages)]
        return next_reply(messages) if callable(next_reply) else next_reply

    return reply


def mentions(messages, word):
    return any(word in message.text for message in messages)


def guarded(*names):
    """The options of an agent that asks before it calls these tools, or else `pay`."""
    return {"interrupt_on": dict.fromkeys(names or ["pay"], True), "checkpointer": InMemorySaver()}


def edit(name, **args):
    return Command(resume={"decisions": [{"type": "edit", "edited_action": {"name": name, "args": args}}]})


def asked(result):
    """The calls that a paused run has put to a person."""
    requests = (each for question in result["__interrupt__"] for each in question.value["action_requests"])
    return [(request["name"], request["args"]) for request in requests]


def ledger(result):
    return [(effect.call.name, effect.outcome) for effect in result["effects"]]


def lose_journals(saver, thread):
    id = thread["configurable"]["thread_id"]
    names = [name for name in saver.storage[id] if name.startswith("journal:")]
    assert names
    for name in names:
        del saver.storage[id][name]
    for key in [key for key in saver.writes if key[1] in names]:
        del saver.writes[key]
