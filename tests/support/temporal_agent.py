"""The agent that the test workers serve, on a scripted model. Its tools leave notes in files."""

import asyncio
import os
import re
import signal
import threading
import time
from dataclasses import dataclass, replace
from pathlib import Path

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain_core.messages import AIMessage
from langgraph.cache.memory import InMemoryCache
from langgraph.cache.sqlite import SqliteCache
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.config import get_stream_writer
from langgraph.prebuilt import ToolRuntime
from temporalio.api.common.v1 import Payload
from temporalio.converter import DataConverter, ExternalStorage, PayloadCodec, StorageDriver, StorageDriverClaim

from planner_agent import Contradiction, Plan, SetupError, Subtask, Worker, create_planner_agent, read_only
from planner_agent.temporal import TemporalExecutor
from planner_agent.temporal.link import LogCoordinator
from planner_agent.testing import ScriptedModel
from planner_agent.tools import ask_user


def path(name):
    return Path(os.environ["TEST_FOLDER"], name)


def notes(name):
    """The process ids that have left this note, once for each time."""
    return [int(pid) for pid in path(name).read_text().split()] if path(name).exists() else []


def note(name):
    with path(name).open("a") as file:
        print(os.getpid(), file=file)


def hold_on(name):
    deadline = time.monotonic() + 100
    while not path(name).exists() and time.monotonic() < deadline:
        time.sleep(0.02)


@read_only
def look(name: str, until: str = "") -> str:
    """Read something, once the note `until` is there."""
    note(name)
    if until:
        hold_on(until)
    return f"saw {name}"


def send(name: str, until: str = "") -> str:
    """Have an effect, and return once the note `until` is there."""
    look.func(name, until)
    return f"sent {name}"


@read_only
async def linger(name: str) -> str:
    """Wait to be cancelled."""
    note(name)
    try:
        await asyncio.sleep(100)
    finally:
        note(f"{name}.cancelled")


@read_only
def object_to(after: str) -> str:
    """Contradict the plan, once the note `after` is there."""
    hold_on(after)
    raise Contradiction("The road is closed")


@read_only
def crash(name: str) -> str:
    """Kill the worker, the first time."""
    note(name)
    if len(notes(name)) == 1:
        os.kill(os.getpid(), signal.SIGKILL)
    return "survived"


@read_only
def noise(size: int) -> bytes:
    """Bytes that do not compress."""
    return os.urandom(size)


def ship(name: str, boxes: int = 1) -> str:
    """Have an effect whose arguments can be spelt in several ways."""
    return send(name)


def wire(name: str) -> str:
    """Have an effect, and lose the connection the first time."""
    note(name)
    if len(notes(name)) == 1:
        raise TimeoutError("no reply")
    return f"wired {name}"


def upload(data: bytes) -> int:
    """Have an effect with a large argument."""
    note("upload")
    return len(data)


@read_only
def weigh(name: str, runtime: ToolRuntime) -> int:
    """The size of a named input."""
    return len(runtime.state["inputs"][name])


@read_only
def echo(name: str) -> str:
    """Reply with the argument."""
    return name


@read_only
def tally(name: str) -> int:
    """How often the note has been left."""
    note("tally")
    return len(notes(name))


@read_only
def chatter(chunks: int) -> str:
    """Stream slowly enough that each chunk could have a signal of its own."""
    for n in range(chunks):
        get_stream_writer()(n)
        time.sleep(0.06)
    return "said"


@dataclass
class Account:
    user: str
    key: str = ""


def report(task):
    get_stream_writer()({"progress": 50})
    return {"pid": os.getpid(), "inputs": dict(task.inputs), "context": task.runtime.context}


def measure(task):
    """The sizes of the inputs that the subtask depends on, or that its task names."""
    names = [*task.subtask.depends_on, *task.subtask.task.split()[1:]]
    return {name: len(task.inputs[name]) for name in names}


def deliver(task):
    """A function worker with effects."""
    return send(task.subtask.task)


def delegate(task):
    """A function worker with effects, which has an agent make the calls."""
    return create_planner_agent(scripted(), TOOLS).invoke(plan(errand("inner", task.subtask.task, final=True)))[
        "answer"
    ]


def unconfigured(task):
    if not notes(task.subtask.task):
        raise SetupError("Set SERVICE_KEY.")
    return "configured"


class Folder(StorageDriver):
    def name(self):
        return "folder"

    async def store(self, context, payloads):
        names = [os.urandom(8).hex() for _ in payloads]
        for name, payload in zip(names, payloads, strict=True):
            path(name).write_bytes(payload.SerializeToString())
        return [StorageDriverClaim({"name": name}) for name in names]

    async def retrieve(self, context, claims):
        return [Payload.FromString(path(claim.claim_data["name"]).read_bytes()) for claim in claims]


class Backwards(PayloadCodec):
    """Stands in for encryption."""

    async def encode(self, payloads):
        return [Payload(data=payload.SerializeToString()[::-1]) for payload in payloads]

    async def decode(self, payloads):
        return [Payload.FromString(payload.data[::-1]) for payload in payloads]


