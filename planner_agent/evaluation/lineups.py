"""The strategies by name, all set up alike for one kind of question."""

from collections.abc import Callable, Sequence
from typing import Any

from langgraph.cache.base import BaseCache

from planner_agent import strategies
from planner_agent.agent import create_planner_agent
from planner_agent.environments import corpus_tools
from planner_agent.errors import SetupError
from planner_agent.evaluation.primers import EXAMPLES, INSTRUCTIONS
from planner_agent.evaluation.questions import Questions
from planner_agent.examples import Example, Examples
from planner_agent.limits import Limits
from planner_agent.marks import ToolLike, to_tool
from planner_agent.models.model import Model, ModelLike
from planner_agent.plan.dag import unknown
from planner_agent.react.protocols import ToolMode
from planner_agent.roles.role import Role
from planner_agent.runtime.graph import Graph
from planner_agent.storage.codec import digest
from planner_agent.strategies.graphs import MAX_STEPS, SAMPLES
from planner_agent.workers.worker import Worker

NAMES = ("standard", "cot", "cot_sc", "act", "react", "cot_sc_then_react", "react_then_cot_sc", "planner")
_FEVER_STEPS = 5


class Lineup(dict[str, Graph]):
    setup: str
    """The settings in words, so that rows made with others are not resumed."""


def lineup(
    model: ModelLike,
    questions: Questions,
    names: Sequence[str] = NAMES,
    *,
    tools: Sequence[ToolLike] | None = None,
    examples: Examples | None = None,
    samples: int = SAMPLES,
    max_steps: int | None = None,
    tool_mode: ToolMode | None = None,
    limits: Limits | None = None,
    cache: BaseCache[Any] | None = None,
) -> Lineup:
    """Graphs for `evaluate`, with one model and the same tools, instructions and examples.

    By default the tools search the file's own evidence, and `max_steps` is the paper's: 7, or 5 on FEVER.
    """
    shared, kind = Model.of(model), questions.kind
    kit = [
        to_tool(tool) for tool in (corpus_tools(questions.pages) if tools is None and questions.pages else tools or ())
    ]
    steps = max_steps or (_FEVER_STEPS if kind == "fever" else MAX_STEPS)
    if examples is None:  # ours show `search` and `lookup`
        examples = EXAMPLES.get(kind, ()) if not kit or {"search", "lookup"} <= {t.name for t in kit} else ()
    limits = (limits or Limits()).model_copy(update={"max_steps": steps})
    chat = shared.given
    common: Any = {"system_prompt": INSTRUCTIONS[kind], "limits": limits, "cache": cache}
    thinking: Any = {**common, "examples": examples}
    acting: Any = {**thinking, "max_steps": steps, "tool_mode": tool_mode}
    # A small model's planner and responder have prompts of their own, and copy an example that is added to them.
    typed = [] if shared.hints.get("small") else [e for e in examples if isinstance(e, Example)]
    without_tools: dict[str, Callable[[], Graph]] = {
        "standard": lambda: strategies.standard(chat, **thinking),
        "cot": lambda: strategies.cot(chat, **thinking),
        "cot_sc": lambda: strategies.cot_sc(chat, samples=samples, **thinking),
    }
    makers = without_tools | {
        "act": lambda: strategies.act(chat, kit, **acting),
        "react": lambda: strategies.react(chat, kit, **acting),
        "cot_sc_then_react": lambda: strategies.cot_sc_then_react(chat, kit, samples=samples, **acting),
        "react_then_cot_sc": lambda: strategies.react_then_cot_sc(chat, kit, samples=samples, **acting),
        "planner": lambda: create_planner_agent(
            chat,
            kit,
            workers={"default": Worker(examples=examples)},
            planner=Role(examples=[example for example in typed if example.plan]),
            responder=Role(examples=typed),
            tool_mode=tool_mode,
            **common,
        ),
    }
    for name in names:
        if name not in makers:
            raise SetupError(f"That is an {unknown(name, makers, 'strategy')}")
        if not kit and name not in without_tools:
            raise SetupError(f"{name} needs tools, and the questions come with no evidence to search. Give some.")
    graphs = Lineup({name: makers[name]() for name in names})
    graphs.setup = (
        f"model {shared.name}, tools {' '.join(tool.name for tool in kit) or 'none'}, samples {samples}, "
        f"max_steps {steps}, tool_mode {tool_mode or 'default'}, examples {digest(list(examples))[:6]}"
    )
    return graphs
