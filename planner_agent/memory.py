"""Long-term memory: what each user has said about themselves, kept in a LangGraph store."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from langgraph.store.base import BaseStore, PutOp, SearchItem, SearchOp

from planner_agent.compat.config import configurable
from planner_agent.errors import PlannerError, SetupError
from planner_agent.runtime.config import AS_TOOL
from planner_agent.runtime.run import CallContext
from planner_agent.storage.codec import digest
from planner_agent.tools.terms import query_terms

MAX_PREFERENCE_CHARS = 1000
_PAGE = 500


class Memory:
    """Preferences by user. The agent adds only words that the user typed in a goal, never a tool's.

    `user` names the field of the runtime context that identifies the user, or is a function of the context.
    Without `store`, a run uses its graph's. At most `limit` preferences reach a prompt.
    """

    def __init__(
        self, store: BaseStore | None = None, *, user: str | Callable[[Any], Any] = "user_id", limit: int = 10
    ) -> None:
        self._store, self._user, self._limit = store, user, limit

    def add(self, user: Any, text: str) -> str:
        """Save a preference, and give its id."""
        self._own_store.batch([put := _put(user, text)])
        return put.key

    async def aadd(self, user: Any, text: str) -> str:
        await self._own_store.abatch([put := _put(user, text)])
        return put.key

    def list(self, user: Any) -> dict[str, str]:
        """All of a user's preferences by id, oldest first."""
        return _by_age(self._own_store.search(_namespace(user), limit=2**31 - 1))

    async def alist(self, user: Any) -> dict[str, str]:
        return _by_age(await self._own_store.asearch(_namespace(user), limit=2**31 - 1))

    def delete(self, user: Any, id: str) -> None:
        """Forget one preference, by the id that `add` or `list` gave."""
        self._own_store.delete(_namespace(user), id)

    async def adelete(self, user: Any, id: str) -> None:
        await self._own_store.adelete(_namespace(user), id)

    @property
    def _own_store(self) -> BaseStore:
        if self._store is None:
            raise SetupError("To add, list or delete preferences yourself, build it as Memory(store).")
        return self._store

    def _place(self, ctx: CallContext) -> tuple[BaseStore, Any]:
        store, context = self._store or ctx.runtime.store, ctx.runtime.context
        if store is None:
            raise SetupError("Memory needs a store: pass Memory(store), or `store=` to the agent.")
        if callable(self._user):
            return store, self._user(context)
        user = context.get(self._user) if isinstance(context, Mapping) else getattr(context, self._user, None)
        if user is None or user == "":
            raise SetupError(f"Memory needs to know the user: invoke with context={{{self._user!r}: ...}}.")
        return store, user

    async def recall(self, ctx: CallContext, goal: str) -> Sequence[str]:
        """Those nearest the goal, by meaning if the store has an index and else by shared words; oldest first."""
        store, user = self._place(ctx)
        search = SearchOp(_namespace(user), limit=_PAGE, query=goal[:2000])
        found: Any = (await ctx.scope.transact(store.batch, store.abatch, [search]))[0]
        words = set(query_terms(goal[:2000]))

        def nearness(item: SearchItem) -> Any:
            return item.score or 0, len(words.intersection(query_terms(item.value["text"]))), item.updated_at

        return [*_by_age(sorted(found, key=nearness)[-self._limit :]).values()]

    async def learn(self, ctx: CallContext, goal: str, quotes: Sequence[str]) -> None:
        """Save the sentences of the goal that the planner has quoted."""
        if ctx.run.parent or configurable(ctx.config).get(AS_TOOL):
            return  # a nested agent's goal was written by a model, from tools' output
        store, user = self._place(ctx)
        # Whole sentences are kept, since "vegetarian" is also a quote from "I am not vegetarian".
        said = [text for quote in quotes[:10] if quote.strip() and (text := _sentences_with(quote, goal))]
        if puts := [_put(user, text) for text in said if len(text) <= MAX_PREFERENCE_CHARS]:
            await ctx.scope.transact(store.batch, store.abatch, puts)


def _sentences_with(quote: str, goal: str) -> str | None:
    if not (found := re.search(r"\s+".join(map(re.escape, quote.split())), goal, re.I)):
        return None
    ends = [0, *(end.end() for end in re.finditer(r"[.!?](?=\s)|[。\n]", goal)), len(goal)]
    return goal[max(n for n in ends if n <= found.start()) : min(n for n in ends if n >= found.end())]


def _namespace(user: Any) -> tuple[str, str]:
    if user is None or user == "":
        raise SetupError("Memory needs a user id.")
    # Stores match namespaces by prefix and refuse some characters, so "ann" must not lead to "anna".
    return "planner_agent_preferences", digest(str(user))


def _put(user: Any, text: str) -> PutOp:
    text = " ".join(text.split())
    if not 0 < len(text) <= MAX_PREFERENCE_CHARS:
        raise PlannerError(f"A preference must have 1 to {MAX_PREFERENCE_CHARS} characters.")
    return PutOp(_namespace(user), digest(text.casefold())[:12], {"text": text}, index=["text"])


def _by_age(items: Sequence[SearchItem]) -> dict[str, str]:
    return {item.key: item.value["text"] for item in sorted(items, key=lambda item: item.updated_at)}
