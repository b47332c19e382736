"""What `middleware` and `state_schema` add to the graph. An agent without them never imports this."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, cast

from langchain_core.messages import HumanMessage
from langchain_core.runnables import RunnableConfig
from langgraph.errors import GraphBubbleUp
from langgraph.graph import END, StateGraph

from planner_agent.compat.channels import is_untracked, replacing
from planner_agent.compat.config import with_entries
from planner_agent.concurrency.scope import Scope
from planner_agent.limits import Limits
from planner_agent.middleware.hooks import gist
from planner_agent.middleware.pii import redact_value
from planner_agent.middleware.run import RunHooks
from planner_agent.middleware.schema import Files, Keys, extended
from planner_agent.middleware.stack import Stack
from planner_agent.middleware.tool_calls import usable_forms
from planner_agent.nodes.answer import AnswerStream, replacing_all
from planner_agent.nodes.state import AgentState, PlannerInput, PlannerOutput, PlannerState
from planner_agent.nodes.turn import begin_turn, open_turn, turn_of, updated
from planner_agent.plan import Plan
from planner_agent.roles.planner import as_plan
from planner_agent.runtime.config import ATTACH, saver_of, session_of
from planner_agent.runtime.graph import Logic, Node
from planner_agent.runtime.run import CallContext, Run
from planner_agent.runtime.turn import Turn
from planner_agent.runtime.user_state import UserState
from planner_agent.storage.journal import Journal
from planner_agent.workers.registry import WorkerRegistry

BEFORE_AGENT = "before_agent"


class App:
    def __init__(
        self,
        stack: Stack | None,
        state_schema: type[Any] | None,
        shares_files: bool,
        registry: WorkerRegistry,
        limits: Limits,
        context_schema: type[Any] | None,
    ) -> None:
        self._stack, self._registry, self._limits = stack, registry, limits
        schemas: list[type[Any]] = [Files] if shares_files else []
        if stack:
            stack.check_reach(registry)
            for tool in registry.all_tools:
                usable_forms(stack.around_tool, tool)
            schemas += [each.state_schema for each in stack.all]
        keys = Keys.of([*schemas, state_schema] if state_schema else schemas, AgentState)
        self.input_keys = list(keys.input)
        self.state_schema = extended(AgentState, keys.state | keys.replaced)
        self.input_schema = extended(PlannerInput, keys.input | keys.replaced)
        output = extended(PlannerOutput, keys.output | keys.replaced)
        self.builder: StateGraph[Any, Any, Any, Any] = StateGraph(
            self.state_schema, context_schema, output_schema=output
        )
        self.channels = {key: self.builder.channels[key] for key in keys.state}

    def around(self, name: str, logic: Logic) -> Logic:
        """The node, with the middleware and the user's keys in its run, and their changes in its update."""

        async def node(scope: Scope, config: RunnableConfig, state: PlannerState) -> dict[str, Any]:
            given = state.get("turn")
            if given and given.live_run and (failure := given.live_run.state.failure):
                raise failure
            try:
                update: dict[str, Any] = await logic(scope, with_entries(config, {ATTACH: self._attach}), state)
            except GraphBubbleUp:
                raise
            except Exception as error:
                if given and given.next == name and (saving := await _saving_first(scope, config, given, error)):
                    return saving
                raise
            turn: Turn | None = update.get("turn")
            if not (turn and turn.live_run):
                return update
            if (hooks := turn.live_run.hooks) and turn.next != END:  # the streams show each node's update
                ctx = CallContext(scope, config, turn.live_run)
                update |= {key: hooks.as_output(ctx, update[key]) for key in ("answer", "reason") if update.get(key)}
            changes, count = await turn.live_run.state.changes(scope, turn.updates)
            return update | changes | {"turn": turn.model_copy(update={"updates": count})}

        return node

    def carried_over(self, result: Mapping[str, Any]) -> dict[str, Any]:
        """The input that gives the user's keys the values that they have in this result."""
        return {key: replacing(self.channels[key], result[key]) for key in self.input_keys if key in result}

    def redacted(self, scope: Scope, config: RunnableConfig, text: str) -> str:
        """What a person says in mid-run, as it may be stored."""
        rules = [rule for rule in self._stack.pii if rule.apply_to_input] if self._stack else []
        return str(redact_value(CallContext(scope, config, Run("", self._limits, Journal())), rules, text))

    def add_first_node(self) -> str:
        """Gives the name of the node at which a turn begins."""
        if not (self._stack and (self._stack.before_agent or self._stack.pii)):
            return "plan"
        node = Node(BEFORE_AGENT, self._before_agent)
        self.builder.add_node(BEFORE_AGENT, node, input_schema=self.state_schema)
        self.builder.add_conditional_edges(BEFORE_AGENT, lambda state: END if state["turn"] else "plan", ["plan", END])
        return BEFORE_AGENT

    def _attach(self, run: Run, state: PlannerState) -> None:
        run.state = UserState(run.journal, self.channels, state, turn_of(state).updates)
        run.state.conversation = state.get("messages", [])
        if self._stack:
            messages, checked = run.state.conversation, turn_of(state).history + 1
            run.hooks = RunHooks(self._stack, self._registry, messages, state.get("inputs"), checked)

    async def _before_agent(self, scope: Scope, config: RunnableConfig, state: PlannerState) -> dict[str, Any]:
        """It comes before the run opens, so that no record or event holds the goal as it was given."""
        assert self._stack
        stored = state.get("messages", [])
        goal = _given_goal(state)
        is_new = goal and not (stored and stored[-1].type == "human" and stored[-1].text == goal)
        run = Run("", self._limits, Journal())
        run.state = UserState(run.journal, self.channels, state)
        hooks = RunHooks(self._stack, self._registry, [*stored, HumanMessage(goal)] if is_new else stored)
        ctx = CallContext(scope, config, run)
        hooked = await hooks.begin(ctx)

        messages = hooked.messages
        if hooked.ending and messages and messages[-1].type == "ai":
            messages = messages[:-1]
        update, _ = await run.state.changes(scope, 0)
        update |= {key: value for key, value in run.state.values.items() if is_untracked(self.channels[key])}
        if goal:
            update["goal"] = next((str(each.text) for each in reversed(messages) if each.type == "human"), "")
        if state.get("inputs") and (rules := [rule for rule in self._stack.pii if rule.apply_to_input]):
            update["inputs"] = redact_value(ctx, rules, dict(state["inputs"]))
        if gist(messages) != gist(stored):
            update["messages"] = replacing_all(config, messages)
        if not hooked.ending:
            return update
        now = cast(PlannerState, {**state, **update, **run.state.values, "messages": messages})
        ended = await self.around(BEFORE_AGENT, _Ending(self._limits, hooked.ending))(scope, config, now)
        return {**update, **ended, "messages": [*update.get("messages", []), *ended["messages"]]}


