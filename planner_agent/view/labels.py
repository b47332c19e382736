"""Long ids, cut so that they can still be told apart."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

from planner_agent.view.text import one_line, width


def short_labels(ids: Iterable[str], room: float, size: float) -> dict[str, str]:
    """Each id, in `room`. What a long one keeps is its start, and the places where it parts from the others."""
    labels = {id: one_line(id) for id in ids}
    long = {id: label for id, label in labels.items() if width(label, size) > room}
    following: dict[str, set[str]] = defaultdict(set)
    for label in long.values():
        for end in range(len(label) + 1):
            following[label[:end]].add(label[end : end + 1])
    for id, label in long.items():
        forks = [min(end, len(label) - 1) for end in range(len(label) + 1) if len(following[label[:end]]) > 1]
        labels[id] = _cut(label, [*forks, 0], room, size)
    return labels


def _cut(label: str, anchors: list[int], room: float, size: float) -> str:
    def distance(index: int) -> int:
        """What follows an anchor says more than what leads up to it."""
        return min(index - anchor if index >= anchor else 2 * (anchor - index) for anchor in anchors)

    order = sorted(range(len(label)), key=lambda index: (distance(index), -index))

    def keeping(number: int) -> str:
        kept = set(order[:number])
        marks = (
            char if index in kept else "…" for index, char in enumerate(label) if index in kept or index - 1 in kept
        )
        return "".join(marks)

    too_many = bisect_left(range(len(label) + 1), True, key=lambda number: width(keeping(number), size) > room)
    return keeping(max(1, too_many - 1))
