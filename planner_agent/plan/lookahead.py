"""Reading ahead in a reply that is still being written, so that an item need not wait for the rest of its list."""

import re

from planner_agent.plan.subtask import Subtask

# Each item has the reply read again, so there are bounds on both.
_MOST_CHARS = 2000
_MOST_ITEMS = 32

_ITEM = r"""\s*+(?:"(?:[^"\\\n]|\\.)*+"|'(?:[^'\\\n]|\\.)*+'|\d++)\s*+"""
_OPEN_LIST = re.compile(rf"^\w++ = \[.+ for \w++ in \[(?:{_ITEM},){{0,{_MOST_ITEMS - 1}}}{_ITEM}(?=[,\]])", re.M)


def with_list_closed(text: str) -> str | None:
    """The text with its last fan-out over a written list closed after the last whole item. None if it has none."""
    matches = list(_OPEN_LIST.finditer(text)) if len(text) <= _MOST_CHARS else []
    return f"{text[: matches[-1].end()]}]]\nend\n" if matches else None


def extends(subtask: Subtask, part: Subtask) -> bool:
    """Whether it is the same fan-out, and its list begins with the part's items."""
    if not (isinstance(subtask.for_each, list) and isinstance(part.for_each, list)):
        return False
    return subtask.model_copy(update={"for_each": subtask.for_each[: len(part.for_each)]}) == part
