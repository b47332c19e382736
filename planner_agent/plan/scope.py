"""Where in a statement the translation stands, and the order in which calls must be made."""

import ast
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import islice

from planner_agent.plan.code import ref
from planner_agent.plan.pending import Loop, Pending
from planner_agent.plan.syntax import TOO_DEEP

_MOST_NODES = 100_000  # a value is written out wherever it is used, so a few lines can make a huge one
_GROWTH = 10


@dataclass(frozen=True)
class Unusable:
    """In place of the value of a variable that may not be read here."""

    why: str


class Allowance:
    """How much code a reply may come to. Conditions and lambdas are copied to wherever they hold, and can multiply."""

    def __init__(self) -> None:
        self._nodes = _MOST_NODES

    def earn(self, written: ast.AST) -> None:
        self._nodes += _GROWTH * sum(1 for _ in ast.walk(written))

    def spend(self, trees: Iterable[ast.AST]) -> None:
        for tree in trees:
            self._nodes -= sum(1 for _ in islice(ast.walk(tree), max(self._nodes, 0) + 1))
            if self._nodes < 0:
                raise ValueError("it is too involved; give its parts lines of their own")


@dataclass
class Order:
    """A call that keeps its place waits for all calls before it, and all calls after it wait for it."""

    _fixed: list[Pending] = field(default_factory=list)
    _since: list[Pending] = field(default_factory=list)

    def add(self, call: Pending, keeps_its_place: bool) -> list[Pending]:
        """What the call must wait for."""
        if not keeps_its_place:
            self._since.append(call)
            return self._fixed
        before = self._since or self._fixed
        self._fixed, self._since = [call], []
        return before


@dataclass(frozen=True)
class Scope:
    values: dict[str, ast.expr | Unusable] = field(default_factory=dict)
    """What the statement has assigned so far. Nothing is computed: a value is the code that would give it."""
    own: frozenset[str] = frozenset()
    """The variables of the comprehensions and lambdas around this place, which stay in the code."""
    conditions: tuple[ast.expr, ...] = ()
    loop: Loop | None = None
    block: Order | None = None
    """Inside a `for` or an `if`, the order of its calls."""
    is_bare: bool = False
    """Whether the value is thrown away."""

    def assign(self, name: str, value: ast.expr) -> None:
        if next(islice(ast.walk(value), _MOST_NODES, None), None):
            raise ValueError(TOO_DEEP)
        self.values[name] = value

    def under(self, condition: ast.expr) -> "Scope":
        return replace(self, values=dict(self.values), conditions=(*self.conditions, condition))

    def with_values(self, **values: ast.expr) -> "Scope":
        return replace(self, values=self.values | values)

    def edge_to(self, other: Pending) -> ast.expr:
        """Within one loop a call waits only for its own item's."""
        return other.result if other.loop and other.loop is self.loop else ref(other.id or other.key)


def negation(condition: ast.expr) -> ast.expr:
    return ast.UnaryOp(ast.Not(), condition)
