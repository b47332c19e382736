"""Few-shot examples, given once as data and written out in whichever form a model is asked to use."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

from pydantic import BaseModel, ConfigDict

from planner_agent import prompts
from planner_agent.errors import SetupError
from planner_agent.plan import Plan
from planner_agent.plan.wire import ANSWER
from planner_agent.plan.writing import write
from planner_agent.results import Step, SubtaskResult
from planner_agent.text import as_text, shown_text


class Example(BaseModel):
    """A solved question. Each strategy shows the parts that it uses."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    question: str
    answer: str
    steps: list[Step] = []
    """The calls that led to the answer. A step without a call is a thought alone."""
    reasoning: str = ""
    """How to reach the answer without tools. By default, the thoughts of the steps."""
    plan: Plan | None = None
    """What a planner should write."""

    @classmethod
    def from_run(cls, run: Mapping[str, Any] | SubtaskResult, question: str | None = None) -> Self:
        """The result of a strategy, a planner agent or one subtask, less the calls that failed."""
        if isinstance(run, SubtaskResult):
            run = {"status": run.status, "answer": as_text(run.output), "steps": run.steps}
        if run.get("status") != "done":
            raise SetupError(f"Only a run that is done makes an example; this one is {run.get('status')}.")
        asked = (str(message.text) for message in reversed(run.get("messages", ())) if message.type == "human")
        if not (question := question or next(asked, None)):
            raise SetupError("This result does not hold its question. Pass `question=`.")
        steps = run.get("steps") or [step for r in run.get("results", {}).values() for step in r.evidence]
        kept = [
            Step(thought=step.thought, call=step.call, observation=step.call and shown_text(step.observation))
            for step in steps
            if step.outcome == "ok"
        ]
        return cls(question=question, answer=run["answer"], steps=kept, plan=run.get("plan"))

    @property
    def chain_of_thought(self) -> str:
        return self.reasoning or " ".join(step.thought for step in self.steps if step.thought)


Examples = Sequence[Example | str]
"""A string is shown as it is."""


def sort_examples(examples: Examples) -> tuple[list[str], list[Example]]:
    if isinstance(examples, str | Example) or not all(isinstance(e, str | Example) for e in examples):
        raise SetupError("`examples` must be a list, each entry an Example or a string.")
    return [e for e in examples if isinstance(e, str)], [e for e in examples if isinstance(e, Example)]


def examples_section(texts: Sequence[str]) -> str:
    return prompts.section("Examples", "\n\n".join(texts))


def role_examples(examples: Examples, role: str) -> str:
    """The section of the prompt for the planner, the re-planner or the responder."""
    texts, typed = sort_examples(examples)
    for example in typed:
        if role == "responder":
            reply = f"Answer: {example.answer}"
        elif example.plan and example.plan.subtasks:
            reply = write(example.plan).strip()
        elif role == "planner" and not any(step.call for step in example.steps):
            reply = f"{ANSWER} {example.answer}"
        else:  # a plan made from the steps would teach it to guess what the first call returns
            raise SetupError(f"The example {example.question!r} needs a `plan` to be shown to the {role}.")
        texts.append(f"Goal: {example.question}\n{reply}")
    return examples_section(texts)
