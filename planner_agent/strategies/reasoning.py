"""Answering without tools: directly, by a chain of thought, or by a vote among several chains."""

import re
import unicodedata
from collections import defaultdict
from dataclasses import dataclass
from functools import partial

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage

from planner_agent import prompts
from planner_agent.errors import SetupError
from planner_agent.examples import Examples, examples_section, sort_examples
from planner_agent.models.faults import Refused
from planner_agent.models.model import Model, ModelCall
from planner_agent.models.reply import Reply
from planner_agent.react.input import SubtaskInput
from planner_agent.results import Step
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.run import CallContext

ROLE = "reasoner"
MAX_SAMPLES = 500
_DIRECT = "Reply with the answer alone."
_CHAIN = "Think step by step, then end with one line:\nAnswer: the answer alone"
_ANSWER = re.compile(r"(?:^|(?<=[.!?] ))[ #*]*(?:final )?answer\**:(?:\*\*)?", re.I | re.M)
_WORD = re.compile(r"(?:(?<!\w)-)?\d+(?:[./:]\d+)*|\w+[+#]*")


def normalise(answer: str) -> str:
    """Without case, articles and punctuation. "3.5", "-35" and "35" stay apart, and "A" stays a choice."""
    text = unicodedata.normalize("NFKC", answer).casefold()
    words = _WORD.findall(re.sub(r"(?<=[^\W\d])[.'’]|(?<=\d),(?=\d{3})", "", text))
    return " ".join([word for word in words if word not in ("a", "an", "the")] or words) or text.strip()


@dataclass(frozen=True)
class Sample:
    thought: str = ""
    answer: str = ""
    fault: str = ""
    """Why there is no answer."""


@dataclass(frozen=True)
class Tally:
    samples: list[Sample]

    @property
    def votes(self) -> dict[str, int]:
        """Each answer in its first spelling, most votes first. A tie goes to the earlier sample."""
        groups = defaultdict(list)
        for sample in self.samples:
            if not sample.fault:
                groups[normalise(sample.answer)].append(sample.answer)
        return {group[0]: len(group) for group in sorted(groups.values(), key=len, reverse=True)}

    @property
    def steps(self) -> list[Step]:
        """A chain of thought that reached the leading answer."""
        leader = next(iter(self.votes), None)
        return [Step(thought=s.thought) for s in self.samples if s.answer == leader and s.thought][:1]


class Reasoner:
    def __init__(
        self,
        model: Model,
        instructions: str,
        examples: Examples,
        thinks: bool = True,
        samples: int = 1,
        temperature: float | None = None,
    ) -> None:
        if not 1 <= samples <= MAX_SAMPLES:
            raise SetupError(f"`samples` must be from 1 to {MAX_SAMPLES}, not {samples}.")
        self.model, self.thinks, self.samples = model, thinks, samples
        self._options = {} if temperature is None else {"temperature": temperature}
        texts, typed = sort_examples(examples)
        system = prompts.join(_CHAIN if thinks else _DIRECT, instructions, examples_section(texts))
        self._opening: list[BaseMessage] = [SystemMessage(system)]
        for example in typed:
            reply = f"{example.chain_of_thought}\nAnswer: {example.answer}" if thinks else example.answer
            self._opening += [HumanMessage(example.question), AIMessage(reply.strip())]

    async def tally(self, ctx: CallContext, input: SubtaskInput) -> Tally:
        # A request each, since many servers refuse `n`.
        return Tally(await ctx.scope.gather(*(partial(self._sample, ctx, input, n) for n in range(self.samples))))

    async def _sample(self, ctx: CallContext, input: SubtaskInput, number: int) -> Sample:
        ask = ModelCall(
            ROLE,
            lambda scale: [*self._opening, *(input.conversation or ())],
            options=self._options,
            cacheable=lambda reply: not self._read(reply).fault,
            sample=number,
        )
        try:
            return self._read(await self.model.ask(ctx, (number,), ask))
        except (Unfinishable, Refused) as error:
            return Sample(fault=str(error))

    def _read(self, reply: Reply) -> Sample:
        if reply.refusal:
            return Sample(fault=f"The model refused: {reply.refusal}")
        if reply.cut:
            return Sample(fault="The reply was cut off at the limit on output.")
        *thoughts, answer = _ANSWER.split(reply.text)
        if self.thinks and not thoughts:  # no label, so the last line stands for the answer
            *thoughts, answer = answer.rsplit("\n", 1)
        thought = prompts.join(reply.reasoning, "".join(thoughts).strip())
        answer = answer.strip().removesuffix("**")
        return Sample(thought, answer, "" if answer else "The reply held no answer.")
