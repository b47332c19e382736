"""A plan as Mermaid text."""

import re

import networkx as nx

from planner_agent.plan.code import names_in
from planner_agent.plan.subtask import Subtask, is_own_filter


def mermaid(graph: "nx.DiGraph[str]", answer: str | None = None) -> str:
    # Generated node names and entity codes keep ids and tasks from being read as syntax.
    names = {id: f"n{index}" for index, id in enumerate(graph)}
    lines = ["flowchart TD"]
    for id in graph:
        subtask = graph.nodes[id]["subtask"]
        opening, closing = _brackets(subtask)
        label = "<br>".join(map(_escaped, [f"{id}: {subtask.task}", *_terms(subtask)]))
        lines.append(f'    {names[id]}{opening}"{label}"{closing}')
    lines += [f"    {names[source]} --> {names[target]}" for source, target in graph.edges]
    if answer is not None:
        lines.append(f'    answer(["answer: {_escaped(answer)}"])')
        lines += [f"    {names[id]} -.-> answer" for id in names_in(answer) if id in names]
    return "\n".join(lines)


def _escaped(text: str) -> str:
    return re.sub(r"[^\w ,.?!'-]|_", lambda match: f"#{ord(match[0])};", " ".join(text.split()))


def _brackets(subtask: Subtask) -> tuple[str, str]:
    if subtask.for_each is not None:
        return "[[", "]]"
    if subtask.check is not None:
        return "{{", "}}"
    if subtask.compute is not None:
        return "(", ")"
    if subtask.recall is not None:
        return "[(", ")]"
    return "[", "]"


def _terms(subtask: Subtask) -> list[str]:
    terms = {
        "asks": "a model" if subtask.ask else None,
        "check": subtask.check,
        "if": subtask.when,
        "where": None if is_own_filter(subtask) else subtask.where,
        "until": subtask.until,
        "every": f"{subtask.every:g} s" if subtask.every else None,
        "at most": f"{subtask.at_most} calls" if subtask.at_most else None,
        "otherwise": subtask.fallback,
    }
    return [f"{word} {text}" for word, text in terms.items() if text is not None]
