"""Planning, re-planning and answering with a small model: short prompts, and replies held to a grammar."""

from langchain_core.messages import BaseMessage, HumanMessage

from planner_agent import prompts
from planner_agent.errors import PlanError
from planner_agent.facts import Exchange
from planner_agent.limits import Limits
from planner_agent.models.model import Model, ModelCall
from planner_agent.plan import Patch, Subtask
from planner_agent.plan.wire import Reader
from planner_agent.plan.writing import write_subtask
from planner_agent.prompts import extras
from planner_agent.prompts.evidence import cut, result_texts
from planner_agent.results import is_steer, owner_of
from planner_agent.roles.lines import Follower, Lines, Written
from planner_agent.roles.opening import earlier_turns
from planner_agent.roles.planner import Planner
from planner_agent.roles.repair import Feedback
from planner_agent.roles.replanner import Replanner
from planner_agent.roles.responder import Responder
from planner_agent.roles.role import BoundRole
from planner_agent.roles.situation import Situation
from planner_agent.runtime.run import CallContext
from planner_agent.small import prompts as short
from planner_agent.small.grammar import Vocabulary, held_to, patch_grammar, plan_grammar
from planner_agent.storage.records import Key
from planner_agent.text import fair_share, preview
from planner_agent.workers.registry import DEFAULT, WorkerRegistry

_JSON_TYPES = {"int": "integer", "float": "number", "bool": "boolean"}


class SmallPlanner(Planner):
    def model_call(self, situation: Situation, limits: Limits) -> ModelCall:
        inputs = prompts.section("Inputs, usable like ids", ", ".join(situation.inputs))
        ask = HumanMessage(
            prompts.join(
                self.registry.description, inputs, situation.earlier_effects_text(0.1), _goal(situation, self.role)
            )
        )
        grammar = plan_grammar(_vocabulary(self.registry, list(situation.inputs)))
        return ModelCall(
            "planner",
            lambda scale: [*short.PLANNER, *earlier_turns(situation, limits, scale), ask],
            options=held_to(grammar),
        )


class SmallReplanner(Replanner):
    """Has one subtask rewritten.

    It is kept from the model's known mistakes: changing an assumption in place of the work that rests on it,
    repeating the call that brought the bad news, repeating an effect, and going in circles.
    """

    async def ask_model(
        self,
        ctx: CallContext,
        model: Model,
        situation: Situation,
        place: Key,
        feedback: Feedback,
        draft: Follower | None,
    ) -> Written[Patch]:
        if is_steer(situation.problems):
            raise PlanError("A small model can only mend a subtask. Steer it with a Patch.")
        plan, aliases = situation.plan, self.registry.all_tools.aliases
        ids = [subtask.id for subtask in plan.subtasks]
        failed = [subtask for subtask in plan.subtasks if situation.results[subtask.id].status == "failed"]
        shown = _rewritable(situation, failed or plan.subtasks)
        choices = {}
        for subtask in shown:
            vocabulary = _vocabulary(self.registry, [*situation.inputs, *ids[: ids.index(subtask.id)]])
            tool = aliases.get(subtask.tool or "", "")
            if not failed and tool in vocabulary.tools:  # after a contradiction, only the arguments may change
                vocabulary = Vocabulary({tool: vocabulary.tools[tool]}, [], vocabulary.ids)
            if vocabulary:
                choices[subtask.id] = vocabulary
        if not choices:
            return Written(Patch(), Exchange())

        problems = [f"Problem: {preview(problem.observation, short.RESULT_CHARS)}" for problem in situation.problems]
        ask = prompts.join(
            self.registry.description,
            prompts.section("Plan", "\n".join(write_subtask(subtask, aliases) for subtask in shown)),
            _lines(*problems, self.role.instructions),
        )

        def build(reader: Reader) -> Patch:
            # Copying a call back mends nothing, and must not let it go ahead on a false assumption.
            patch = Patch(add=[s for s in reader.subtasks if s.id not in ids or _work(s) != _work(plan[s.id])])
            self.check(patch, situation, ctx.run.limits)
            return patch

        options = held_to(patch_grammar(choices))
        call = ModelCall("replanner", lambda scale: [*short.REPLANNER, HumanMessage(ask)], options=options)
        lines = Lines(lambda: self.registry.reader(situation.inputs, situation.before(is_repair=True)), build)
        written = await lines.ask(ctx, model, place, call, feedback)
        return Written(written.value, Exchange())  # it has a prompt of its own, and is shown no results


class SmallResponder(Responder):
    def prompt(self, situation: Situation, limits: Limits, gap_rule: str, scale: float) -> list[BaseMessage]:
        found = [
            (subtask.task, text.removeprefix("[contradicted] "))  # or the mark ends up in the answer
            for subtask in situation.plan.subtasks
            for text in result_texts([situation.results[subtask.id]]).values()
        ]
        size = _size_of_each([text for _, text in found], scale)
        results = "\n\n".join(f"{preview(task, 200)}\n{cut(text, size)}" for task, text in found)
        ask = prompts.join(prompts.section("Results", results or situation.direct_answer), _goal(situation, self.role))
        return [*short.RESPONDER, HumanMessage(ask)]

    def cut_results(self, situation: Situation, scale: float) -> set[str]:
        texts = {subtask.id: result_texts([situation.results[subtask.id]]) for subtask in situation.plan.subtasks}
        size = _size_of_each([text for each in texts.values() for text in each.values()], scale)
        return {id for id, each in texts.items() if any(len(text) > size for text in each.values())}


def _size_of_each(texts: list[str], scale: float) -> int:
    share = fair_share(list(map(len, texts)), int(short.RESULTS_CHARS * scale))
    return max(min(share, short.RESULT_CHARS), 40)


def _rewritable(situation: Situation, candidates: list[Subtask]) -> list[Subtask]:
    acted = {owner_of(effect.subtask) for effect in situation.effects}
    tried = {subtask.id for revision in situation.revisions for subtask in revision.patch.add}
    return [
        subtask
        for subtask in candidates
        if situation.results[subtask.id].status != "contradicted"
        and subtask.id.isidentifier()
        and subtask.id not in acted
        and subtask.id not in tried
    ]


def _work(subtask: Subtask) -> object:
    return subtask.task if subtask.args is None else (subtask.tool, subtask.args)


def _vocabulary(registry: WorkerRegistry, ids: list[str]) -> Vocabulary:
    tools = {tool.alias: tool.parameters for tool in registry.loops[DEFAULT].tools} if DEFAULT in registry.loops else {}
    for plan in registry.plans.values():
        types = {name: {"type": _JSON_TYPES.get(each.annotation, "string")} for name, each in plan.parameters.items()}
        tools[plan.name] = {"properties": types, "required": [name for name in types if plan.parameters[name].required]}
    return Vocabulary(tools, [name for name in registry.workers if name != DEFAULT], ids)


def _goal(situation: Situation, role: BoundRole) -> str:
    """Instructions come last, where a small model heeds them. Examples come first, or it takes their goal."""
    goal = extras.goal_text(situation.goal, "", situation.preferences)
    return prompts.join(role.examples, _lines(goal, situation.steers, role.rules, situation.standing_orders))


def _lines(*lines: str) -> str:
    return "\n".join(filter(None, lines))
