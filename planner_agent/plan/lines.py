"""A patch that is written in Python speaks of whole lines, as one in the plan language does.

A line's helpers are the calls that are nested in it, and the subtasks of a saved plan that it calls.
"""

from collections.abc import Collection, Iterable

from planner_agent.plan.dag import Patch, Plan
from planner_agent.plan.names import helpers_of
from planner_agent.plan.subtask import is_computed


def with_their_calls(ids: Iterable[str], plan: Plan) -> list[str]:
    """A line that is only code makes its calls through its helpers, so to redo or keep it is to say so of them."""
    planned, named = {each.id: each for each in plan.subtasks}, list(ids)
    computed = [id for id in named if id in planned and is_computed(planned[id])]
    return list(dict.fromkeys([*named, *(helper for id in computed for helper in helpers_of(id, planned))]))


def with_helpers(patch: Patch, plan: Plan, spared: Collection[str] = ()) -> Patch:
    """A line that is dropped or replaced takes with it the helpers that nothing else needs, unless it is `spared`."""
    planned, written = {each.id: each for each in plan.subtasks}, {each.id: each for each in patch.add}
    named = {*written, *patch.drop, *patch.redo, *patch.keep}
    lines = (id for id in (*patch.drop, *written) if id in planned and id not in spared)
    unused = {helper for id in lines for helper in helpers_of(id, planned)} - named
    gone = unused | (set(patch.drop) - written.keys())
    stack = [name for id, each in (planned | written).items() if id not in gone for name in each.needs]
    while stack:
        if (id := stack.pop()) in unused:
            unused.remove(id)
            stack += planned[id].needs

    def whole(ids: list[str]) -> list[str]:
        return [id for id in with_their_calls(ids, plan) if id in ids or not (id in named or id in unused)]

    drop = [*patch.drop, *(id for id in planned if id in unused)]
    return patch.model_copy(update={"drop": drop, "redo": whole(patch.redo), "keep": whole(patch.keep)})


def with_dependants(patch: Patch, plan: Plan, staying: Collection[str] = ()) -> Patch:
    """As `with_helpers`. A dropped subtask also takes with it what rests on it, unless the patch rewrites that.

    Those that are `staying` go only if the patch names them.
    """
    planned, written = {each.id: each for each in plan.subtasks}, {each.id for each in patch.add}
    graph, named = plan.to_networkx(), set(patch.drop)
    gone, stack = set(), [id for id in patch.drop if id in planned]
    while stack:
        if (id := stack.pop()) not in gone and id not in written:
            gone.add(id)
            stack += (other for other in graph.succ[id] if other not in staying)
    # To drop one call of a line is to want the others, though the line then has no value.
    spared = {id for id in gone - named if not named.isdisjoint(helpers_of(id, planned))}
    drop = dict.fromkeys([*patch.drop, *(id for id in planned if id in gone)])
    whole = with_helpers(patch.model_copy(update={"drop": list(drop)}), plan, spared)
    return whole.model_copy(update={"drop": [id for id in whole.drop if id in named or id not in staying]})
