"""What one call does after each failed request: wait, shrink its prompt, or give up."""

import random
from time import monotonic

from planner_agent.errors import SetupError
from planner_agent.models.faults import FIXES, Fault, Refused, retry_after
from planner_agent.models.throttle import Throttle
from planner_agent.runtime.budget import Unfinishable
from planner_agent.runtime.run import CallContext

TRIES = 8
FIRST_PAUSE = 0.2
_LONGEST_OUTAGE = 600
_SMALLEST_SCALE = 1 / 512
_MOST_STALE = 512


class Retries:
    def __init__(self, ctx: CallContext, throttle: Throttle, model: str) -> None:
        self._ctx, self._throttle, self._model = ctx, throttle, model
        self.scale = 1.0
        """By how much to shrink the data in the prompt."""
        self._stale = 0
        self._start_over()

    def _start_over(self) -> None:
        self._failures, self._since, self._successes = 0, monotonic(), self._throttle.successes

    def succeeded(self) -> None:
        self._ctx.run.unreachable.discard(id(self._throttle))

    def shrink(self) -> bool:
        self.scale /= 2
        return self.scale >= _SMALLEST_SCALE

    async def recover(self, fault: Fault, error: Exception, words: str) -> None:
        """Return when it is time to ask again. The error is never chained, since it may quote the key."""
        match fault:
            case Fault.UNREACHABLE if self._throttle.successes:  # it was there before, so it may come back
                await self._back_off(fault, error, words)
            case _ if fault in FIXES:
                raise SetupError(f"{FIXES[fault]}, then resume the run. ({self._model}: {words})")
            case Fault.OVERFLOW:
                if not self.shrink():
                    raise Unfinishable(f"The prompt does not fit the model's context. {words}")
            case Fault.REFUSED:
                raise Refused(words)
            case Fault.OTHER:
                raise Unfinishable(f"The model call failed. {words}")
            case Fault.STALE_CONNECTION if self._stale < _MOST_STALE:
                self._stale += 1  # it was pooled under an earlier event loop; each try drops one
            case _:
                await self._back_off(fault, error, words)

    async def _back_off(self, fault: Fault, error: Exception, words: str) -> None:
        run, throttle = self._ctx.run, self._throttle
        if fault is Fault.BUSY and throttle.successes > self._successes:  # busy, but serving others
            self._start_over()
        self._failures += 1
        if self._failures >= TRIES or monotonic() - self._since > _LONGEST_OUTAGE:
            run.unreachable.add(id(throttle))
        if id(throttle) in run.unreachable:
            raise Unfinishable(f"The model's provider kept failing. {words}")
        pause = retry_after(error) or random.uniform(0.5, 1) * FIRST_PAUSE * 2 ** (self._failures - 1)
        if fault is Fault.BUSY:
            throttle.back_off(pause)
        elif fault is not Fault.SILENT:  # which has been waited for already
            await self._ctx.scope.sleep(min(pause, run.time_left()))
