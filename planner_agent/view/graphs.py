"""What goes on the cards: of a plan or run, and of a compiled LangGraph graph."""

from itertools import pairwise
from typing import TYPE_CHECKING

from planner_agent.view.captions import detail, terms
from planner_agent.view.diagram import Card, diagram
from planner_agent.view.markup import Picture
from planner_agent.view.run_view import RunView
from planner_agent.view.text import count, one_line

if TYPE_CHECKING:
    from langchain_core.runnables.graph import Graph

TEMPLATE_ID = "[answer]"
"""The id of the answer template's card, which no subtask can have."""


def dag(run_view: RunView) -> Picture:
    """The plan as it stands, with what re-plans dropped from it, and its answer template as the last card."""
    path = run_view.critical_path()
    on_path, path_edges = set(path), set(pairwise(path))
    cards, edges = [], {}
    for id, task in run_view.tasks.items():
        cards.append(
            Card(
                id,
                title=id,
                text=task.spec.task,
                status=task.status,
                note=task.note,
                details=(detail(task.spec), *terms(task.spec)),
                trouble=task.trouble,
                badge=task.badge,
                stacked=task.spec.for_each is not None,
                critical=id in on_path,
            )
        )
        style = "dashed" if task.status == "dropped" else "plain"
        for name in task.spec.needs:
            if name in run_view.tasks:
                edges[name, id] = "critical" if (name, id) in path_edges else style
    if template := run_view.template:
        note = "not used" if template.is_discarded else ""
        cards.append(Card(TEMPLATE_ID, "answer", template.code, status="template", note=note, details=("template",)))
        edges |= {(name, TEMPLATE_ID): "dashed" for name in template.needs if name in run_view.tasks}
    return diagram(cards, edges, one_line(f"Plan of {count(len(run_view.tasks), 'subtask')}: {run_view.goal}"))


def graph_bundle(drawable: "Graph") -> dict[str, str]:
    """A notebook's mimebundle for `compiled.get_graph()`. Conditional edges are dashed."""
    ends = {"__start__": "start", "__end__": "end"}
    names = {id: ends.get(id, node.name) for id, node in drawable.nodes.items()}
    cards = [Card(id, name, terminal=id in ends) for id, name in names.items()]
    edges = {(edge.source, edge.target): "dashed" if edge.conditional else "plain" for edge in drawable.edges}
    text = "\n".join(one_line(f"{names[source]} -> {names[target]}") for source, target in edges)
    picture = diagram(cards, edges, one_line(f"Graph of {', '.join(names.values())}"), down=True)
    return {"text/html": picture.img(), "text/plain": text}
