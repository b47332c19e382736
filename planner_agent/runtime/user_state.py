"""The keys that a user or a middleware adds to the state, while a run is alive.

A graph's state changes only between nodes, but a subtask must see what the one before it wrote. So each update is
saved in the journal and applied here, and every node hands on to the graph what has changed.
"""

import warnings
from collections import deque
from collections.abc import Mapping, Sequence
from copy import copy
from typing import Any, Self

from langchain_core.messages import BaseMessage

from planner_agent.compat.channels import Channel, is_untracked, reduced, replacing
from planner_agent.concurrency.mutex import Mutex
from planner_agent.concurrency.scope import Scope
from planner_agent.errors import SetupError
from planner_agent.storage.journal import Journal
from planner_agent.storage.records import Key

GOTO = "__goto__"
"""In an update, where its `Command` wanted to go."""


class UserState:
    def __init__(
        self,
        journal: Journal,
        channels: Mapping[str, Channel] | None = None,
        state: Mapping[str, Any] | None = None,
        handed_on: int = 0,
    ) -> None:
        """`state` is the graph's, which already holds the first `handed_on` of the journal's updates."""
        self._journal, self.channels, self._saving = journal, channels or {}, Mutex()
        state = state or {}
        self._versions = deque([{key: state[key] for key in self.channels if key in state}], maxlen=1)
        """Holds the latest values, in a place that the views from `within` share."""
        self.place: Key = ()
        """Sets a sub-plan's keys apart, since another plan may have an attempt of the same name."""
        self.conversation: Sequence[BaseMessage] = ()
        self.failure: Exception | None = None
        """What a node has failed with. It is raised once the graph has saved the node's changes."""
        self._written: list[list[str]] = []
        for n, update in enumerate(journal.updates() if channels else ()):
            if n < handed_on:  # no checkpoint holds an untracked key, such as a count for this run
                update = {key: value for key, value in update.items() if self._is_untracked(key)}
            self._versions.append(self._after(update))
            self._written.append(list(update))

    @property
    def values(self) -> dict[str, Any]:
        return self._versions[0]

    def within(self, run: str) -> Self:
        """The same keys, as the sub-plan with this run reads and writes them."""
        view = copy(self)
        view.place = ("within", run)
        return view

    def has_applied(self, key: Key) -> bool:
        return self._journal.has_update((*self.place, *key))

    def shown_with(self, state: dict[str, Any]) -> dict[str, Any]:
        """What a tool sees: its subtask's `state`, under the user's keys and the conversation."""
        return {**state, **self.values, "messages": list(self.conversation)} if self.channels else state

    async def apply(self, scope: Scope, key: Key, update: Mapping[str, Any], source: str) -> None:
        """Once for each key, however often a resumed run goes over it."""
        if GOTO in update:
            raise SetupError(
                f"{source} returned Command(goto={update[GOTO]}), which a plan cannot follow. Have it set a key of "
                "`state_schema`, and route on that key after the agent."
            )
        if unknown := sorted(update.keys() - self.channels.keys()):
            warnings.warn(f"{source} updates {unknown}, which `state_schema` lacks, so that is lost.", stacklevel=1)
        known = {name: value for name, value in update.items() if name in self.channels}
        if not known:
            return
        async with self._saving.held(Scope(scope.loop)):  # a call that was made counts, also in a cancelled subtask
            if not self.has_applied(key):
                values = self._after(known)  # first, so that no update is saved that its reducer refuses
                await self._journal.save_update(scope, (*self.place, *key), known)
                self._versions.append(values)
                self._written.append(list(known))

    async def changes(self, scope: Scope, handed_on: int) -> tuple[dict[str, Any], int]:
        """The update that brings the graph's state up to date, and how many updates that state then holds."""
        async with self._saving.held(Scope(scope.loop)):
            keys = {key for keys in self._written[handed_on:] for key in keys if not self._is_untracked(key)}
            return {key: replacing(self.channels[key], self.values[key]) for key in keys}, len(self._written)

    def _is_untracked(self, key: str) -> bool:
        return key in self.channels and is_untracked(self.channels[key])

    def _after(self, update: Mapping[str, Any]) -> dict[str, Any]:
        values = dict(self.values)
        for key in update.keys() & self.channels.keys():
            before = {key: copy(values[key])} if key in values else {}  # a reducer may change it in place
            values[key] = reduced(self.channels[key], before, key, update[key])
        return values
