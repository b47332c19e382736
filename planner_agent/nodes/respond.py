"""The node that writes the answer."""

from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

from langchain_core.messages import BaseMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END

from planner_agent import prompts
from planner_agent.errors import SetupError
from planner_agent.limits import Limits
from planner_agent.models.faults import Refused
from planner_agent.models.model import Ask
from planner_agent.models.reply import split_thinking
from planner_agent.nodes import small
from planner_agent.nodes.answering import Speaker
from planner_agent.nodes.roles import Player
from planner_agent.nodes.state import PlannerState
from planner_agent.nodes.structured import ResponseFormat
from planner_agent.nodes.turns import attachments, conversation, goal_text, standing_orders, turn_of
from planner_agent.plan import Plan
from planner_agent.prompts.evidence import blocks, result_texts
from planner_agent.prompts.extras import with_attachments
from planner_agent.results import Problem, RunStatus, SubtaskResult
from planner_agent.runtime import pregel
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.io import IO
from planner_agent.runtime.run import Paused, Site
from planner_agent.text import as_text, describe_error, preview

_GAP = "GAP:"


class _Relay:
    """Passes the reply on as the answer, once it is clear that it is neither thinking nor a gap."""

    def __init__(self, speaker: Speaker) -> None:
        self._speaker, self._heard = speaker, ""

    def feed(self, text: str) -> None:
        if self._speaker.said:
            return self._speaker.say(text)
        self._heard += text
        visible = split_thinking(self._heard)[1].lstrip()
        if not any(mark.startswith(visible[: len(mark)]) for mark in (_GAP, "<think>")):
            self._speaker.say(visible)
        return None

    def restart(self) -> None:
        self._heard = ""
        self._speaker.restart()


@dataclass
class _Answer:
    text: str | None = None
    typed: Any = None
    flaw: str | None = None


