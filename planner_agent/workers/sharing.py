"""The user's state keys that a worker's graph has too, such as deepagents' files: they go in, and changes come out."""

from collections.abc import Mapping
from typing import Any

from planner_agent.compat.channels import has_reducer, replacing
from planner_agent.results import Step
from planner_agent.runtime.run import CallContext
from planner_agent.storage.codec import digest

FILES = "files"


def merge_files(old: dict[str, Any] | None, new: dict[str, Any] | None) -> dict[str, Any]:
    """As in deepagents, None deletes a file."""
    return {path: file for path, file in {**(old or {}), **(new or {})}.items() if file is not None}


def keys_of(graph: object) -> set[str]:
    return set(getattr(graph, "channels", ()))


async def state_for(ctx: CallContext, graph: object) -> dict[str, Any]:
    """It is saved, since a graph that goes on after a pause must be compared with what it began with."""
    state, journal, key = ctx.run.state, ctx.run.journal, (ctx.attempt, "state")
    if not (shared := keys_of(graph) & state.channels.keys()):
        return {}
    if isinstance(saved := journal.call(key), Step):
        return saved.update
    given = {name: value for name, value in state.values.items() if name in shared}
    await journal.save_call(ctx.scope, key, Step(update=given))
    return given


def changes(ctx: CallContext, given: Mapping[str, Any], final: Mapping[str, Any]) -> dict[str, Any]:
    """Only what the graph has added, where that can be told, so that workers side by side keep each other's work."""
    update = {}
    for key, channel in ctx.run.state.channels.items():
        if key not in final or (key in given and digest(given[key]) == digest(final[key])):
            continue
        old, new = given.get(key), final[key]
        if not has_reducer(channel):
            update[key] = new
        elif isinstance(new, dict) and (key == FILES or new.keys() >= (old or {}).keys()):
            old = old or {}
            update[key] = {name: new.get(name) for name in {**old, **new} if old.get(name) != new.get(name)}
        elif isinstance(new, list) and new[: len(old or [])] == (old or []):
            update[key] = new[len(old or []) :]
        else:
            update[key] = replacing(channel, new)
    return update
