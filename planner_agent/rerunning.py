"""Fixing one thing in a finished run, and running only what depends on it."""

from collections.abc import Collection, Mapping, Sequence
from functools import cached_property
from inspect import signature
from typing import Any

from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableConfig
from langgraph.graph.state import CompiledStateGraph
from pydantic import ValidationError

from planner_agent.errors import PlanError
from planner_agent.events import origin_of
from planner_agent.facts import Directive, Earlier, Planned
from planner_agent.nodes.partial import targets_in
from planner_agent.plan import Patch, Plan, Subtask
from planner_agent.plan.dag import unknown
from planner_agent.plan.inputs import filled_goal
from planner_agent.plan.lines import with_helpers, with_their_calls
from planner_agent.plan.parameters import Parameter
from planner_agent.plan.refs import copy_of
from planner_agent.plan.subtask import is_one_call
from planner_agent.results import Effect, Step, SubtaskResult, by_id, effects_from_steps, leaves, owner_of, steers_in
from planner_agent.roles.given import bound, with_plans_opened
from planner_agent.runtime.effects import EARLIER_RUN
from planner_agent.scheduling.naming import children_lines
from planner_agent.storage.codec import Unsaved, digest
from planner_agent.text import preview

Thought = tuple[str, int, str]


def rerun(
    agent: Runnable[Any, Any],
    result: Mapping[str, Any],
    patch: Patch | Plan | None = None,
    *,
    outputs: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    thought: Thought | None = None,
    repeat: Collection[str] | bool = False,
    up_to: str | Sequence[str] | None = None,
    config: RunnableConfig | None = None,
    **options: Any,
) -> Any:
    """Run `result` again with a change. Unfinished subtasks run too; all other results are reused.

    `patch` may also be the whole edited plan. `outputs` corrects outputs by id, and `inputs` named inputs.
    `thought=(id, step, text)` replaces the thought of `steps[step]`, and the subtask goes on from it. A call with
    effects is made again only if its subtask is named in `repeat` (True names all). With `up_to`, only those subtasks
    and what they need run. Other options, such as `context`, go to `invoke`.
    """
    change = _Change(agent, result, patch, outputs, inputs, thought, repeat)
    return agent.invoke(change.as_input(up_to), config, **_checked(options))


async def arerun(
    agent: Runnable[Any, Any],
    result: Mapping[str, Any],
    patch: Patch | Plan | None = None,
    *,
    outputs: Mapping[str, Any] | None = None,
    inputs: Mapping[str, Any] | None = None,
    thought: Thought | None = None,
    repeat: Collection[str] | bool = False,
    up_to: str | Sequence[str] | None = None,
    config: RunnableConfig | None = None,
    **options: Any,
) -> Any:
    """`rerun` for async code."""
    change = _Change(agent, result, patch, outputs, inputs, thought, repeat)
    return await agent.ainvoke(change.as_input(up_to), config, **_checked(options))


def _checked(options: dict[str, Any]) -> dict[str, Any]:
    """`invoke` would ignore a misspelt option."""
    for name in options.keys() - signature(CompiledStateGraph.stream).parameters.keys():
        raise TypeError(f"Unexpected keyword argument {name!r}.")
    return options


