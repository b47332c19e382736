"""A small model's turn after a seeded call. It gets one plain question, since it cannot weigh a worker's options."""

from collections.abc import Sequence

from langchain_core.messages import HumanMessage

from planner_agent.models.model import Ask, Model
from planner_agent.models.reply import Reply
from planner_agent.prompts import small
from planner_agent.prompts.evidence import cut
from planner_agent.react.job import Job, Move
from planner_agent.runtime.run import Site
from planner_agent.text import as_text


async def glance(site: Site, model: Model, job: Job, moves: Sequence[Move]) -> Move | None:
    """Judge `assumes`, then read the observation for the task. None if this turn needs the whole loop."""
    subtask = job.subtask
    if subtask.args is None or subtask.output_schema or job.steps or len(moves) != 1:
        return None
    step = moves[0].steps[0]
    seen = cut(as_text(step.observation), small.RESULT_CHARS)
    if step.outcome != "ok":  # in the loop it would repeat the call; the re-planner's prompt is far shorter
        return Move(ending="failed", text=seen)
    reply = None
    if subtask.assumes:
        claim = HumanMessage(f"Fact: {seen}\nClaim: {subtask.assumes}")
        ask = Ask("worker", lambda _: [*small.JUDGE, claim], options=_held_to(small.VERDICT), alarming=_denies)
        if _denies(reply := await model.ask(site, (1, "judge"), ask)):
            return Move(reply.text, ending="contradiction", text=seen, message=reply.message)
    if subtask.follow_up:
        question = HumanMessage(f"Text: {seen}\nQuestion: {subtask.task}")
        ask = Ask("worker", lambda _: [*small.READER, question], options=_held_to(small.ONE_LINE))
        reply = await model.ask(site, (1, "read"), ask)
    return Move(ending="result", text=reply.text, message=reply.message) if reply else None


def _denies(reply: Reply) -> bool:
    return reply.text.endswith("No")


def _held_to(grammar: str) -> dict[str, dict[str, str]]:
    return {"extra_body": {"grammar": grammar}}
