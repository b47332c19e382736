"""The moves so far, as the messages of the next prompt."""

from collections.abc import Sequence
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from planner_agent import prompts
from planner_agent.examples import Example, Examples, examples_section, sort_examples
from planner_agent.prompts.evidence import OBSERVATION_CHARS, RESULTS_CHARS, cut
from planner_agent.react.forms import FORMS
from planner_agent.react.job import Job, Move, Request
from planner_agent.react.text_form import write_action, write_step
from planner_agent.react.tools import Toolbox
from planner_agent.results import Call, Step
from planner_agent.text import arguments_text, as_text, fair_share

CUT_MARK = "read_more(source="


def observation_text(step: Step) -> str:
    text = as_text(step.observation) or "(empty)"
    return text if step.outcome == "ok" else f"Error: {text}"


def observations(moves: Sequence[Move]) -> dict[str, str]:
    """Every observation in full, under the name by which the rest of a cut one is read."""
    return {
        f"step {turn + 1}.{n + 1}": observation_text(step)
        for turn, move in enumerate(moves)
        for n, step in enumerate(move.steps)
    }


def say(messages: list[BaseMessage], text: str) -> None:
    """Add words from us. Some servers refuse two user messages in a row."""
    if messages and isinstance(last := messages[-1], HumanMessage) and isinstance(last.content, str):
        messages[-1] = HumanMessage(f"{last.content}\n\n{text}")
    else:
        messages.append(HumanMessage(text))


def transcript(job: Job, moves: Sequence[Move], tools: Toolbox, form: str, scale: float) -> list[BaseMessage]:
    messages: list[BaseMessage] = (
        list(job.opening) if scale == 1 or job.conversation else [HumanMessage(job.brief(scale, readable=True))]
    )
    texts = observations(moves)
    share = fair_share([len(text) for text in texts.values()], int(2 * RESULTS_CHARS * scale))
    size = max(min(share, int(OBSERVATION_CHARS * scale)), 40)
    shown = iter(cut(text, size, name) for name, text in texts.items())
    for move in moves:
        seen = [next(shown) for _ in move.steps]
        if move.fault:
            messages += [AIMessage(move.text[:2000] or "(nothing usable)"), HumanMessage(move.fault)]
        elif move.message and move.form == form:
            messages += FORMS[form].replay(move, seen)
        elif not move.requests:
            messages += [AIMessage(move.thought), HumanMessage(prompts.GO_ON)]
        else:
            # Told in words: providers that sign their reasoning refuse a tool call they did not write.
            for request, text in zip(move.requests, seen, strict=True):
                call = _in_words(request, tools)
                thought = f"You thought: {move.thought}\n" if move.thought and request is move.requests[0] else ""
                say(messages, f"{thought}You called {call}. Observation:\n{text}")
    return messages


def _in_words(call: Call | Request, tools: Toolbox) -> str:
    return f"{tools.aliases.get(call.name, call.name)}({arguments_text(call.args, 2000)})"


def write_move(form: str, thought: str | None, deed: Call | str, tools: Toolbox) -> str:
    """A call or a result as a model would write it. `thought` is None where the form has no place for one."""
    if form == "text":
        return write_step(thought or "", f"finish[{deed}]" if isinstance(deed, str) else write_action(deed, tools))
    if form == "native":
        words = f"Result: {deed}" if isinstance(deed, str) else f"Tool call: {_in_words(deed, tools)}"
        return f"{thought}\n{words}" if thought else words
    action: dict[str, Any] = {"result": deed}
    if isinstance(deed, Call):
        action = {"tool": tools.aliases.get(deed.name, deed.name), "args": deed.args}
    return as_text(({} if thought is None else {"thought": thought}) | {"action": action})


def _played(example: Example, form: str, tools: Toolbox, thinks: bool) -> list[BaseMessage]:
    messages: list[BaseMessage] = [HumanMessage(example.question)]
    thought = "" if example.steps else example.reasoning
    for step in example.steps:
        thought = f"{thought} {step.thought}".strip()
        if step.call:
            messages.append(AIMessage(write_move(form, thought if thinks else None, step.call, tools)))
            messages.append(HumanMessage(f"Observation: {cut(observation_text(step), OBSERVATION_CHARS)}"))
            thought = ""
    return [*messages, AIMessage(write_move(form, thought if thinks else None, example.answer, tools))]


def few_shot(examples: Examples, form: str, tools: Toolbox, thinks: bool) -> tuple[str, list[BaseMessage]]:
    """A section for the system prompt, and the turns that go before the job's own."""
    texts, typed = sort_examples(examples)
    played = [_played(example, form, tools, thinks) for example in typed]
    if form == "native":  # in words, like any call that the model did not write
        texts += ["Question: " + "\n".join(message.text for message in turns) for turns in played]
        played = []
    return examples_section(texts), [message for turns in played for message in turns]
