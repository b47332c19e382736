"""What the DAG's edges mean: what a node rests on, and whether it may go on after how that ended."""

from collections.abc import Callable, Mapping, Sequence

import networkx as nx

from planner_agent.facts import Revised
from planner_agent.plan import Plan, Subtask
from planner_agent.plan.refs import ITEM
from planner_agent.plan.subtask import is_one_call
from planner_agent.scheduling.attempts import Node
from planner_agent.storage.codec import digest


def ancestors(nodes: Mapping[str, Node], subtask: str) -> set[str]:
    found: set[str] = set()
    stack = [subtask]
    while stack:
        node = nodes.get(stack.pop())
        new = set(node.needs) - found if node else set()
        found |= new
        stack += new
    return found


def sources(nodes: Mapping[str, Node], item: str) -> dict[str, str]:
    """For an item of chained fan-outs, such as `mail[2]`: by each earlier fan-out, the line that it comes from."""
    id, _, position = item.rstrip("]").partition("[")
    found: dict[str, str] = {}
    node = nodes.get(id) if position else None
    while node and isinstance(name := node.subtask.for_each, str) and not node.subtask.mentions(name):
        node = nodes.get(name)
        if not node or int(position) >= len(node.children):
            break
        found[name] = node.children[int(position)].line
    return found


def longest_chains(plan: Plan) -> dict[str, int]:
    graph = plan.to_networkx()
    lengths: dict[str, int] = {}
    for id in reversed(list(nx.topological_sort(graph))):
        lengths[id] = 1 + max((lengths[later] for later in graph.succ[id]), default=0)
    return lengths


def replies(nodes: Mapping[str, Node], node: Node, is_function: Callable[[Subtask], bool]) -> list[str]:
    """Which of the node's inputs are a tool's or a function's own reply, which no model has seen."""

    def is_unseen(other: Node) -> bool:
        return is_function(other.subtask) or is_one_call(other.subtask)

    names = [
        id for id in node.needs if is_unseen(nodes[id]) and (nodes[id].subtask.for_each is None or nodes[id].children)
    ]
    source = nodes.get(node.subtask.for_each) if isinstance(node.subtask.for_each, str) else None
    return [*names, ITEM] if source and source.children and is_unseen(source) else names


def blocks(node: Node, need: Node) -> bool:
    """Whether the node cannot run, because of how something that it needs has ended."""
    attempt = need.attempt
    assert attempt
    if attempt.usable or node.id in attempt.cleared:
        return False
    if not (node.subtask.allow_partial and attempt.merely_failed):
        return True
    # Of a failed source of items, only a fan-out has any left.
    return need.id == node.subtask.for_each and not need.children


def is_accepted(node: Node, dependants: Sequence[Node], fact: Revised) -> bool:
    """Whether, after this revision, all dependants may use the output of a subtask that had a problem."""
    patch, result = fact.revision.patch, node.result
    if result.status == "failed":  # with an output, it failed only because its reply read as an error
        return node.id in patch.keep and result.output is not None and not node.children
    named = {*patch.drop, *patch.redo, *patch.keep, *(subtask.id for subtask in patch.add)}
    if result.status != "contradicted" or not named:
        return False
    resting = {each.id for each in dependants}
    if fact.is_format_1:
        before = {each.id: digest(each.subtask) for each in dependants}
        if not resting.isdisjoint(patch.drop) or any(before.get(s.id) not in (None, digest(s)) for s in patch.add):
            return True
    return resting <= named
