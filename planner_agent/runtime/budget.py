"""Caps on calls, tokens and cost that hold however many calls run at once.

A call takes a hold for its estimated size before it begins, against its own run and every run around it.
"""

import threading
from collections.abc import Iterable, Mapping
from math import inf
from typing import Any, Protocol

from planner_agent.concurrency.scope import Scope, Signal
from planner_agent.errors import SetupError
from planner_agent.events import Event
from planner_agent.limits import Limits, Price

Amount = tuple[float, float, float]
"""Calls, tokens and cost."""

_LIMIT_NAMES = ("max_model_calls", "max_tokens", "max_cost")
_CALLS = 0  # the place of the calls in an amount
_NOTHING: Amount = (0, 0, 0)
_KEPT_FOR_ANSWER = 0.15
_FIRST_GUESS = 128  # output tokens, until a longer reply has been seen
# What Anthropic charges for a write to its cache, as a multiple of the price of input.
_CACHE_WRITES = {"cache_creation": 1.25, "ephemeral_5m_input_tokens": 1.25, "ephemeral_1h_input_tokens": 2}
_lock = threading.RLock()


class Unfinishable(Exception):
    """Work ends for a reason that no re-plan mends: a limit was reached, or the provider is down."""


class OverBudget(Unfinishable):
    pass


class BudgetCoordinator(Protocol):
    """The budget of the run that a subtask belongs to, as seen from another process."""

    def reserve(self, hold: "Hold", output_tokens: int, may_wait: bool) -> bool:
        """As `Hold.claim`."""

    def release(self, hold: "Hold", spent: Amount) -> None: ...


def estimate_tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // 3 + 1  # on the high side, for English and for Korean


def cost_of(
    price: Price | None, input_tokens: int, output_tokens: int, details: Mapping[str, Any] | None = None
) -> float | None:
    """`details` are LangChain's `input_token_details`, whose counts are part of `input_tokens`."""
    if price is None:
        return None
    fresh, output, *cached = price
    cost = input_tokens * fresh + output_tokens * output
    for kind, tokens in (details or {}).items():
        if kind.endswith("cache_read") and cached:  # OpenAI puts the service tier before it
            cost += (tokens or 0) * (cached[0] - fresh)
        elif kind in _CACHE_WRITES:
            written = cached[1] if len(cached) > 1 else fresh * _CACHE_WRITES[kind]
            cost += (tokens or 0) * (written - fresh)
    return cost / 1e6


class Budget:
    def __init__(
        self,
        limits: Limits,
        parent: "Budget | None" = None,
        past: Iterable[Event] = (),
        coordinator: BudgetCoordinator | None = None,
    ) -> None:
        self.limits = limits
        self.chain: list[Budget] = [self, *(parent.chain if parent else ())]
        """This budget and those around it, from the inside out."""
        self.changed: Signal = parent.changed if parent else Signal()
        self.coordinator: BudgetCoordinator | None = parent.coordinator if parent else coordinator
        self.caps = [getattr(limits, name) or inf for name in _LIMIT_NAMES]
        self.spent, self.held = [0.0] * 3, [0.0] * 3
        self.longest_reply = _FIRST_GUESS
        self.has_refused = False
        """Whether a call under it has found no room."""
        for event in past:
            if event["type"] == "model_called" and not event["cached"]:
                tokens = (event["input_tokens"] or 0) + (event["output_tokens"] or 0)
                _add(self.spent, (1, tokens, event["cost"] or 0))

    @property
    def metered(self) -> bool:
        """Whether the size of a call matters."""
        return any(budget.limits.max_tokens or budget.limits.max_cost for budget in self.chain)

    def price(self, model: str) -> Price | None:
        price = next(filter(None, (budget.limits.price(model) for budget in self.chain)), None)
        if price is None and any(budget.limits.max_cost for budget in self.chain):
            raise SetupError(
                f"max_cost needs the price of {model!r}: pass Limits(prices={{{model!r}: (input, output)}}), "
                "each for a million tokens."
            )
        return price


