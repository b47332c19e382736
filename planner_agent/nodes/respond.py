"""The node that writes the answer."""

from typing import Any, cast

from langchain_core.messages import BaseMessage, HumanMessage, SystemMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END

from planner_agent import prompts
from planner_agent.errors import SetupError
from planner_agent.limits import Limits
from planner_agent.models.faults import Refused
from planner_agent.models.model import Ask, Model
from planner_agent.models.reply import split_thinking
from planner_agent.nodes.answering import Speaker
from planner_agent.nodes.roles import Player
from planner_agent.nodes.state import PlannerState
from planner_agent.nodes.turns import conversation, standing_orders
from planner_agent.plan import Plan
from planner_agent.prompts.evidence import blocks, result_texts
from planner_agent.results import Problem, RunStatus, SubtaskResult
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.io import IO
from planner_agent.runtime.run import Paused, Site
from planner_agent.runtime.turn import Turn
from planner_agent.text import as_text, preview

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


class Responder:
    def __init__(self, player: Player, limits: Limits, find_gaps: bool) -> None:
        self._player, self._limits, self._find_gaps = player, limits, find_gaps

    async def __call__(self, io: IO, config: RunnableConfig, state: PlannerState) -> dict[str, Any]:
        turn = state.get("turn")
        if turn and turn.next == END:
            return {}
        if turn is None or (turn.questions and turn.next != "respond"):
            raise SetupError(
                "`respond` was reached before the work had ended. "
                'Route with add_conditional_edges("schedule", next_node, ...), so that the graph can pause.'
            )
        site = await turn.enter(io, config, self._limits)
        speaker, plan = Speaker(site), cast(Plan, state["plan"])
        status: RunStatus = state.get("status") or "partial"
        reason, results = state["reason"], state["results"]
        may_replan = self._find_gaps and status == "done" and turn.replans < self._limits.max_replans
        finals = [results[subtask.id].output for subtask in plan.subtasks if subtask.final]
        answer = None
        try:
            if self._player.function:
                answer = as_text(await self._player.call(site, (turn.replans,), state))
            elif status == "done" and len(finals) == 1 and isinstance(finals[0], str) and _is_sole_end(plan):
                answer = finals[0]
            elif self._player.model and status != "failed":
                answer, flaw = await self._write(site, self._player.model, state, may_replan, speaker)
                if flaw:
                    status, reason = _worse(status, reason, flaw)
        except Paused as paused:
            return {"turn": await turn.pause(site, "respond", paused.questions)}
        except (Unfinishable, Refused) as error:
            status, reason = _worse(status, reason, f"The answer could not be written. {error}")
        if answer and answer.startswith(_GAP) and not speaker.said:
            gap = Problem(kind="gap", observation=answer.removeprefix(_GAP).strip())
            if may_replan:
                return {"contradictions": [gap], "status": None, "turn": turn.then("replan")}
            answer, (status, reason) = None, _worse(status, reason, f"Missing: {gap.observation}")
        answer = answer or _listing(plan, results)
        if status != "done":  # said by us, since a model may leave it out
            answer = prompts.join(answer, f"Not finished. {reason}")
        return await speaker.finish(turn, answer, status, reason)

    async def _write(
        self, site: Site, model: Model, state: PlannerState, may_replan: bool, speaker: Speaker
    ) -> tuple[str | None, str | None]:
        """The answer, and what is wrong with it."""
        turn, plan, messages = cast(Turn, state["turn"]), cast(Plan, state["plan"]), state.get("messages", [])
        system = prompts.join(
            prompts.RESPONDER + f" {prompts.GAP}" * may_replan,
            self._player.instructions,
            standing_orders(messages),
        )
        texts: dict[str, str] = {}
        for subtask in plan.subtasks:
            found = result_texts([state["results"][subtask.id]])
            texts |= {
                f"{name}: {preview(subtask.task, 200)}" if name == subtask.id else name: text
                for name, text in found.items()
            }

        def prompt(scale: float) -> list[BaseMessage]:
            changes = [
                preview(p.observation, 500)
                for r in state["revisions"]
                for p in r.problems
                if p.kind == "contradiction"
            ]
            ask = prompts.join(
                blocks(texts, scale),
                prompts.section("Seen on the way, and planned around", "\n".join(changes)),
                prompts.section("Not finished", state["reason"] if state["status"] != "done" else ""),
                f"Today is {turn.today}. Goal: {turn.goal}",
            )
            return [SystemMessage(system), *conversation(messages, turn, scale / 2), HumanMessage(ask)]

        ask = Ask("responder", prompt, listener=_Relay(speaker), sound=lambda reply: bool(reply.text))
        reply = await model.ask(site, (turn.replans,), ask)
        if reply.refusal or not reply.text:
            return None, f"The model wrote no answer. {reply.refusal or ''}".strip()
        return reply.text, "The answer was cut off at the model's limit on output." if reply.cut else None


def _worse(status: RunStatus, reason: str, flaw: str) -> tuple[RunStatus, str]:
    return ("partial", flaw) if status == "done" else (status, f"{reason}\n{flaw}")


def _ends(plan: Plan) -> list[str]:
    needed = {name for subtask in plan.subtasks for name in subtask.needs}
    return [subtask.id for subtask in plan.subtasks if subtask.id not in needed]


def _is_sole_end(plan: Plan) -> bool:
    """A final subtask speaks for the run only if no other result would go unsaid, and a worker wrote it."""
    ends = _ends(plan)
    return len(ends) == 1 and plan[ends[0]].final and (plan[ends[0]].args is None or plan[ends[0]].follow_up)


def _listing(plan: Plan, results: dict[str, SubtaskResult]) -> str:
    """The answer where no model writes one."""
    ends = [results[id] for id in _ends(plan)]
    if len(ends) == 1 and ends[0].status == "done":
        return as_text(ends[0].output)
    shown = ends if all(end.status == "done" for end in ends) else [results[s.id] for s in plan.subtasks]
    return "\n".join(
        f"{result.id}: {preview(result.output)}" for result in shown if result.output is not None
    )
