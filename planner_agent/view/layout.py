"""A layered graph layout: rank, order, place, route.

An edge gets a lane of its own in each rank that it crosses, and bends only between ranks. So it
cannot run under a box. The work is done on two axes, `along` the flow and `across` it.
"""

from bisect import bisect, insort
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import accumulate, pairwise
from math import copysign, inf
from typing import NamedTuple

import networkx as nx

Edge = tuple[str, str]
Point = tuple[float, float]

_BOX_GAP, _LANE_GAP = 18, 9
_RANK_GAP, _WIDEST_RANK_GAP = 44, 150
_BACK_OFFSET = 22
_PAGE = 1100
_FOLD = 700
"""How much of a broad picture a notebook shows before it is scrolled."""


class Box(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Layout(NamedTuple):
    boxes: dict[str, Box]
    routes: dict[Edge, list[Point]]
    """From source to target. The line leaves and meets each point in the direction of the flow."""
    width: float
    height: float
    down: bool


@dataclass(eq=False, slots=True)
class _Slot:
    """A box, or with no size a lane."""

    rank: int
    length: float = 0
    breadth: float = 0
    across: float = 0
    before: list["_Slot"] = field(default_factory=list)
    after: list["_Slot"] = field(default_factory=list)


@lru_cache(maxsize=2)  # a live view redraws the same shape many times
def layout(named_sizes: tuple[tuple[str, Point], ...], edges: tuple[Edge, ...], down: bool | None) -> Layout:
    """By default it flows right, unless that overruns a page and down is narrower.

    An edge from a box to itself gets room beside the box, but no route.
    """
    sizes = dict(named_sizes)
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from(sizes)
    graph.add_edges_from(edges)
    loops = list(nx.selfloop_edges(graph))
    graph.remove_edges_from(loops)
    levels = list(nx.topological_generations(_without_cycles(graph)))
    if down is None:
        pitch = max((width for width, _ in sizes.values()), default=0) + _RANK_GAP
        down = len(levels) * pitch > _PAGE and 1.5 * max(map(len, levels)) <= len(levels)

    def turned(along: float, across: float) -> Point:
        return (across, along) if down else (along, across)

    slots = {id: _Slot(rank, *turned(*sizes[id])) for rank, level in enumerate(levels) for id in level}
    for id, _ in loops:
        slots[id].breadth += 2 * _BOX_GAP
    chains = _chains(list(graph.edges), slots)
    ranks = _order([slot for slot in slots.values() if slot.rank == 0], len(levels))
    _place(ranks)
    breadth = _close_up(ranks)
    if ranks and ranks[0][0].across > _FOLD:
        _align_starts(ranks)
        breadth = _close_up(ranks)
    bands = _bands(ranks)

    boxes = {
        id: Box(*turned(bands[slot.rank][0], slot.across - turned(*sizes[id])[1] / 2), *sizes[id])
        for id, slot in slots.items()
    }
    routes = {}
    for edge, chain in chains.items():
        back = chain[0] is not slots[edge[0]]
        points = [turned(*point) for point in _route(chain, bands, aside=back)]
        routes[edge] = points[::-1] if back else points
    return Layout(boxes, routes, *turned(bands[-1][1] if bands else 0, breadth), down)


def _without_cycles(graph: "nx.DiGraph[str]") -> "nx.DiGraph[str]":
    """Turns round the edges that a depth-first search finds leading back."""
    finished = {id: index for index, id in enumerate(nx.dfs_postorder_nodes(graph))}
    forward: nx.DiGraph[str] = nx.DiGraph()
    forward.add_nodes_from(graph)
    forward.add_edges_from((a, b) if finished[a] > finished[b] else (b, a) for a, b in graph.edges)
    return forward


def _chains(edges: list[Edge], slots: Mapping[str, _Slot]) -> dict[Edge, list[_Slot]]:
    """The slots that each edge passes, by rank. Long edges share lanes at whichever end has more of them."""
    long = [(a, b) for a, b in edges if slots[b].rank - slots[a].rank > 1]
    leaving, arriving = Counter(a for a, _ in long), Counter(b for _, b in long)
    lanes: dict[tuple[str, bool], dict[int, _Slot]] = {}
    links: set[tuple[_Slot, _Slot]] = set()
    chains = {}
    for a, b in edges:
        first, last = slots[a], slots[b]
        trunk = lanes.setdefault((a, True) if leaving[a] >= arriving[b] else (b, False), {})
        if first.rank > last.rank:
            first, last, trunk = last, first, {}
        crossed = range(first.rank + 1, last.rank)
        trunk.update((rank, _Slot(rank)) for rank in crossed if rank not in trunk)
        chain = chains[a, b] = [first, *map(trunk.__getitem__, crossed), last]
        for link in pairwise(chain):
            if link not in links:
                links.add(link)
                link[0].after.append(link[1])
                link[1].before.append(link[0])
    return chains


def _sweeps(ranks: list[list[_Slot]]) -> int:
    """Large graphs get fewer rounds, to stay quick."""
    return max(1, min(8, 12_000 // max(1, sum(map(len, ranks)))))


def _mean(slots: Sequence[_Slot], default: float) -> float:
    return sum([slot.across for slot in slots]) / len(slots) if slots else default


def _order(roots: list[_Slot], depth: int) -> list[list[_Slot]]:
    """Sorts each rank by its neighbours' mean position, and keeps the order with the fewest crossings."""

    def number(rank: list[_Slot]) -> None:
        for index, slot in enumerate(rank):
            slot.across = (index + 0.5) / len(rank)

    ranks = [roots] if depth else []
    while len(ranks) < depth:
        ranks.append(list(dict.fromkeys(after for slot in ranks[-1] for after in slot.after)))
    for rank in ranks:
        number(rank)
    best, fewest = [list(rank) for rank in ranks], _crossings(ranks)
    for _ in range(_sweeps(ranks) if fewest else 0):
        for rank in ranks[-2::-1]:
            rank.sort(key=lambda slot: _mean(slot.after, slot.across))
            number(rank)
        for rank in ranks[1:]:
            rank.sort(key=lambda slot: _mean(slot.before, slot.across))
            number(rank)
        if (crossings := _crossings(ranks)) < fewest:
            best, fewest = [list(rank) for rank in ranks], crossings
    return best


def _crossings(ranks: list[list[_Slot]]) -> int:
    total = 0
    for rank in ranks:
        seen: list[float] = []
        for slot in rank:
            for end in sorted([after.across for after in slot.after]):
                total += len(seen) - bisect(seen, end)
                insort(seen, end)
    return total


def _gap(first: _Slot, second: _Slot) -> float:
    """The least distance between the centres of two neighbours."""
    return (first.breadth + second.breadth) / 2 + (_BOX_GAP if first.breadth or second.breadth else _LANE_GAP)


def _place(ranks: list[list[_Slot]]) -> None:
    """Pulls each slot towards its neighbours in other ranks."""
    offsets = [list(accumulate((_gap(*pair) for pair in pairwise(rank)), initial=0.0)) for rank in ranks]
    rows = list(zip(ranks, offsets, strict=True))
    for rank, offset in rows:
        _settle(rank, offset, [0] * len(rank))
    for _ in range(_sweeps(ranks)):
        for rank, offset in rows[1:]:
            _settle(rank, offset, [_pull(slot, slot.before) for slot in rank])
        for rank, offset in rows[-2::-1]:
            _settle(rank, offset, [_mean(slot.after or slot.before, slot.across) for slot in rank])
    for rank in ranks[1:]:
        _straighten(rank)


def _close_up(ranks: list[list[_Slot]]) -> float:
    """Removes the empty strips between parts that drifted apart. Returns the breadth of the whole."""
    slots = sorted((slot for rank in ranks for slot in rank), key=lambda slot: slot.across - slot.breadth / 2)
    reaches = [(slot.across - slot.breadth / 2, slot.across + slot.breadth / 2, slot) for slot in slots]
    shift = far = reaches[0][0] if reaches else 0
    for low, high, slot in reaches:
        shift += max(0, low - far - _BOX_GAP)
        far = max(far, high)
        slot.across = round(slot.across - shift, 1)
    return far - shift


def _align_starts(ranks: list[list[_Slot]]) -> None:
    """Centred on a broad rank, the first ones would lie out of sight, and the picture would open on nothing."""
    for rank in ranks:
        shift = rank[0].across - rank[0].breadth / 2
        for slot in rank:
            slot.across = round(slot.across - shift, 1)


def _pull(slot: _Slot, neighbours: list[_Slot]) -> float:
    """A lane follows its own trunk; a box, the other boxes before any lane."""
    alike = [other for other in neighbours if bool(other.breadth) == bool(slot.breadth)]
    return _mean(alike or neighbours, slot.across)


def _settle(rank: list[_Slot], offsets: list[float], wishes: Sequence[float]) -> None:
    """The positions nearest to `wishes` that keep order and gaps: slots that collide move as one block."""
    blocks: list[tuple[float, int]] = []
    for wish, offset in zip(wishes, offsets, strict=True):
        total, size = wish - offset, 1
        while blocks and blocks[-1][0] / blocks[-1][1] > total / size:
            more, others = blocks.pop()
            total, size = total + more, size + others
        blocks.append((total, size))
    shifts = (total / size for total, size in blocks for _ in range(size))
    for slot, offset, shift in zip(rank, offsets, shifts, strict=True):
        slot.across = offset + shift


def _straighten(rank: list[_Slot]) -> None:
    """Lines each slot up with what leads to it, as far as its neighbours leave room."""
    for index in (*range(len(rank)), *reversed(range(len(rank)))):
        slot = rank[index]
        low = rank[index - 1].across + _gap(rank[index - 1], slot) if index else -inf
        high = rank[index + 1].across - _gap(slot, rank[index + 1]) if index + 1 < len(rank) else inf
        slot.across = max(low, min(high, _pull(slot, slot.before)))


def _bands(ranks: list[list[_Slot]]) -> list[Point]:
    """Where each rank begins and ends. Steep edges get more room to bend."""
    bands, start = [], 0.0
    for rank in ranks:
        end = start + max(slot.length for slot in rank)
        bands.append((start, end))
        climb = max((abs(slot.across - after.across) for slot in rank for after in slot.after), default=0)
        start = end + round(min(_WIDEST_RANK_GAP, _RANK_GAP + climb / 10))
    return bands


def _route(chain: list[_Slot], bands: list[Point], *, aside: bool) -> list[Point]:
    """`aside` moves the two ends off centre, clear of the edges that lead the other way."""
    first, last = chain[0], chain[-1]
    across = [slot.across for slot in chain]
    if aside:
        side = copysign(_BACK_OFFSET, across[1] - across[0])
        across[0] += side
        across[-1] += copysign(_BACK_OFFSET, across[-2] - across[-1]) if chain[2:] else side
    points = [(bands[first.rank][0] + first.length, across[0])]
    for rank, (here, there) in enumerate(pairwise(across), first.rank):
        if here != there:
            points += [(bands[rank][1], here), (bands[rank + 1][0], there)]
    points.append((bands[last.rank][0], across[-1]))
    return list(dict.fromkeys(points))