STORAGE = DataConverter(payload_codec=Backwards(), external_storage=ExternalStorage([Folder()]))
FEW_SIGNALS = 60
TOOLS = [look, send, linger, object_to, crash, noise, ship, wire, upload, weigh, echo, tally, chatter]


def pay(name: str) -> str:
    """Have an effect that needs approval."""
    return send(name)


def script(messages):
    """The scripted worker makes the calls that its task lists, as in `Calls: look a; send b until c.`"""
    if "Your subtask: Quote it" in messages[-1].text:
        return f"It says {re.search(r'sent [A-Z]+', messages[-1].text)[0]}"
    task = next(message.text for message in messages if "Calls: " in message.text)
    calls = [call.split() for call in task.rpartition("Calls: ")[2].partition(".")[0].split(";")]
    seen = [message.text for message in messages if message.type == "tool"]
    if len(seen) == len(calls):
        return ", ".join(seen)
    tool, name, *wait = calls[len(seen)]
    if tool == "read_more":
        return AIMessage("", tool_calls=[{"name": tool, "args": {"source": name, "start": int(wait[0])}, "id": "more"}])
    if tool == "upload":
        return tool, {"data": {"$ref": name}}
    if "after" in wait:  # the model waits; with "until", the tool does
        look.func(f"{name}.thinking", wait[1])
    return tool, {"name": name} | ({"until": wait[1]} if "until" in wait else {})


class Everywhere(dict):
    def get(self, key, default=None):
        return script


def scripted(**options):
    model = ScriptedModel(**options)
    model.subtasks = Everywhere()
    return model


def plan(*subtasks):
    return {"plan": Plan(goal="Run errands", subtasks=subtasks)}


def call(id, tool, depends_on=(), **args):
    return Subtask(id=id, task=f"Call {tool}", tool=tool, args=args, depends_on=list(depends_on))


def counts(*names):
    return [len(notes(name)) for name in names]


def errand(id, calls, **fields):
    return Subtask(id=id, task=f"Calls: {calls}.", **fields)


def build(model=None, temporal=None, tools=(*TOOLS, pay, ask_user), **options):
    nested = create_planner_agent(
        scripted(plan=lambda said: Plan(subtasks=[errand("inner", inner_calls(said), final=True)])),
        [*TOOLS, pay],
        interrupt_on={"pay": True},
    )
    graph = create_agent(scripted(), [send, pay], middleware=[HumanInTheLoopMiddleware({"pay": True})])
    workers = {
        "nested": nested,
        "graph": graph,
        "report": Worker(report, read_only=True),
        "measure": Worker(measure, read_only=True),
        "deliver": deliver,
        "delegate": delegate,
        "heavy": Worker(report, read_only=True),
        "unconfigured": Worker(unconfigured, read_only=True),
        "lock": Worker(lambda task: threading.Lock(), read_only=True),
    }
    settings = {"routes": {"heavy": "heavy"}, "heartbeat_timeout": 60, "worker_timeout": 90} | (temporal or {})
    return create_planner_agent(
        model or scripted(),
        tools,
        workers=workers | options.pop("workers", {}),
        interrupt_on=options.pop("interrupt_on", {"pay": True}),
        executor=TemporalExecutor(settings.pop("target_host", os.environ["TEST_TEMPORAL"]), **settings),
        **options,
    )


def inner_calls(messages):
    return messages[-1].text.rpartition("Calls: ")[2].partition(".")[0]


def postgres_saver():
    from langgraph.checkpoint.postgres import PostgresSaver
    from psycopg import Connection
    from psycopg.rows import dict_row

    url = os.environ["TEST_POSTGRES"]
    return PostgresSaver(Connection.connect(url, autocommit=True, prepare_threshold=0, row_factory=dict_row))


def __getattr__(name):
    if name == "agent":
        return build(checkpointer=postgres_saver() if os.environ.get("TEST_POSTGRES") else None)
    if name == "agent_with_storage":
        return build(temporal={"data_converter": STORAGE})
    if name == "agent_behind_proxy":
        return build(temporal={"queue": "proxied", "target_host": os.environ["TEST_PROXY"]})
    if name == "agent_with_few_signals":
        return build(temporal={"max_signals": FEW_SIGNALS})
    if name == "agent_with_shared_cache":
        return build(temporal={"queue": "shared"}, cache=SqliteCache(path=str(path("cache.db"))))
    if name == "agent_with_own_cache":
        return build(temporal={"queue": "own"}, cache=InMemoryCache())
    if name == "agent_without_identities":
        admit = LogCoordinator.admit
        LogCoordinator.admit = lambda self, scope, key, request: admit(self, scope, key, replace(request, identity=""))
        return build(temporal={"queue": "old"})
    raise AttributeError(name)


def coordinate(given, database, thread):
    with SqliteSaver.from_conn_string(database) as saver:
        return build(checkpointer=saver).invoke(given, thread)
