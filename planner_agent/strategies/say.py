"""Say: how much a model favours each skill as the next step.

Chat APIs cannot score a given continuation, so the skills are put as a multiple-choice question, and the
probability of each letter is read from the reply's first token.
"""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from math import exp
from string import ascii_uppercase

from langchain_core.messages import BaseMessage

from planner_agent.models.model import Model, ModelCall
from planner_agent.models.reply import Reply
from planner_agent.runtime.run import CallContext
from planner_agent.storage.records import Key
from planner_agent.strategies.reasoning import ROLE

_GROUP = 20  # the most alternatives that OpenAI's API gives for a token
_RANKING = re.compile(r"^[ *(`]*([A-T](?:(?:[ ,>]+)[A-T]\b)*)(?:[.:)*`]| *$)", re.M)


@dataclass(frozen=True)
class Say:
    odds: dict[str, float]
    """They add up to 1, or are all 0 where the reply named no option."""
    ranked: bool
    """Whether any came from the model's stated ranking, for want of log-probabilities."""


@dataclass(frozen=True)
class Poll:
    ctx: CallContext
    model: Model
    turn: int
    prompt: Callable[[str], list[BaseMessage]]
    """Given the lettered options."""

    async def say(self, skills: Sequence[str], place: Key = ()) -> Say:
        """More skills than one question holds go in groups, and a poll of the groups' winners sets their scale."""
        if len(skills) <= _GROUP:
            return await self._ask(skills, place)
        count = -(-len(skills) // _GROUP)
        groups = await self.ctx.scope.gather(*(partial(self._ask, skills[n::count], (*place, n)) for n in range(count)))
        winners = [max(group.odds, key=group.odds.__getitem__) for group in groups]
        final = await self.say(winners, (*place, "winners"))
        odds = {
            skill: share and final.odds[winner] * share / group.odds[winner]
            for group, winner in zip(groups, winners, strict=True)
            for skill, share in group.odds.items()
        }
        return Say(_shares({skill: odds[skill] for skill in skills}), any(p.ranked for p in [*groups, final]))

    async def _ask(self, skills: Sequence[str], place: Key) -> Say:
        lettered = dict(zip(ascii_uppercase, skills, strict=False))
        options = "\n".join(f"{letter}. {skill}" for letter, skill in lettered.items())
        ask = ModelCall(
            ROLE,
            lambda scale: self.prompt(options),
            options={"logprobs": True, "top_logprobs": _GROUP} if self.model.is_openai else {},
            sample=self.turn,
        )
        reply = await self.model.ask(self.ctx, (self.turn, *place), ask)
        ranked = _ranked_letters(reply)
        likely = ranked and _first_letters(reply, lettered)  # "A drink" and "I think" name no option
        weights = likely or ranked
        return Say(_shares({skill: weights.get(letter, 0) for letter, skill in lettered.items()}), not likely)


def _first_letters(reply: Reply, letters: dict[str, str]) -> dict[str, float]:
    message = reply.message
    tokens = (message.response_metadata.get("logprobs") or {}).get("content") or []
    first = next((token for token in tokens if token["token"].strip(" \n*(`")), None)
    weights: dict[str, float] = {}
    if first and first["token"].strip(" *(`.") in letters:  # after prose, the letters' odds would mean nothing
        for option in first.get("top_logprobs") or ():
            if (letter := option["token"].strip(" *(`.")) in letters:
                weights[letter] = weights.get(letter, 0) + exp(option["logprob"])
    return weights


def _ranked_letters(reply: Reply) -> dict[str, float]:
    letters = dict.fromkeys(re.findall("[A-T]", "".join(_RANKING.findall(reply.text))))
    return {letter: 0.5**rank for rank, letter in enumerate(letters)}


def _shares(weights: dict[str, float]) -> dict[str, float]:
    total = sum(weights.values()) or 1
    return {skill: weight / total for skill, weight in weights.items()}
