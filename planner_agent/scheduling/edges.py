"""What the DAG's edges mean: which chain is longest, and whether a node may go on after how its needs have ended."""

from collections.abc import Sequence

import networkx as nx

from planner_agent.facts import Revised
from planner_agent.plan import Plan, Subtask
from planner_agent.plan.names import is_bare_call
from planner_agent.plan.subtask import read_by
from planner_agent.plan.syntax import identifier
from planner_agent.scheduling.attempts import Node
from planner_agent.scheduling.rework import Rework
from planner_agent.storage.codec import digest


def longest_chains(plan: Plan) -> dict[str, int]:
    graph = plan.to_networkx()
    lengths: dict[str, int] = {}
    for id in reversed(list(nx.topological_sort(graph))):
        lengths[id] = 1 + max((lengths[later] for later in graph.succ[id]), default=0)
    return lengths


def blocks(node: Node, need: Node, rework: Rework) -> bool:
    """Whether the node cannot run, because of how something that it needs has ended."""
    attempt = need.attempt
    assert attempt
    # A patch may have kept a failure that left no output. That will do only for what merely waits for it.
    has_no_output = attempt.status == "failed" and need.result.output is None
    lacks_value = has_no_output and _uses_value(node.subtask, need.subtask)
    if (attempt.usable and not lacks_value) or node.subtask.id in attempt.cleared:
        return False
    if not ((node.subtask.allow_partial or rework.does_without(node, need)) and attempt.merely_failed):
        return True
    # Of a failed source of items, only a fan-out has any left.
    return need.id in node.subtask.sources and not need.children


def _uses_value(subtask: Subtask, need: Subtask) -> bool:
    """A worker is shown all that it depends on. Only between two calls with no name is that surely a mere order."""
    have_no_names = is_bare_call(subtask.id, "task") and is_bare_call(need.id, identifier(need.tool or "task"))
    return need.id in ((*subtask.reads, *subtask.sources) if have_no_names else read_by(subtask))


def is_accepted(node: Node, dependants: Sequence[Node], fact: Revised) -> bool:
    """Whether, after this revision, the dependants may go on from a subtask that had a problem."""
    patch, result = fact.revision.patch, node.result
    if result.status == "failed":
        assert node.attempt
        was_tried = bool(result.steps) or result.output is not None
        return node.id in patch.keep and was_tried and node.attempt.merely_failed and not node.children
    named = {*patch.drop, *patch.redo, *patch.keep, *(subtask.id for subtask in patch.add)}
    if result.status != "contradicted" or not named:
        return False
    resting = {each.id for each in dependants}
    if fact.is_format_1:
        before = {each.id: digest(each.subtask) for each in dependants}
        if not resting.isdisjoint(patch.drop) or any(before.get(s.id) not in (None, digest(s)) for s in patch.add):
            return True
    return resting <= named