def _add(total: list[float], amount: Amount, sign: int = 1) -> None:
    for n, part in enumerate(amount):
        total[n] += sign * part


class Hold:
    """One model call's claim. Only the call that writes the answer (`last`) may use what is kept back."""

    def __init__(self, budget: Budget, model: str, input_tokens: int, last: bool = False) -> None:
        self._budget, self.model, self.input_tokens, self._last = budget, model, input_tokens, last
        self._price = budget.price(model)
        self._amount = _NOTHING
        self._output = 0

    def _size(self, input_tokens: int, output_tokens: int) -> Amount:
        return 1, input_tokens + output_tokens, cost_of(self._price, input_tokens, output_tokens) or 0

    def _replace(self, amount: Amount) -> None:
        for budget in self._budget.chain:
            _add(budget.held, self._amount, -1)
            _add(budget.held, amount)
        self._amount = amount

    def _room(self, budget: Budget, part: int) -> float:
        cap: float = budget.caps[part]
        if self._last and budget is self._budget:
            return cap
        if part == _CALLS:
            return max(cap - 1, 1)
        return cap * (1 - _KEPT_FOR_ANSWER)

    def claim(self, output_tokens: int, may_wait: bool = False) -> bool:
        """Hold room for this much output. False if it would fit once other calls have settled."""
        coordinator = self._budget.coordinator
        if coordinator and not coordinator.reserve(self, output_tokens, may_wait):
            self._budget.changed.notify()  # so that a waiting call asks again
            return False
        amount = self._size(self.input_tokens, output_tokens)
        with _lock:
            for budget in self._budget.chain:
                for part, cap in enumerate(budget.caps):
                    room = self._room(budget, part)
                    held_by_others = budget.held[part] - self._amount[part]
                    if budget.spent[part] + held_by_others + amount[part] <= room:
                        continue
                    if may_wait and budget.held[_CALLS] and budget.spent[part] + amount[part] <= room:
                        return False
                    for each in self._budget.chain:
                        each.has_refused = True
                    raise OverBudget(f"The limit {_LIMIT_NAMES[part]}={cap:g} was reached.")
            self._replace(amount)
            self._output = output_tokens
        return True

    async def take(self, scope: Scope) -> None:
        guess = _FIRST_GUESS if self._last else self._budget.longest_reply
        await scope.until(lambda: self.claim(guess, may_wait=True), self._budget.changed)

    def grow(self, output_tokens: int) -> None:
        """Follow a reply as it streams. Raises once it has outgrown the budget."""
        if output_tokens > self._output:
            self.claim(output_tokens + 16)

    def release(self, spent: Amount = _NOTHING) -> None:
        with _lock:
            self._replace(_NOTHING)
            for budget in self._budget.chain:
                _add(budget.spent, spent)
        self._budget.changed.notify()
        if coordinator := self._budget.coordinator:
            coordinator.release(self, spent)

    def abandon(self) -> None:
        """The call was cut short. The provider may bill it, so the estimate counts."""
        self.release(self._amount)

    def settle(
        self, input_tokens: int | None, output_tokens: int | None, details: Mapping[str, Any] | None
    ) -> float | None:
        """Charge the reported usage, or the estimate where there is none. Gives the cost."""
        if input_tokens is None or output_tokens is None:
            self.abandon()
            if any(budget.limits.max_cost for budget in self._budget.chain):
                raise SetupError(
                    f"max_cost cannot be kept, because {self.model!r} reports no token usage. "
                    "Turn usage on at the server, or use max_model_calls."
                )
            return None
        self._budget.longest_reply = max(self._budget.longest_reply, output_tokens)
        cost = cost_of(self._price, input_tokens, output_tokens, details)
        self.release((1, input_tokens + output_tokens, cost or 0))
        return cost
