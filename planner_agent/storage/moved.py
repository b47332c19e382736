"""Where the classes that stored data names are now.

Stored data names a class as "module:name" and its fields by their names. When you move or rename either, add a
line here. Lines are never removed.
"""

from importlib import import_module

from planner_agent.errors import SetupError

PACKAGE = "planner_agent"
_OURS = (f"{PACKAGE}.", f"{PACKAGE}:")

MOVED_CLASSES = {
    "planner_agent.models.reply:Reply": "planner_agent.storage.records:SavedReply",
    "planner_agent.react.job:Job": "planner_agent.react.input:SubtaskInput",
    "planner_agent.react.job:Move": "planner_agent.react.steps:ReactStep",
    "planner_agent.react.job:Request": "planner_agent.react.steps:ToolRequest",
    "planner_agent.rerunning:Earlier": "planner_agent.facts:Earlier",
    "planner_agent.runtime.codec:Unsaved": "planner_agent.storage.codec:Unsaved",
    "planner_agent.runtime.effects:Intent": "planner_agent.storage.records:Intent",
    "planner_agent.scheduling.messages:Finished": "planner_agent.facts:Finished",
    "planner_agent.scheduling.messages:Halted": "planner_agent.facts:Halted",
    "planner_agent.scheduling.messages:Planned": "planner_agent.facts:Planned",
    "planner_agent.scheduling.messages:Revised": "planner_agent.facts:Revised",
    "planner_agent.strategies.scores:Score": "planner_agent.strategies.table:Score",
    "planner_agent.strategies.scores:Table": "planner_agent.strategies.table:Table",
    "planner_agent.temporal.executor:Round": "planner_agent.storage.records:Round",
    "planner_agent.temporal.messages:Saved": "planner_agent.storage.records:Saved",
}

RENAMED_FIELDS: dict[str, dict[str, str | None]] = {
    "planner_agent.react.steps:ReactStep": {"steps": "observed"},
    "planner_agent.temporal.messages:AskEffect": {"repeatable": None},
    "planner_agent.temporal.messages:Order": {"job": "input"},
}
"""By the class's present name. A field that is renamed to None is no longer needed."""

IMPLIED_FIELDS: dict[str, dict[str, object]] = {
    "planner_agent.scheduling.messages:Planned": {"is_format_1": True},
    "planner_agent.scheduling.messages:Revised": {"is_format_1": True},
}
"""By the stored name: fields that the data lacks, and for which today's defaults would be wrong."""


def is_ours(name: str) -> bool:
    return name.startswith(_OURS)


def our_class(name: str) -> type:
    """The class that was stored under this name. Loading it as plain data would corrupt the run in silence."""
    module, _, attribute = MOVED_CLASSES.get(name, name).partition(":")
    try:
        found = getattr(import_module(module), attribute, None)
    except ModuleNotFoundError:
        found = None
    if not isinstance(found, type):
        raise unknown_data(f"the class {name!r}")
    return found


def unknown_data(what: str) -> SetupError:
    return SetupError(
        f"The stored data holds {what}, which this version of planner-agent does not know. "
        "If a newer version wrote it, upgrade."
    )
