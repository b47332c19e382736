"""The history so far, as the messages of the next prompt."""

from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage

from planner_agent import prompts
from planner_agent.examples import Example, Examples, examples_section, sort_examples
from planner_agent.prompts.evidence import OBSERVATION_CHARS, RESULTS_CHARS, cut
from planner_agent.react.input import SubtaskInput
from planner_agent.react.protocols import PROTOCOLS
from planner_agent.react.protocols.text import write_action, write_step
from planner_agent.react.steps import History, ToolRequest
from planner_agent.react.tools import Toolbox
from planner_agent.results import Call, Step
from planner_agent.text import arguments_text, as_text, fair_share, shown_text

CUT_MARK = "read_more(source="


def observation_text(step: Step) -> str:
    text = shown_text(step.observation) or "(empty)"
    return text if step.outcome == "ok" or text.startswith("Error") else f"Error: {text}"


def observations(history: History) -> dict[str, str]:
    """Every observation in full, under the name by which the rest of a cut one is read."""
    return {
        f"step {turn + 1}.{n + 1}": observation_text(seen)
        for turn, step in enumerate(history)
        for n, seen in enumerate(step.observed)
    }


def say(messages: list[BaseMessage], text: str) -> None:
    """Add words from us. Some servers refuse two user messages in a row."""
    if messages and isinstance(last := messages[-1], HumanMessage) and isinstance(last.content, str):
        messages[-1] = HumanMessage(f"{last.content}\n\n{text}")
    else:
        messages.append(HumanMessage(text))


def transcript(input: SubtaskInput, history: History, tools: Toolbox, protocol: str, scale: float) -> list[BaseMessage]:
    messages: list[BaseMessage] = list(input.opening)
    if scale != 1 and not input.conversation:
        messages = [HumanMessage(input.brief(scale, readable=True))]
    texts = observations(history)
    share = fair_share([len(text) for text in texts.values()], int(2 * RESULTS_CHARS * scale))
    size = max(min(share, int(OBSERVATION_CHARS * scale)), 40)
    shown = iter(cut(text, size, name) for name, text in texts.items())
    for step in history:
        seen = [next(shown) for _ in step.observed]
        if step.fault:
            messages += [AIMessage(step.text[:2000] or "(nothing usable)"), HumanMessage(step.fault)]
        elif step.message and step.form == protocol:
            messages += PROTOCOLS[protocol].replay(step, seen)
        elif not step.requests:
            messages += [AIMessage(step.thought), HumanMessage(prompts.GO_ON)]
        else:
            # Told in words: providers that sign their reasoning refuse a tool call they did not write.
            for request, text in zip(step.requests, seen, strict=True):
                call = _in_words(request, tools)
                thought = f"You thought: {step.thought}\n" if step.thought and request is step.requests[0] else ""
                say(messages, f"{thought}You called {call}. Observation:\n{text}")
    return messages


def _in_words(call: Call | ToolRequest, tools: Toolbox) -> str:
    return f"{tools.aliases.get(call.name, call.name)}({arguments_text(call.args, 2000)})"


def write_example_step(protocol: str, thought: str | None, act: Call | str, tools: Toolbox) -> str:
    """A call or a result as a model would write it. `thought` is None where the protocol has no place for one."""
    if protocol == "text":
        return write_step(thought or "", f"finish[{act}]" if isinstance(act, str) else write_action(act, tools))
    if protocol == "native":
        words = f"Result: {act}" if isinstance(act, str) else f"Tool call: {_in_words(act, tools)}"
        return f"{thought}\n{words}" if thought else words
    action: dict[str, Any] = {"result": act}
    if isinstance(act, Call):
        action = {"tool": tools.aliases.get(act.name, act.name), "args": act.args}
    return as_text(({} if thought is None else {"thought": thought}) | {"action": action})


def _played(example: Example, protocol: str, tools: Toolbox, thinks: bool) -> list[BaseMessage]:
    messages: list[BaseMessage] = [HumanMessage(example.question)]
    thought = "" if example.steps else example.reasoning
    for step in example.steps:
        thought = f"{thought} {step.thought}".strip()
        if step.call:
            messages.append(AIMessage(write_example_step(protocol, thought if thinks else None, step.call, tools)))
            messages.append(HumanMessage(f"Observation: {cut(observation_text(step), OBSERVATION_CHARS)}"))
            thought = ""
    return [*messages, AIMessage(write_example_step(protocol, thought if thinks else None, example.answer, tools))]


def few_shot(examples: Examples, protocol: str, tools: Toolbox, thinks: bool) -> tuple[str, list[BaseMessage]]:
    """A section for the system prompt, and the turns that go before the subtask's own."""
    texts, typed = sort_examples(examples)
    played = [_played(example, protocol, tools, thinks) for example in typed]
    if protocol == "native":  # in words, like any call that the model did not write
        texts += ["Question: " + "\n".join(message.text for message in turns) for turns in played]
        played = []
    return examples_section(texts), [message for turns in played for message in turns]