@dataclass(frozen=True)
class RespondNode:
    player: Player
    limits: Limits
    find_gaps: bool = False
    format: ResponseFormat | None = None

    async def __call__(self, io: IO, config: RunnableConfig, state: PlannerState) -> dict[str, Any]:
        turn = state.get("turn")
        if turn and turn.next == END:
            return {}
        if turn is None or (turn.questions and turn.next != "respond"):
            raise SetupError(
                "`respond` was reached before the work had ended. "
                'Route with add_conditional_edges("schedule", next_node, ...), so that the graph can pause.'
            )
        site = await turn.enter(io, config, self.limits)
        speaker, answer = Speaker(site), _Answer()
        status: RunStatus = state.get("status") or "partial"
        may_replan = (
            self.find_gaps and status == "done" and bool(state["results"]) and turn.replans < self.limits.max_replans
        )
        try:
            await self._answer(answer, site, state, may_replan, speaker)
        except Paused as paused:
            return {"turn": await turn.pause(site, "respond", paused.questions)}
        except (Unfinishable, Refused) as error:
            answer.flaw = f"The answer could not be written. {error}"
        if answer.text and answer.text.startswith(_GAP) and not speaker.said:
            gap = Problem(kind="gap", observation=answer.text.removeprefix(_GAP).strip())
            if may_replan:
                return {"contradictions": [gap], "status": None, "turn": turn.then("replan")}
            answer.text, answer.flaw = None, f"Missing: {gap.observation}"
        reason = state["reason"]
        if answer.flaw and answer.flaw not in reason:
            status, reason = ("partial", answer.flaw) if status == "done" else (status, f"{reason}\n{answer.flaw}")
        text = answer.text or state["answer"] or _listing(cast(Plan, state["plan"]), state["results"])
        if status != "done":  # said by us, since a model may leave it out
            text = prompts.join(text, f"Not finished. {reason}")
        return await speaker.finish(turn, text, status, reason) | {"structured_response": answer.typed}

    async def _answer(
        self, answer: _Answer, site: Site, state: PlannerState, may_replan: bool, speaker: Speaker
    ) -> None:
        """Fills in `answer` as it goes, so that a limit reached half-way loses nothing."""
        plan, results = cast(Plan, state["plan"]), state["results"]
        model, format = self.player.model, self.format
        place = (turn_of(state).replans,)
        if self.player.function:
            given = await self.player.call(site, place, state)
            answer.typed = format and format.validate(given)
            answer.text = None if given is None else as_text(given)
            return
        if state["status"] == "failed":
            return
        if format:
            filled = format.assemble(plan, results)
            try:
                with suppress(ValueError):  # enough where the other fields have defaults
                    answer.typed = format.complete(filled) if filled else None
                if format.left(filled) and model:
                    prompt = partial(self._prompt, state, False)
                    answer.typed = await format.write(site, model, place, prompt, filled, results)
                    answer.text = as_text(answer.typed)
                    return
                answer.typed = format.complete(filled)
            except ValueError as error:
                answer.flaw = f"The answer does not fit response_format. {describe_error(error)}"
                return
        # A worker has heard neither the responder's own instructions nor the input's system messages.
        plain = not (self.player.customised or standing_orders(state))
        if plain and state["status"] == "done" and (final := _final_text(plan, results)):
            answer.text = final
        elif model:
            prompt = partial(self._prompt, state, may_replan)
            relay = _Relay(speaker) if pregel.has_audience(site.config) else None
            ask = Ask("responder", prompt, listener=relay, sound=lambda reply: bool(reply.text))
            reply = await model.ask(site, place, ask)
            if reply.refusal or not reply.text:
                answer.flaw = f"The model wrote no answer. {reply.refusal or ''}".strip()
            else:
                answer.text = reply.text
                answer.flaw = "The answer was cut off at the model's limit on output." if reply.cut else None

    def _prompt(self, state: PlannerState, may_replan: bool, scale: float) -> list[BaseMessage]:
        if self.player.model and self.player.model.hints.get("small"):
            return small.responder_prompt(state, self.player, scale)
        rules = prompts.RESPONDER + f" {prompts.GAP}" * may_replan
        texts = {"draft": state["answer"]} if state["answer"] else {}
        for subtask in cast(Plan, state["plan"]).subtasks:
            for name, text in result_texts([state["results"][subtask.id]]).items():
                texts[f"{name}: {preview(subtask.task, 200)}" if name == subtask.id else name] = text
        problems = [problem for revision in state["revisions"] for problem in revision.problems]
        seen = [preview(problem.observation, 500) for problem in problems if problem.kind == "contradiction"]
        ask = prompts.join(
            blocks(texts, scale),
            prompts.section("Seen on the way, and planned around", "\n".join(seen)),
            prompts.section("Not finished", state["reason"] if state["status"] != "done" else ""),
            goal_text(state),
        )
        return [
            SystemMessage(prompts.join(rules, self.player.instructions, standing_orders(state))),
            *conversation(state, self.limits, scale / 2),
            with_attachments(ask, attachments(state)),
        ]


def _ends(plan: Plan) -> list[str]:
    needed = {name for subtask in plan.subtasks for name in subtask.needs}
    return [subtask.id for subtask in plan.subtasks if subtask.id not in needed]


def _final_text(plan: Plan, results: dict[str, SubtaskResult]) -> str | None:
    """A final subtask speaks for the run only if no other result would go unsaid, and a worker wrote it."""
    ends = _ends(plan)
    if len(ends) != 1 or not (last := plan[ends[0]]).final or not (last.args is None or last.follow_up):
        return None
    result = results[last.id]
    return result.output if result.status == "done" and isinstance(result.output, str) else None


def _listing(plan: Plan, results: dict[str, SubtaskResult]) -> str:
    """The answer where no model writes one."""
    ends = [results[id] for id in _ends(plan)]
    if len(ends) == 1 and ends[0].status == "done":
        return as_text(ends[0].output)
    shown = ends if all(end.status == "done" for end in ends) else [results[s.id] for s in plan.subtasks]
    return "\n".join(f"{result.id}: {preview(result.output)}" for result in shown if result.output is not None)