class _Change:
    def __init__(
        self,
        agent: Runnable[Any, Any],
        result: Mapping[str, Any],
        patch: Patch | Plan | None,
        outputs: Mapping[str, Any] | None,
        inputs: Mapping[str, Any] | None,
        thought: Thought | None,
        repeat: Collection[str] | bool,
    ) -> None:
        self._result: Mapping[str, Any] = getattr(result, "value", result)  # as version="v2" wraps it
        old: Plan | None = self._result.get("plan")
        if not (old and old.subtasks):
            raise PlanError("This result has no plan to run again.")
        events = [event["type"] for event in self._result.get("events", ()) if not event.get("within")]
        if events and "plan_ready" not in events:
            raise PlanError("This result's plan has not been approved. Resume its run, or give the plan as input.")
        if not isinstance(patch, Patch | Plan | None):
            raise PlanError(f"The change must be a Patch or a Plan, not a {type(patch).__name__}.")
        if "earlier" not in getattr(agent, "channels", ["earlier"]):
            raise PlanError("`rerun` needs a graph from `create_planner_agent`. Any other would repeat effects.")
        self._agent, self._steers = agent, _steers_of(self._result, is_patched=patch is not None)
        self._left_out = _left_out_of(self._result) if patch is None else []
        self._outputs, self._inputs, self._thought = dict(outputs or {}), dict(inputs or {}), thought
        self._all_inputs = {**self._result.get("inputs", {}), **self._inputs}
        self._only_moved: set[str] = set()
        if isinstance(patch, Plan):
            self._take_plan(old, patch)
        else:
            self._patch = Patch() if patch is None else patch
            if registry := getattr(agent, "registry", None):
                self._patch = with_plans_opened(self._patch, old, registry, self._all_inputs)
            self._patch = with_helpers(self._patch, old)
            self._plan = old.apply(self._patch)
            if patch is None and self._was_cut_short and not (outputs or thought or self._person_changed_a_call):
                self._plan = old  # it only goes on, so its template holds
        self._repeat_all = repeat is True
        named = [] if isinstance(repeat, bool) else [repeat] if isinstance(repeat, str) else repeat
        self._repeated = {*with_their_calls(named, self._plan), *self._patch.redo}

        results = self._result["results"]
        self._results: list[SubtaskResult] = [results[each.id] for each in self._plan.subtasks if each.id in results]
        self._known = by_id(self._results)
        for id in [*self._outputs, *named, *(thought or ())[:1]]:
            if id not in self._known:
                raise PlanError(f"The result has an {unknown(str(id), self._known, 'subtask')}")

    def _take_plan(self, old: Plan, new: Plan) -> None:
        """Take the difference as the patch."""
        for name in old.parameters.keys() - new.all_parameters.keys() - self._inputs.keys():
            self._all_inputs.pop(name, None)
        for name in old.parameters.keys() & new.parameters.keys() - self._inputs.keys():
            if _has_new_default(old.parameters[name], new.parameters[name], self._all_inputs.get(name)):
                self._inputs[name] = self._all_inputs[name] = copy_of(new.parameters[name].default)
        if registry := getattr(self._agent, "registry", None):  # as the old plan was, when it ran
            new = bound(new, registry, self._all_inputs)
        before = {each.id: each for each in old.subtasks}
        # By digest, since `==` cannot compare a table that is written into a subtask.
        added = [each for each in new.subtasks if digest(each) != digest(before.get(each.id))]
        self._patch = Patch(add=added, drop=list(before.keys() - {each.id for each in new.subtasks}))
        # A new check above an effect changes what that waits for. Nobody has thereby asked for another call.
        for each in added:
            if each.id in before and digest(_unordered(each)) == digest(_unordered(before[each.id])):
                self._only_moved.add(each.id)
        is_foreseen = not (self._outputs or self._thought or self._person_changed_a_call)
        self._plan = new if is_foreseen else new.model_copy(update={"answer": None})

    @property
    def _was_cut_short(self) -> bool:
        return any(event["type"] == "plan_ready" and "up_to" in event for event in self._result.get("events", ()))

    @property
    def _person_changed_a_call(self) -> bool:
        return any(event.get("edited_from") or event.get("answered") for event in self._result.get("events", ()))

    def as_input(self, up_to: str | Sequence[str] | None) -> dict[str, Any]:
        self._check_reach(targets_in(up_to))
        steps, unfinished = self._steps(), self._unfinished()
        changed = {*(each.id for each in self._patch.add), *steps, *self._repeated, *self._readers_of_inputs()}
        stale = self._plan.descendants(*set(map(owner_of, changed | unfinished | self._outputs.keys())))
        # Rewriting a partly failed fan-out runs only the items that are left.
        mended = self._partly_failed(unfinished) - stale - self._repeated
        kept = self._kept((changed - mended) | unfinished | stale)
        planned = Planned(self._plan, kept, steps, self._directives(unfinished, stale), left_out=self._left_out)
        app = getattr(self._agent, "app", None)
        is_forgotten = app and not getattr(self._agent, "checkpointer", None)  # a thread still has the user's keys
        messages = _asked_again(self._result.get("messages", []), set(self._steers) - {self._result.get("goal")})
        if self._plan.parameters and filled_goal(self._plan, self._all_inputs) not in ("", self._result.get("goal")):
            messages = messages[:-1]  # other inputs make another goal, which the run says in place of the old one
        return {
            **(app.carried_over(self._result) if app and is_forgotten else {}),
            "plan": self._plan,
            "messages": messages,
            "inputs": self._all_inputs,
            "earlier": self._earlier(planned),
            "up_to": up_to,
        }

    def _check_reach(self, targets: list[str]) -> None:
        """What is said of a subtask holds for one run, so it would be lost on one that is left for later."""
        if not targets:
            return
        wanted = {*targets, *self._plan.ancestors(*targets)}
        for id in [*self._outputs, *sorted(self._repeated), *self._patch.keep, *(self._thought or ())[:1]]:
            if owner_of(str(id)) not in wanted:
                raise PlanError(f"`up_to` stops before {id!r}. Say what to do with it in the rerun that reaches it.")

    def _steps(self) -> dict[str, list[Step]]:
        if not self._thought:
            return {}
        id, index, text = self._thought
        steps = self._known[id].steps
        if not -len(steps) <= index < len(steps):
            raise PlanError(f"Subtask {id!r} has {len(steps)} step(s), so there is no step {index}.")
        return {id: [*steps[:index], Step(thought=text)]}

    def _unfinished(self) -> set[str]:
        """A contradiction stands only where it was planned around. Otherwise it is checked again."""
        revisions = self._result.get("revisions", ())
        replanned = {problem.subtask for revision in revisions for problem in revision.problems}
        skipped = [
            each for each in self._plan.subtasks if each.id in self._known and self._known[each.id].status == "skipped"
        ]
        blocking = {need for subtask in skipped for need in subtask.needs}

        def stands(leaf: SubtaskResult) -> bool:
            if leaf.status == "contradicted":
                return (leaf.reused or leaf.id in replanned) and owner_of(leaf.id) not in blocking
            return leaf.status == "done" and not leaf.error  # with an error, it was cut off by a limit

        # A person may since have found that a call in doubt was not made.
        doubted = {
            effect.subtask
            for effect in self._result.get("effects", ())
            if effect.outcome == "in_doubt" and not (effect.waived or effect.superseded)
        }
        return {leaf.id for leaf in leaves(self._results) if leaf.id in doubted or not stands(leaf)}

    def _partly_failed(self, unfinished: set[str]) -> set[str]:
        """The fan-outs with unfinished items that the patch rewrites."""
        return {owner_of(id) for id in unfinished if owner_of(id) != id} & {each.id for each in self._patch.add}

    def _readers_of_inputs(self) -> set[str]:
        """A seeded call gets only the inputs that it names. A worker is given them all."""
        if not self._inputs:
            return set()
        return {
            each.id
            for each in self._plan.subtasks
            if not is_one_call(each) or each.assumes or not self._inputs.keys().isdisjoint(each.needs)
        }

    def _kept(self, again: set[str]) -> dict[str, SubtaskResult]:
        kept = {}
        for top in self._results:
            for leaf in leaves([top]):
                stays = top.id in self._patch.keep and leaf.status == "done"
                if top.id not in self._outputs and (stays or again.isdisjoint([leaf.id, top.id])):
                    kept[leaf.id] = leaf.model_copy(update={"reused": True})
        for id in kept.keys() & self._result.get("described", ()):  # a description must not reach a tool as the value
            lost = Unsaved(f"the saved run has only a description of {id!r}; run it again with repeat=[{id!r}]")
            kept[id] = kept[id].model_copy(update={"artifact": lost})
        for id, output in self._outputs.items():
            kept[id] = SubtaskResult(id=id, status="done", output=output, steps=_effect_steps(self._known[id]))
        return kept

    def _directives(self, unfinished: set[str], stale: set[str]) -> dict[str, Directive]:
        """What each subtask that runs again may do about the calls that it has made."""
        subtasks = {each.id: each for each in self._plan.subtasks}
        # A worker that was cut short goes on with its task, as does one whose line or thought a person has written.
        going_on = [id for id in self._interrupted(unfinished - stale) if not is_one_call(subtasks[owner_of(id)])]
        rewritten = [each.id for each in self._patch.add if each.id not in self._only_moved]
        written = [*going_on, *rewritten, *(self._thought or ())[:1]]
        directives: dict[str, Directive] = {self._line(str(id)): "written" for id in written}
        for owner in self._partly_failed(unfinished):
            done = (child.id for child in self._known[owner].children if child.id not in unfinished)
            directives |= dict.fromkeys(map(self._line, done), "listed")
        if self._repeat_all:
            directives = dict.fromkeys(subtasks, "redo")
        for id in self._repeated:
            directives = {name: each for name, each in directives.items() if owner_of(name) != id}
            directives[self._line(id)] = "redo"
        return directives | dict.fromkeys(self._patch.keep, "keep")

    def _interrupted(self, unfinished: set[str]) -> list[str]:
        """Not those that were held, or were stopped while their only calls were those of the run before."""
        effects = self._result.get("effects", ())
        inherited = {each.subtask for each in effects if each.attempt.startswith(EARLIER_RUN)}
        inherited -= {each.subtask for each in effects if not each.attempt.startswith(EARLIER_RUN)}

        def was_interrupted(result: SubtaskResult) -> bool:
            if result.status == "skipped" or (result.status == "cancelled" and result.id in inherited):
                return False
            return result.status != "pending" or bool(result.steps)

        return [id for id in unfinished if was_interrupted(self._known[id])]

    def _line(self, id: str) -> str:
        return self._lines.get(id, id)

    @cached_property
    def _lines(self) -> dict[str, str]:
        """The ledger knows a child of a fan-out by its item."""
        lines: dict[str, str] = {}
        for top in self._results:
            ids = [child.id for child in top.children]
            lines.update(zip(ids, children_lines(top.id, [child.item for child in top.children]), strict=True))
        return lines

    def _earlier(self, planned: Planned) -> Earlier:
        if "effects" in self._result:
            effects: list[Effect] = self._result["effects"]
        else:  # an older release made the result
            made = [(leaf.id, step) for leaf in leaves(self._results) for step in _effect_steps(leaf)]
            made += [
                (each.subtask, Step(call=each.call, outcome="in_doubt")) for each in self._result.get("in_doubt", ())
            ]
            effects = [each.model_copy(update={"line": self._line(each.subtask)}) for each in effects_from_steps(made)]
        # To name a subtask in `repeat`, or to give its output, is to say how to go on after its call in doubt.
        answered = self._repeated | self._outputs.keys()
        ledger = []
        for effect in effects:
            is_waived = effect.outcome == "in_doubt" and not answered.isdisjoint(
                [effect.subtask, owner_of(effect.subtask)]
            )
            ledger.append(effect.model_copy(update={"waived": True}) if is_waived else effect)
        return Earlier(planned, ledger=ledger, origin=origin_of(self._result.get("events", ())), steers=self._steers)


