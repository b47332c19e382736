"""Caps on calls, tokens and cost that hold however many calls run at once.

A call takes a hold for its estimated size before it begins, against its own run and every run around it.
"""

import threading
from collections.abc import Iterable
from math import inf

from planner_agent.errors import SetupError
from planner_agent.events import Event
from planner_agent.limits import Limits, Price
from planner_agent.runtime.io import IO, Signal

_NAMES = ("max_model_calls", "max_tokens", "max_cost")
_KEPT_FOR_ANSWER = 0.15
_FIRST_GUESS = 128  # output tokens, until a longer reply has been seen
_lock = threading.RLock()
_Amount = tuple[float, float, float]


class Unfinishable(Exception):
    """Work ends for a reason that no re-plan mends: a limit was reached, or the provider is down."""


class OverBudget(Unfinishable):
    pass


def estimate_tokens(text: str) -> int:
    return len(text.encode(errors="replace")) // 3 + 1  # on the high side, for English and for Korean


def cost_of(price: Price | None, input_tokens: int, output_tokens: int) -> float | None:
    return None if price is None else (input_tokens * price[0] + output_tokens * price[1]) / 1e6


class Budget:
    def __init__(self, limits: Limits, parent: "Budget | None", past: Iterable[Event] = ()) -> None:
        self.limits = limits
        self.chain: list[Budget] = [self, *(parent.chain if parent else ())]
        self.changed: Signal = parent.changed if parent else Signal()
        self.caps = [getattr(limits, name) or inf for name in _NAMES]
        self.spent, self.held = [0.0] * 3, [0.0] * 3
        self.longest_reply = _FIRST_GUESS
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

    # Where a subtask runs in another process, these two reach the run that it belongs to.

    def reserve(self, hold: "Hold", output_tokens: int, may_wait: bool) -> bool:
        return True

    def release(self, hold: "Hold", spent: _Amount) -> None:
        pass


def _add(total: list[float], amount: _Amount, sign: int = 1) -> None:
    for n, part in enumerate(amount):
        total[n] += sign * part


class Hold:
    """One model call's claim. Only the call that writes the answer (`last`) may use what is kept back."""

    def __init__(self, budget: Budget, model: str, input_tokens: int, last: bool = False) -> None:
        self._budget, self.model, self.input_tokens, self._last = budget, model, input_tokens, last
        self._price = budget.price(model)
        self._amount: _Amount = (0, 0, 0)
        self._output = 0

    def _size(self, input_tokens: int, output_tokens: int) -> _Amount:
        return 1, input_tokens + output_tokens, cost_of(self._price, input_tokens, output_tokens) or 0

    def _replace(self, amount: _Amount) -> None:
        for budget in self._budget.chain:
            _add(budget.held, self._amount, -1)
            _add(budget.held, amount)
        self._amount = amount

    def claim(self, output_tokens: int, may_wait: bool = False) -> bool:
        """Hold room for this much output. False if it would fit once other calls have settled."""
        if not self._budget.chain[-1].reserve(self, output_tokens, may_wait):
            return False
        amount = self._size(self.input_tokens, output_tokens)
        with _lock:
            for budget in self._budget.chain:
                for n, cap in enumerate(budget.caps):
                    room = cap
                    if not (self._last and budget is self._budget):
                        room = max(cap - 1, 1) if n == 0 else cap * (1 - _KEPT_FOR_ANSWER)
                    if budget.spent[n] + budget.held[n] - self._amount[n] + amount[n] <= room:
                        continue
                    if may_wait and budget.spent[n] + amount[n] <= room and budget.held[0]:
                        return False
                    raise OverBudget(f"The limit {_NAMES[n]}={cap:g} was reached.")
            self._replace(amount)
            self._output = output_tokens
        return True

    async def take(self, io: IO) -> None:
        guess = _FIRST_GUESS if self._last else self._budget.longest_reply
        await io.until(lambda: self.claim(guess, may_wait=True), self._budget.changed)

    def grow(self, output_tokens: int) -> None:
        """Follow a reply as it streams. Raises once it has outgrown the budget."""
        if output_tokens > self._output:
            self.claim(output_tokens + 16)

    def release(self, spent: _Amount = (0, 0, 0)) -> None:
        with _lock:
            self._replace((0, 0, 0))
            for budget in self._budget.chain:
                _add(budget.spent, spent)
        self._budget.changed.notify()
        self._budget.chain[-1].release(self, spent)

    def abandon(self) -> None:
        """The call was cut short. The provider may bill it, so the estimate counts."""
        self.release(self._amount)

    def settle(self, input_tokens: int | None, output_tokens: int | None) -> float | None:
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
        self.release(self._size(input_tokens, output_tokens))
        return cost_of(self._price, input_tokens, output_tokens)
