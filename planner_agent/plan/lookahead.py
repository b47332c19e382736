"""Reading ahead in a reply that is still being written, so that an item need not wait for the rest of its list."""

import re

from planner_agent.plan.subtask import Subtask

# Each item has the reply read again, so there are bounds on both.
_MOST_CHARS = 2000
_MOST_ITEMS = 32

_ITEM = r"""\s*+(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|\d++)\s*+"""
_OPEN_LIST = re.compile(rf"^\w++ ?= ?\[.+ for \w++ in \[(?:{_ITEM},){{0,{_MOST_ITEMS - 1}}}{_ITEM}(?=[,\]])", re.M)


class Lookahead:
    """Follows one reply."""

    def __init__(self) -> None:
        self._ends: set[int] = set()  # of the items so far

    def closed(self, text: str) -> str | None:
        """The text with its last fan-out over a written list closed after the last whole item, if that item is new."""
        if len(text) > _MOST_CHARS or len(self._ends) >= _MOST_ITEMS:
            return None
        end = max((match.end() for match in _OPEN_LIST.finditer(text)), default=None)
        if end is None or end in self._ends:
            return None
        self._ends.add(end)
        return f"{text[:end]}]]\nend\n"


def extends(subtask: Subtask, part: Subtask) -> bool:
    """Whether it is the same fan-out, and its list begins with the part's items."""
    if not (isinstance(subtask.for_each, list) and isinstance(part.for_each, list)):
        return False
    return subtask.model_copy(update={"for_each": subtask.for_each[: len(part.for_each)]}) == part