@dataclass(frozen=True)
class _Ending:
    """A whole turn, which a hook has answered before it began."""

    limits: Limits
    answer: str

    async def __call__(self, scope: Scope, config: RunnableConfig, state: PlannerState) -> dict[str, Any]:
        update = begin_turn(state, config)
        state = updated(state, update)
        turn = turn_of(state)
        ctx, _ = await open_turn(scope, config, state, self.limits)
        ctx.emit("run_started", goal=turn.goal, origin=turn.id)
        ended = await AnswerStream(ctx).finish(turn, self.answer, "done", "A middleware answered.")
        return update | ended | {"plan": Plan(goal=turn.goal), "messages": [*update["messages"], *ended["messages"]]}


async def _saving_first(scope: Scope, config: RunnableConfig, turn: Turn, error: Exception) -> dict[str, Any] | None:
    """The update after which a failed node is entered again to raise. None if it has nothing to save.

    A node that raises writes nothing, so the thread's next turn would lack the updates and counts of calls that were
    made. At a breakpoint the graph would stop in between, and the error would be lost.
    """
    run, session = turn.live_run, session_of(config)
    if not (run and saver_of(config) and session) or session.has_breakpoints or scope.stopped:
        return None
    changes, count = await run.state.changes(scope, turn.updates)
    if not changes:
        return None
    run.state.failure = error
    return changes | {"turn": turn.model_copy(update={"updates": count})}


def _given_goal(state: Mapping[str, Any]) -> str:
    goal = state.get("goal") or (state.get("plan") and as_plan(state["plan"]).goal)
    return goal if isinstance(goal, str) else ""