def _steers_of(result: Mapping[str, Any], is_patched: bool) -> list[str]:
    """If the plan has not been revised for one of them, only a person's patch can say what may still run."""
    revisions = result.get("revisions", ())
    waiting = [problem.observation for problem in result.get("contradictions", ()) if problem.kind == "steer"]
    unfollowed = [*(revision.observation for revision in revisions if not revision.followed), *waiting]
    if unfollowed and not is_patched:
        said = preview(", ".join(map(repr, unfollowed)), 600)
        raise PlanError(
            f"This run was told {said}, and its plan does not yet follow that. "
            "Give `rerun` a patch that does, or `Patch()` to run the plan as it is."
        )
    return [*steers_in(revisions), *waiting]


def _left_out_of(result: Mapping[str, Any]) -> list[str]:
    """Running the same plan again cannot make up for these. With a patch, a person has said what the plan should be."""
    own = (event for event in result.get("events", ()) if not event.get("within"))
    return [line for event in own if event["type"] == "run_ended" for line in event.get("left_out", ())]


def _has_new_default(old: Parameter, new: Parameter, value: Any) -> bool:
    """Whether the run had the old default, and that has been changed."""
    if old.required or new.required or digest(old.default) == digest(new.default):
        return False
    try:
        return digest(value) == digest(old.validated(old.default))
    except ValidationError:
        return False


def _unordered(subtask: Subtask) -> Subtask:
    return subtask.model_copy(update={"depends_on": []})


def _effect_steps(result: SubtaskResult) -> list[Step]:
    steps = (step for leaf in leaves([result]) for step in leaf.steps)
    return [step for step in steps if step.call and step.call.effects and step.outcome == "ok"]


def _asked_again(messages: Sequence[BaseMessage], steers: Collection[str]) -> list[BaseMessage]:
    """The conversation up to the goal, which is said anew, so that on a thread it comes last."""
    goals = (n for n, message in enumerate(messages) if message.type == "human" and message.text not in steers)
    last = max(goals, default=None)
    return [] if last is None else [*messages[:last], messages[last].model_copy(update={"id": None})]
