"""A model's reply, read strictly."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, message_chunk_to_message
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.messages.tool import invalid_tool_call, tool_call

# Some chat templates open the block in the prompt, so that only its closing line is in the reply.
_THINKING = re.compile(r"\s*<think(?:ing)?>(.*?)(?:</think(?:ing)?>|\Z)|(.*?)\n</think>\n", re.S)
_FINISH = ("normalized_finish_reason", "finish_reason", "stop_reason", "stopReason", "done_reason")
# Where a server gives its reason in several chunks, LangChain joins them.
_FINISHED = re.compile(
    r"(stop|stop_sequence|end|end_turn|eos|eos_token|completed?|tool_calls?|tool_use|function_call)+"
)


def split_thinking(text: str) -> tuple[str, str]:
    """A leading think block, and the rest."""
    found = _THINKING.match(text)
    return (found[1] or found[2] or "", text[found.end() :]) if found else ("", text)


def is_commentary(block: Any) -> bool:
    """OpenAI's models may say what they are about to do, in a message of its own before their reply."""
    return isinstance(block, dict) and (block.get("phase") or block.get("extras", {}).get("phase")) == "commentary"


def _text_of(block: Any) -> str:
    if isinstance(block, str):
        return block
    return str(block.get("text") or "") if block.get("type") == "text" else ""


@dataclass(frozen=True)
class Reply:
    message: AIMessage
    form: str = ""
    """The form that was asked for, by which a recorded reply is read again."""

    @property
    def written(self) -> str:
        """Its text without commentary. What follows a provider's own tool begins a line, so that a mark is seen."""
        if isinstance(self.message.content, str):
            return self.message.content
        passages = [""]
        for block in self.message.content:
            if isinstance(block, dict) and block.get("type") != "text":
                passages.append("")
            elif not is_commentary(block):
                passages[-1] += _text_of(block)
        return "\n".join(filter(None, passages))

    @property
    def text(self) -> str:
        return split_thinking(self.written)[1].strip()

    @property
    def reasoning(self) -> str:
        if thinking := split_thinking(self.written)[0]:
            return thinking.strip()
        if isinstance(self.message.content, str):
            return str(self.message.additional_kwargs.get("reasoning_content") or "")
        thoughts = [b.get("reasoning", "") for b in self.message.content_blocks if b["type"] == "reasoning"]
        commentary = [_text_of(block) for block in self.message.content if is_commentary(block)]
        return "\n".join(filter(None, [*thoughts, *commentary]))

    @property
    def finish(self) -> set[str]:
        """Why it ended, in each of the ways in which the provider says so."""
        facts = self.message.response_metadata
        return {str(facts[name]).lower() for name in _FINISH if facts.get(name)}

    @property
    def cut(self) -> bool:
        """Whether it ended for any reason that is not known to mean that the model had finished."""
        return bool(self.finish) and not any(map(_FINISHED.fullmatch, self.finish))

    @property
    def refusal(self) -> str | None:
        message = self.message
        blocks = [b for b in message.content if isinstance(b, dict)] if isinstance(message.content, list) else []
        blocked = (message.response_metadata.get("prompt_feedback") or {}).get("block_reason")  # by Gemini
        said = [message.additional_kwargs.get("refusal"), *(b.get("refusal") for b in blocks), blocked]
        flagged = self.finish & {"refusal", "guardrail_intervened"} or any(b.get("type") == "refusal" for b in blocks)
        return next(map(str, filter(None, said)), (self.text or "no reason given") if flagged else None)


def join(chunks: Sequence[AIMessage]) -> AIMessage:
    """The whole message. LangChain completes a tool call that was cut short; here it is invalid."""
    if not isinstance(chunks[0], AIMessageChunk):
        return chunks[0]
    whole = add_ai_message_chunks(*chunks) if len(chunks) > 1 else chunks[0]  # type: ignore[arg-type]
    valid, invalid = [], []
    for part in whole.tool_call_chunks:
        try:
            args = json.loads(part["args"] or "{}", strict=False)  # models put raw line breaks in strings
            if not isinstance(args, dict):
                raise ValueError("they must be an object")
            valid.append(tool_call(name=part["name"] or "", args=args, id=part["id"]))
        except (ValueError, RecursionError) as error:
            invalid.append(invalid_tool_call(name=part["name"], args=part["args"], id=part["id"], error=str(error)))
    message = message_chunk_to_message(whole)
    assert isinstance(message, AIMessage)
    message.tool_calls, message.invalid_tool_calls = valid, invalid
    return message
