"""The planner's listing: each tool with what it returns, and then, once, all that tools have in common."""

from collections.abc import Iterable

from planner_agent import prompts
from planner_agent.react.listing.entry import Entry, grouped
from planner_agent.react.listing.named import NamedTypes
from planner_agent.react.listing.notes import only_names
from planner_agent.react.listing.repeats import share_sentences, share_shapes
from planner_agent.react.listing.returns import return_type
from planner_agent.react.tools import Tool

_HEADING_CHARS = 60  # what a section of its own costs


class Listing:
    def __init__(self, tools: Iterable[Tool]) -> None:
        types = NamedTypes()
        self._entries: dict[Tool, Entry] = {}
        for tool in tools:
            says_nothing = only_names(tool.description, tool.alias, tool.parameters["properties"])
            self._entries[tool] = Entry.of(tool.alias, "" if says_nothing else tool.description, tool.parameters)
            self._entries[tool].returns = return_type(tool.tool, types)
        self._types = types.definitions
        whole = "\n".join([*map(str, self._entries.values()), *self._types, *self._types.values()])
        self._has_optional = "?: " in whole
        self._parameters = self._share_parameter_notes()
        self._share_shapes(whole)
        self._notes = self._share_sentences(whole)

    def line(self, tool: Tool) -> str:
        return str(self._entries[tool])

    @property
    def shared(self) -> str:
        """What the lines refer to."""
        return prompts.join(
            prompts.section("Parameters, in every tool that has them", "\n".join(grouped(self._parameters))),
            prompts.section("Types", "\n".join(f"{name} = {text}" for name, text in self._types.items())),
            prompts.section("Notes", "\n".join(f"{mark} {text}" for mark, text in self._notes.items())),
            "name? means optional." if self._has_optional else None,
        )

    def _share_parameter_notes(self) -> dict[str, str]:
        """Only a note on which all tools with that parameter agree."""
        uses: dict[str, list[Entry]] = {}
        for entry in self._entries.values():
            for name in entry.notes:
                uses.setdefault(name, []).append(entry)
        shared = {}
        for name, entries in uses.items():
            note = entries[0].notes[name]
            if note and len(entries) > 1 and all(entry.notes[name] == note for entry in entries):
                shared[name] = note
        saved = sum(len(name + note) * (len(uses[name]) - 1) for name, note in shared.items())
        if saved < _HEADING_CHARS:
            return {}
        for name in shared:
            for entry in uses[name]:
                entry.notes[name] = ""
        return shared

    def _share_shapes(self, whole: str) -> None:
        entries = self._entries.values()
        texts = [text for entry in entries for text in (entry.description, entry.returns, *entry.parameters)]
        texts, shapes = share_shapes(texts, whole)
        rest = iter(texts)
        for entry in entries:
            entry.description, entry.returns = next(rest), next(rest)
            entry.parameters = [next(rest) for _ in entry.parameters]
        self._types |= shapes

    def _share_sentences(self, whole: str) -> dict[str, str]:
        entries = self._entries.values()
        texts = [text for entry in entries for text in (entry.description, *entry.notes.values())]
        texts, notes = share_sentences(texts, whole)
        rest = iter(texts)
        for entry in entries:
            entry.description = next(rest)
            entry.notes = {name: next(rest) for name in entry.notes}
        return notes
