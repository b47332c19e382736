"""A small model's step after a seeded call. It gets one plain question, since it cannot weigh a worker's options."""

from langchain_core.messages import HumanMessage

from planner_agent.models.model import ModelCall
from planner_agent.models.reply import Reply
from planner_agent.prompts.evidence import cut
from planner_agent.react.input import SubtaskInput
from planner_agent.react.loop import ReactLoop
from planner_agent.react.reason import report_contradiction
from planner_agent.react.steps import History, ReactStep
from planner_agent.runtime.run import CallContext
from planner_agent.small import prompts as short
from planner_agent.small.grammar import held_to
from planner_agent.text import shown_text


async def judge_and_read(ctx: CallContext, loop: ReactLoop, input: SubtaskInput, history: History) -> ReactStep | None:
    """Judge `assumes`, then read the observation for the task. None if this step needs the whole prompt."""
    subtask, model = input.subtask, loop.model
    if not model or subtask.args is None or subtask.output_schema or input.steps or len(history) != 1:
        return None
    seeded = history[0].observed[0]
    seen = cut(shown_text(seeded.observation), short.RESULT_CHARS)
    if seeded.outcome != "ok":  # in the loop it would repeat the call; the re-planner's prompt is far shorter
        return ReactStep(ending="failed", text=seen)
    reply = None
    if subtask.assumes:
        claim = HumanMessage(f"Fact: {seen}\nClaim: {subtask.assumes}")
        call = ModelCall(
            "worker",
            lambda scale: [*short.JUDGE, claim],
            options=held_to(short.VERDICT),
            before_saving=lambda reply: report_contradiction(ctx, _denies(reply)),
        )
        reply = await model.ask(ctx, (1, "judge"), call)
        if _denies(reply):
            return ReactStep(reply.text, ending="contradiction", text=seen, message=reply.message)
    if subtask.follow_up:
        question = HumanMessage(f"Text: {seen}\nQuestion: {subtask.task}")
        call = ModelCall("worker", lambda scale: [*short.READER, question], options=held_to(short.ONE_LINE))
        reply = await model.ask(ctx, (1, "read"), call)
    return ReactStep(ending="result", text=reply.text, message=reply.message) if reply else None


def _denies(reply: Reply) -> bool:
    return reply.text.endswith("No")
