"""A plan as Mermaid text."""

import re

import networkx as nx


def mermaid(graph: "nx.DiGraph[str]") -> str:
    # Generated node names and entity codes keep ids and tasks from being read as syntax.
    names = {id: f"n{index}" for index, id in enumerate(graph)}
    lines = ["flowchart TD"]
    for id in graph:
        subtask = graph.nodes[id]["subtask"]
        label = re.sub(r"[^\w ,.?!'-]|_", lambda m: f"#{ord(m[0])};", " ".join(f"{id}: {subtask.task}".split()))
        shape = '["{}"]' if subtask.for_each is None else '[["{}"]]'
        lines.append(f"    {names[id]}{shape.format(label)}")
    lines += [f"    {names[source]} --> {names[target]}" for source, target in graph.edges]
    return "\n".join(lines)
