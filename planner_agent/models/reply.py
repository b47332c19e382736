"""A model's reply, read strictly."""

import json
import re
from collections.abc import Sequence
from dataclasses import dataclass

from langchain_core.messages import AIMessage, AIMessageChunk, message_chunk_to_message
from langchain_core.messages.ai import add_ai_message_chunks
from langchain_core.messages.tool import invalid_tool_call, tool_call

# Some chat templates open the block in the prompt, so that only its closing line is in the reply.
_THINKING = re.compile(r"\s*<think(?:ing)?>(.*?)(?:</think(?:ing)?>|\Z)|(.*?)\n</think>\n", re.S)
_FINISH = ("normalized_finish_reason", "finish_reason", "stop_reason", "done_reason", "status")


def split_thinking(text: str) -> tuple[str, str]:
    """A leading think block, and the rest."""
    found = _THINKING.match(text)
    return (found[1] or found[2] or "", text[found.end() :]) if found else ("", text)


@dataclass(frozen=True)
class Reply:
    message: AIMessage
    form: str = ""
    """The form that was asked for, by which a recorded reply is read again."""

    @property
    def text(self) -> str:
        return split_thinking(str(self.message.text))[1].strip()

    @property
    def reasoning(self) -> str:
        if thinking := split_thinking(str(self.message.text))[0]:
            return thinking.strip()
        if isinstance(self.message.content, str):
            return str(self.message.additional_kwargs.get("reasoning_content") or "")
        return "\n".join(b.get("reasoning", "") for b in self.message.content_blocks if b["type"] == "reasoning")

    @property
    def finish(self) -> set[str]:
        """Why it ended, in each of the ways in which the provider says so."""
        facts = self.message.response_metadata
        return {str(facts[name]).lower() for name in _FINISH if facts.get(name)}

    @property
    def cut(self) -> bool:
        """Whether it ran into a limit on output, or a filter."""
        return bool(self.finish & {"length", "max_tokens", "content_filter", "incomplete"})

    @property
    def refusal(self) -> str | None:
        message = self.message
        blocks = [b for b in message.content if isinstance(b, dict)] if isinstance(message.content, list) else []
        said = [message.additional_kwargs.get("refusal"), *(b.get("refusal") for b in blocks)]
        flagged = "refusal" in self.finish or any(block.get("type") == "refusal" for block in blocks)
        return next(filter(None, said), (self.text or "no reason given") if flagged else None)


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
