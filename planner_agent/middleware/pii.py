"""`PIIMiddleware`, by where a value came from.

It tells input from tool results by the type of the message, but our prompts hold both in one, with results that no
tool gave besides. So every prompt is screened whole, and a match stays only if a source that the rule leaves alone
has it too. What reaches a prompt by any other road is redacted.
"""

import re
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from itertools import count, takewhile
from typing import Any

from langchain.agents.middleware import PIIMatch, PIIMiddleware
from langchain_core.messages import BaseMessage, HumanMessage

from planner_agent.facts import Finished
from planner_agent.middleware.data import with_texts_changed
from planner_agent.runtime.run import CallContext, Run
from planner_agent.text import as_text, is_only_described

Rule = PIIMiddleware[Any, Any]

_HASHED = re.compile(r"<\w+_hash:[0-9a-f]{8}>")


def redact_input(ctx: CallContext, rules: Sequence[Rule], messages: Sequence[BaseMessage]) -> list[BaseMessage]:
    """The conversation as it is stored from now on."""
    for rule in rules:
        if rule.apply_to_input:
            messages = [_redacted(ctx, rule, each) if each.type == "human" else each for each in messages]
    return list(messages)


def redact_value(ctx: CallContext, rules: Sequence[Rule], value: Any, may_block: bool = True) -> Any:
    """For data where it enters the run. A plan's code could take a text apart, and no screen would know the pieces.

    Without `may_block`, a rule that would raise redacts instead.
    """

    def redact(text: str) -> str:
        for rule in rules:
            if rule.detector(text):
                text = str(_redacted(ctx, rule, HumanMessage(text), may_block=may_block).content)
        return text

    return with_texts_changed(value, redact) if rules else value


class Screen:
    """For one prompt, or one answer."""

    def __init__(
        self,
        ctx: CallContext,
        rules: Sequence[Rule],
        known: Sequence[BaseMessage],
        callees: Collection[str],
        inputs: Any,
        computed: Sequence[Any],
    ) -> None:
        """`known` are the conversation and the system prompts. `callees` names the tools and the workers.

        `computed` is what the plan's code has given in this process.
        """
        self._inputs, self._computed = inputs, computed
        self._ctx, self._rules, self._known, self._callees = ctx, rules, known, callees

    def prompt(self, messages: Sequence[BaseMessage]) -> list[BaseMessage]:
        for rule in self._rules:
            if rule.apply_to_input or rule.apply_to_tool_results:
                stays = self._allowed_by(rule)
                messages = [m if m.type in ("ai", "system") else _redacted(self._ctx, rule, m, stays) for m in messages]
        return list(messages)

    def answer(self, text: str) -> str:
        """A template may show what no model could have seen, and the next turn's models read the answer."""
        (message,) = self.prompt([HumanMessage(text)])
        for rule in self._rules:
            if rule.apply_to_output:
                message = _redacted(self._ctx, rule, message)
        return str(message.text)

    def _allowed_by(self, rule: Rule) -> Callable[[str], bool]:
        def stays(value: str) -> bool:
            if not rule.apply_to_input and value in self._input:
                return True
            return value in self._written or (not rule.apply_to_tool_results and value in self._results)

        return stays

    @cached_property
    def _written(self) -> str:
        """By the app's author, by models, which have seen only what was screened, or as a person's edit of a call."""
        replies = [reply.message for run in self._ctx.run.levels for reply in run.journal.replies()]
        said = [each for each in (*self._known, *replies) if each.type in ("ai", "system")]
        edits = (each.get("edited_action") for each in self._decisions("edit"))
        calls = [as_text(edit) for edit in edits if isinstance(edit, dict) and edit.get("name") in self._callees]
        return "\n".join([*calls, *(f"{each.text} {getattr(each, 'tool_calls', '')}" for each in said)])

    @cached_property
    def _input(self) -> str:
        return "\n".join(each.text for each in self._known if each.type == "human")

    @cached_property
    def _results(self) -> str:
        return "\n".join(map(as_text, self._each_result()))

    def _each_result(self) -> Iterator[Any]:
        for run in self._ctx.run.levels:
            yield from self._each_result_of(run)

    def _each_result_of(self, run: Run) -> Iterator[Any]:
        for step in run.journal.steps():
            if step.call and step.call.name in self._callees:
                yield from (step.observation, step.artifact)
        yield from (effect.observation for effect in run.effects.earlier_turns)
        yield from (line.partition(" -> ")[2] for turn in run.past.turns.values() for line in turn.lines.values())
        yield from (each.get("message") for each in self._decisions("respond"))
        if not is_only_described(self._inputs):  # code could read from an object what was never redacted
            yield from self._each_computed(run)

    def _each_computed(self, run: Run) -> Iterator[Any]:
        """Made of redacted input, of results and of what models wrote. A resumed run has it only in the journal."""
        journal = run.journal
        yield from list(self._computed)
        yield from (step.observation for step in journal.steps() if not step.call)
        for batch in takewhile(bool, map(journal.facts, count())):
            yield from (fact.result.output for fact in batch or () if isinstance(fact, Finished))

    def _decisions(self, kind: str) -> Iterator[dict[str, Any]]:
        for answer in self._ctx.run.journal.answers():
            decisions = answer.get("decisions") if isinstance(answer, dict) else None
            for each in decisions if isinstance(decisions, list) else ():
                if isinstance(each, dict) and each.get("type") == kind:
                    yield each


def _redacted(
    ctx: CallContext,
    rule: Rule,
    message: BaseMessage,
    stays: Callable[[str], bool] = lambda value: False,
    may_block: bool = True,
) -> BaseMessage:
    def detect(text: str) -> list[PIIMatch]:
        # A text passes here many times, and a hash must stay the same although it may look like the value.
        hashes = [each.span() for each in _HASHED.finditer(text)]
        found = (m for m in rule.detector(text) if not any(a <= m["start"] and m["end"] <= b for a, b in hashes))
        return [match for match in found if not stays(match["value"])]

    strategy = "redact" if rule.strategy == "block" and not may_block else rule.strategy
    narrowed: Rule = PIIMiddleware(rule.pii_type, strategy=strategy, detector=detect)
    update = narrowed.before_model({"messages": [HumanMessage(message.content)]}, ctx.runtime) or {}
    if "messages" not in update:
        return message
    return message.model_copy(update={"content": update["messages"][0].content})
