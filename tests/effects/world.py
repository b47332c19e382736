"""A small world for random runs to act on, and an agent whose process can be killed. The model is scripted.

A plan is a few *tracks*. Each is a chain of subtasks over a cell of its own, so the plan says what each cell holds in
the end, however the tracks interleave. The world logs every effect by itself, and knows nothing of the ledger.
"""

import copy
import json
import re
import threading
from collections import Counter, defaultdict

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.prebuilt import ToolRuntime

from planner_agent import Contradiction, Limits, Worker, create_planner_agent, exclusive, read_only
from planner_agent.testing import ScriptedModel


class Killed(Exception):
    pass


class World:
    def __init__(self, rng):
        self.rng, self.lock = rng, threading.Lock()
        self.draft, self.live = {}, {}
        self.log = []
        """Each effect, as (subtask, tool, arguments)."""
        self.troubles = defaultdict(list)
        """By subtask: what goes wrong in its next calls."""
        self.storage = InMemorySaver()

    def made(self, since=0):
        return Counter(self.log[since:])


def frozen(args):
    return json.dumps(args, sort_keys=True)


class Process:
    """Once it is dead it saves nothing and does nothing, as after `kill -9`. `fuse` counts the saves until then."""

    def __init__(self, world, fuse=None):
        self.world, self.fuse, self.dead = world, fuse, False

    def before_saving(self):
        with self.world.lock:
            if self.fuse is not None:
                self.fuse -= 1
                self.dead |= self.fuse < 0
            if self.dead:
                raise Killed

    def saver(self):
        process = self

        class Mortal(InMemorySaver):
            def put(self, *args, **kwargs):
                process.before_saving()
                return super().put(*args, **kwargs)

            def put_writes(self, *args, **kwargs):
                process.before_saving()
                return super().put_writes(*args, **kwargs)

        saver = copy.copy(self.world.storage)
        saver.__class__ = Mortal
        return saver

    def act(self, subtask, tool, args, change=lambda: None):
        world = self.world
        with world.lock:
            if self.dead:
                raise Killed
            trouble = world.troubles[subtask].pop(0) if world.troubles[subtask] else None
            if trouble == "error reply":
                return "Error: try again"
            if trouble in ("refused", "timeout before"):
                raise ConnectionRefusedError if trouble == "refused" else TimeoutError
            change()
            world.log.append((subtask, tool, frozen(args)))
            if trouble == "timeout after":
                raise TimeoutError
            if trouble == "kill":
                self.dead = True
        return "ok"

    def tools(self):
        world = self.world

        def write(cell: str, value: int, runtime: ToolRuntime) -> str:
            """Set a cell's draft."""
            args = {"cell": cell, "value": value}
            return self.act(runtime.state["subtask"].id, "write", args, lambda: world.draft.update({cell: value}))

        def publish(cell: str, runtime: ToolRuntime) -> str:
            """Make whatever the draft now holds live."""
            change = lambda: world.live.update({cell: world.draft.get(cell)})  # noqa: E731
            return self.act(runtime.state["subtask"].id, "publish", {"cell": cell}, change)

        def pay(cell: str, value: int, runtime: ToolRuntime) -> str:
            """Pay. It needs approval."""
            return self.act(runtime.state["subtask"].id, "pay", {"cell": cell, "value": value})

        @exclusive
        def press(cell: str, value: int, runtime: ToolRuntime) -> str:
            """Press a key on the one keyboard."""
            return self.act(runtime.state["subtask"].id, "press", {"cell": cell, "value": value})

        @read_only
        def look(source: int, runtime: ToolRuntime) -> int:
            """Different sources may give the same value."""
            with world.lock:
                troubles = world.troubles[runtime.state["subtask"].id]
                if troubles and troubles.pop(0):
                    raise Contradiction("Look again")
            return source // 2

        return [write, publish, pay, press, look]

    def clerk(self, context):
        return self.act(context.subtask.id, "clerk", {})

    def tools_for_lines(self):
        """Each call names its `site` in the plan, by which the world logs it and troubles it."""

        def effect(tool, site, value):
            reply = self.act(site, tool, {"site": site, "value": value})
            return value if reply == "ok" else reply

        def mark(site: str, value: int) -> int:
            """Gives the value back."""
            return effect("mark", site, value)

        def pay(site: str, value: int) -> int:
            """Gives the value back. It needs approval."""
            return effect("pay", site, value)

        @read_only
        def fetch(site: str, value: int) -> int:
            """Gives the value back."""
            with self.world.lock:
                troubles = self.world.troubles[site]
                return "Error: try again" if troubles and troubles.pop(0) else value

        return [mark, pay, fetch]

    def agent_for_lines(self, plan, patch, look):
        """The model plays every role, so its lines run while it writes them."""
        model = ScriptedModel(plan=plan, patches=[patch] * 50, answer=look)
        model.subtasks = _ForEverySubtask()
        return create_planner_agent(
            model,
            self.tools_for_lines(),
            interrupt_on={"pay": True},
            limits=Limits(max_replans=4),
            checkpointer=self.saver(),
        )

    def agent(self, planner, replanner):
        model = ScriptedModel()
        model.subtasks = _ForEverySubtask()
        return create_planner_agent(
            model,
            self.tools(),
            workers={"clerk": Worker(self.clerk)},
            planner=planner,
            replanner=replanner,
            responder=lambda state: "Over.",
            interrupt_on={"pay": True},
            limits=Limits(max_replans=6),
            checkpointer=self.saver(),
        )


def worker(messages):
    """Writes the values that its task lists, one step each, and gives up at the first call that does not succeed."""
    listed = re.search(r"Your subtask: Write (\[.*\]) to (\w+)", messages[1].text)
    replies = [message for message in messages if message.type == "tool"]
    if not listed or any(reply.status == "error" for reply in replies):
        return "FAILED: the call went wrong"
    values = json.loads(listed[1])
    if len(replies) == len(values):
        return "Written."
    return "write", {"cell": listed[2], "value": values[len(replies)]}


class _ForEverySubtask(dict):
    def get(self, key, default=None):
        return worker
