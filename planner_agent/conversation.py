"""The planner's conversation in this turn, as the facts tell it. It only ever grows, so providers' caches hit."""

from dataclasses import dataclass, field

from planner_agent.facts import Fact, Planned, Revised, Templated


@dataclass
class Conversation:
    messages: list[str] = field(default_factory=list)
    """What follows the goal. Empty if no model wrote the plan."""
    shown: dict[str, str] = field(default_factory=dict)
    cut: set[str] = field(default_factory=set)
    effects: int = 0
    answer: str | None = None
    wants_report: bool = False
    was_too_hopeful: bool = False
    """Whether a further round has followed lines after which only the answer was to be left."""
    has_followed_up: bool = False
    """Whether the responder has made a round of its own."""
    fault: str = ""
    """What was wrong with the end of a message, which nobody has been told yet."""
    is_behind: bool = False
    """Whether the plan has been changed by someone else since the last message."""
    meant_to_call: list[str] | None = None
    hinted_at: list[str] = field(default_factory=list)

    def hear(self, fact: Fact) -> None:
        if isinstance(fact, Templated):
            self.fault = "\n".join(filter(None, [self.fault, fact.fault]))
        if not isinstance(fact, Planned | Revised):
            return
        exchange = fact.exchange
        is_round = isinstance(fact, Revised) and not fact.revision.problems
        if is_round and exchange.messages:
            self.was_too_hopeful |= self.wants_report
        elif is_round:
            self.has_followed_up = True
        self.answer, self.wants_report = exchange.answer, exchange.wants_report
        if isinstance(fact, Planned):
            self.meant_to_call, self.hinted_at = exchange.meant_to_call, exchange.hinted_at
        if not exchange.messages:
            self.is_behind |= isinstance(fact, Revised) and bool(fact.revision.patch)
            return
        if is_round:  # only a look is told of it
            self.fault = ""
        new = {id for id, key in exchange.shown.items() if self.shown.get(id) != key}
        self.messages = [*self.messages, *exchange.messages]
        self.cut = (self.cut - new) | set(exchange.cut)
        self.shown, self.effects, self.is_behind = exchange.shown, exchange.effects, exchange.was_edited
