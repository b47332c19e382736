"""Work that runs again, after a patch or a `rerun`: whether each of its calls with effects is made again.

A subtask that has already acted can go wrong in two ways: it may repeat an effect, or take an old outcome for a call
whose world has changed. Where the ledger cannot tell which would be right, the call is *held* until a patch says.
"""

from collections.abc import Callable, Collection, Mapping, Set
from dataclasses import dataclass
from typing import Protocol

from planner_agent.facts import Directive
from planner_agent.plan.names import statement_of
from planner_agent.results import owner_of
from planner_agent.runtime.ledger import EARLIER_RUN, KEPT, Entry, Ledger
from planner_agent.runtime.same_item import alike, comparable, same_as
from planner_agent.storage.records import Intent
from planner_agent.text import call_text

Beside = Callable[[Intent, Intent], bool]
"""Whether two calls of one attempt come from subtasks of a nested plan that run in parallel."""


class PlanView(Protocol):
    """What these rules need to know of the plan."""

    @property
    def retired(self) -> Collection[str]:
        """The attempts that a revision has taken out of the plan."""

    def directive(self, subtask: str, line: str) -> Directive | None: ...

    def has(self, subtask: str) -> bool: ...

    def lines(self, subtask: str) -> Set[str]:
        """Those of a fan-out's present items."""

    def first_lines(self, subtask: str) -> Set[str]:
        """Those of its items when a patch first wrote it again."""

    def ancestors(self, subtask: str) -> Collection[str]: ...

    def sources(self, item: str) -> Mapping[str, str]:
        """For an item of chained fan-outs: by each earlier fan-out, the one line that it comes from."""

    def stand_ins(self, subtask: str) -> Collection[str]:
        """The subtasks that make the calls of its fallback."""

    def are_side_by_side(self, first: str, second: str) -> bool:
        """Whether nothing orders the attempt with the second key after that with the first."""


@dataclass(frozen=True)
class Held:
    why: str


def earlier_calls(ledger: Ledger, plan: PlanView, intent: Intent) -> list[Entry]:
    """What earlier attempts at the same work began, and no later call has used up."""
    entries = [entry for entry in ledger.of_line(intent.line) if entry.intent.attempt != intent.attempt]
    if plan.retired or ledger.has_inherited:
        others = (entry for entry in ledger.of_identity(intent.identity) if entry.intent.line != intent.line)
        entries += [entry for entry in others if _may_have_moved(plan, entry.intent, intent)]
        entries = entries or _for_the_item_in_another_form(ledger, plan, intent)
    return [entry for entry in entries if entry.reused_by is None]


def _for_the_item_in_another_form(ledger: Ledger, plan: PlanView, intent: Intent) -> list[Entry]:
    """A partly failed fan-out may be written again over other items, such as ids in place of the orders."""
    earlier = [entry for line in _lines_gone(ledger, plan, intent) for entry in _of_its_tool(ledger, line, intent)]
    if not earlier:
        return []
    same = (earlier[n] for n in same_as(comparable(intent), [entry.arguments for entry in earlier]))
    return sorted((entry for entry in same if _has_worked(plan, entry, intent)), key=lambda entry: entry.number)


def _like_an_item_that_worked(ledger: Ledger, plan: PlanView, intent: Intent) -> Held | None:
    """The likeness may be chance, as of an equal amount. So the earlier call never stands in, even with `keep`."""
    owner = owner_of(intent.subtask)
    first_lines = plan.first_lines(owner)
    gone = _lines_gone(ledger, plan, intent) if first_lines else set()
    if intent.line in first_lines:  # the others of that list are surely other items
        gone -= first_lines
    if not gone:
        return None
    earlier = [entry for line in sorted(gone) for entry in _of_its_tool(ledger, line, intent)]
    first = [entry.arguments for line in first_lines for entry in _of_its_tool(ledger, line, intent)[:1]]
    for entry in (earlier[n] for n in alike(comparable(intent), [each.arguments for each in earlier], first)):
        if _has_worked(plan, entry, intent) and ledger.was_made(entry):
            return Held(
                f"It has already called {call_text(entry.intent.call)}, and {call_text(intent.call)} may be for the "
                f"same item. keep({owner}) leaves it unmade. If it is needed, give it a new line."
            )
    return None


def _of_its_tool(ledger: Ledger, line: str, intent: Intent) -> list[Entry]:
    return [entry for entry in ledger.of_line(line) if entry.intent.call.name == intent.call.name]


def _has_worked(plan: PlanView, earlier: Entry, intent: Intent) -> bool:
    """Whether its item was done when a patch wrote the partly failed fan-out again."""
    return plan.directive(owner_of(intent.subtask), earlier.intent.line) == "listed"


def _lines_gone(ledger: Ledger, plan: PlanView, intent: Intent) -> set[str]:
    """For an item's call: the lines of its fan-out that have made calls, and whose items the list no longer has."""
    owner = owner_of(intent.subtask)
    return ledger.lines(owner) - plan.lines(owner) if _is_item(intent) else set()


def _may_have_moved(plan: PlanView, earlier: Intent, intent: Intent) -> bool:
    """Whether an identical call on another line may be the same work. That of a line still in the plan is its own."""
    if not _is_past(plan, earlier):
        return False
    owner = owner_of(earlier.subtask)
    # A line that is reworded may hand its call to a helper, or take it back.
    if statement_of(owner) == statement_of(owner_of(intent.subtask)) or not plan.has(owner):
        return True
    directive = plan.directive(owner, earlier.line)
    return directive == "written" or (directive == "listed" and earlier.line not in plan.lines(owner))


def _is_past(plan: PlanView, earlier: Intent) -> bool:
    if earlier.attempt == KEPT:  # its result stands until a patch takes its line out
        owner = owner_of(earlier.subtask)
        if _is_item(earlier):
            return earlier.line not in plan.lines(owner)
        return not plan.has(owner) or plan.directive(owner, earlier.line) == "written"
    return earlier.attempt in plan.retired or earlier.attempt.startswith(EARLIER_RUN)


def decide(ledger: Ledger, plan: PlanView, intent: Intent, edited: bool, beside: Beside) -> Entry | Held | None:
    """The earlier call that stands in for this one, or why it is held. None means that it is made.

    `edited` says that a person has written the call's arguments.
    """
    directive = plan.directive(owner_of(intent.subtask), intent.line)
    if directive == "redo":
        return None
    if directive == "keep" and (held := _used_up_for_another(ledger, intent)):
        return held
    earlier = earlier_calls(ledger, plan, intent)
    is_new = not (edited or any(map(ledger.was_made, earlier)))
    if is_new and (held := _like_an_item_that_worked(ledger, plan, intent)):
        return held
    if not earlier:
        return _in_place_of_another_item(ledger, plan, intent) if directive in (None, "keep") and not edited else None
    same_tool = [entry for entry in earlier if entry.intent.call.name == intent.call.name]
    made = [entry for entry in same_tool if ledger.was_made(entry)]
    identical = [entry for entry in made if entry.intent.identity == intent.identity]
    if directive == "keep" and made:
        return (identical or made)[0]
    if directive == "format 1":
        return next(iter(identical), None)
    same = [entry for entry in earlier if entry.intent.identity == intent.identity]
    if same and not identical and ledger.standing(same[-1]) == "in_doubt":  # it was waived, by giving its output
        return _held(intent, same[-1], "that call may have taken effect")
    if same and not identical and _fallback_has_acted(ledger, plan, same[-1]):
        return same[-1]  # if it succeeded this time, both it and its fallback would have acted
    if same and not made and directive != "written" and _worker_has_acted(ledger, earlier, same[-1]):
        return same[-1]
    if identical and ledger.standing(identical[-1]) == "error":
        return _held(intent, identical[-1], "that failed after it had acted")
    if identical:
        fresh = (entry for entry in identical if not _is_outdated(ledger, plan, entry, intent, beside))
        return next(fresh, None) or _held(intent, identical[0], "an effect that it depends on has been made since")
    doubtful = [entry for entry in same_tool if ledger.standing(entry) == "in_doubt" and not entry.intent.waived]
    if intent.is_a_whole_worker:
        # Its task is only words, so to reword it says nothing of a doubt, and to copy it out nothing of new inputs.
        if doubtful:
            return _held(intent, doubtful[0], "that call is in doubt")
        if any(entry.intent.call.args.get("task") == intent.call.args["task"] for entry in made):
            return _held(intent, made[0], "it would now work on other inputs")
    has_worked = any(_has_worked(plan, entry, intent) for entry in made)
    if (directive == "written" and not has_worked) or edited:
        return None
    if others := made or doubtful:
        return _held(intent, others[0], f"it would now be called with other arguments, as {call_text(intent.call)}")
    return None


def _used_up_for_another(ledger: Ledger, intent: Intent) -> Held | None:
    """`keep` has let this very call stand in for another one. To make it now would repeat it, and lose the other."""
    for entry in ledger.of_identity(intent.identity):
        if entry.intent.is_swapped and entry.intent.attempt == intent.attempt:
            return Held(
                f"It has already called {call_text(intent.call)}, and now asks for that and for a call that it has "
                f"not made, so `keep` cannot say which is meant. Write what is left to do as a new subtask."
            )
    return None


def _fallback_has_acted(ledger: Ledger, plan: PlanView, earlier: Entry) -> bool:
    """Whether the call failed, and its fallback for the same item has acted in its place."""
    if ledger.standing(earlier) != "error":
        return False
    failed = earlier.intent
    calls = (entry for id in plan.stand_ins(owner_of(failed.subtask)) for entry in ledger.of_subtask(id))
    fallbacks = [entry for entry in calls if _position(entry.intent.subtask) == _position(failed.subtask)]
    # A nested plan is written afresh each time, so its fallbacks have said what they stood for.
    fallbacks += [entry for entry in ledger.of_line(failed.line) if failed.identity in (entry.intent.instead_of or ())]
    return any(
        entry.reused_by is None and _is_past(plan, entry.intent) and _may_have_acted(ledger, entry)
        for entry in fallbacks
    )


def _worker_has_acted(ledger: Ledger, earlier: list[Entry], first: Entry) -> bool:
    """Whether a first call failed in the run before a `rerun`, and its worker may have done the job in another way."""
    failed = first.intent
    if ledger.standing(first) != "error" or failed.step or not failed.attempt.startswith(EARLIER_RUN):
        return False
    return any(each.intent.attempt == failed.attempt and each.intent.step and ledger.was_made(each) for each in earlier)


def failures_made_up_for(ledger: Ledger, plan: PlanView, subtask: str) -> list[str]:
    """The identities of the failed calls for which this subtask, or item, is the fallback."""
    tried = (id for id in ledger.subtasks() if owner_of(subtask) in plan.stand_ins(id))
    return [
        entry.intent.identity
        for id in tried
        for entry in ledger.of_subtask(id)
        if _position(entry.intent.subtask) == _position(subtask) and ledger.standing(entry) == "error"
    ]


def _position(subtask: str) -> str:
    """`[2]` for `pay[2]`, and nothing for a subtask that is no item."""
    return subtask.removeprefix(owner_of(subtask))


def _in_place_of_another_item(ledger: Ledger, plan: PlanView, intent: Intent) -> Held | None:
    """A new item may be an old one that has been corrected upstream, if a call was made for one that is now gone."""
    owner = owner_of(intent.subtask)
    if not (plan.retired or ledger.has_inherited):
        return None
    for line in _lines_gone(ledger, plan, intent):
        for entry in ledger.of_line(line):
            if entry.intent.call.name == intent.call.name and entry.reused_by is None and ledger.was_made(entry):
                return Held(
                    f"It has already called {call_text(entry.intent.call)} for an item that its list no longer has, "
                    f"and this new item may be that one, changed. To make the calls of the new items, a patch must "
                    f"write {owner} again."
                )
    return None


def left_undone(ledger: Ledger, plan: PlanView, attempt: str, subtask: str, line: str) -> Held | None:
    """Why a finished attempt cannot rely on what it reused: an earlier one called on, then off, and it only on."""
    if plan.directive(owner_of(subtask), line) in ("keep", "format 1"):
        return None
    entries = ledger.of_line(line)
    own = [entry for entry in entries if entry.intent.attempt == attempt]
    called_anew = {entry.intent.call.name for entry in own if _changed_the_world(ledger, entry)}
    for source in (entry for entry in entries if entry.reused_by in own):
        tool = source.intent.call.name
        for other in entries:
            follows = other.intent.attempt == source.intent.attempt and other.intent.step > source.intent.step
            stands = other.intent.call.name == tool and other.reused_by is None and ledger.was_made(other)
            if follows and stands and tool not in called_anew:
                return _held(own[0].intent, source, "it then made another call of that tool, but has not this time")
    return None


def _is_outdated(ledger: Ledger, plan: PlanView, earlier: Entry, intent: Intent, beside: Beside) -> bool:
    """Whether an effect that the call depends on has been made since the earlier one."""
    for entry in ledger.of_line(intent.line):
        if entry.intent.attempt == earlier.intent.attempt:
            came_later = entry.intent.step > earlier.intent.step
            if came_later and entry.reused_by and not beside(entry.reused_by.intent, intent):
                return True  # they would be reused out of order
        elif ledger.is_since(entry, earlier) and _changed_the_world(ledger, entry):
            is_same_step = entry.intent.attempt == intent.attempt and entry.intent.step == intent.step
            if not (is_same_step or beside(entry.intent, intent)):
                return True
    owner, sources = owner_of(intent.subtask), plan.sources(intent.subtask)
    before = [ledger.of_line(sources[id]) if id in sources else ledger.of_subtask(id) for id in plan.ancestors(owner)]
    if earlier.intent.line != intent.line:
        before.append(ledger.of_line(earlier.intent.line))
    if (earlier_owner := owner_of(earlier.intent.subtask)) != owner:
        # Nothing says what the call depended on in its old place, so any effect since may have undone it.
        before += [ledger.of_subtask(id) for id in ledger.subtasks() if id not in (owner, earlier_owner)]
    later = (entry for entries in before for entry in entries if ledger.is_since(entry, earlier))
    return any(_changed_the_world(ledger, entry) for entry in later)


def _changed_the_world(ledger: Ledger, entry: Entry) -> bool:
    return entry.intent.reuses is None and _may_have_acted(ledger, entry)


def _may_have_acted(ledger: Ledger, entry: Entry) -> bool:
    return ledger.standing(entry) in ("running", "in_doubt") or ledger.was_made(entry)


def _is_item(intent: Intent) -> bool:
    return owner_of(intent.subtask) != intent.subtask


def _held(intent: Intent, earlier: Entry, because: str) -> Held:
    id, before = owner_of(intent.subtask), owner_of(earlier.intent.subtask)
    who = "It" if before == id else f"An earlier form of {before!r}"
    return Held(
        f"{who} has already called {call_text(earlier.intent.call)}, and {because}. A patch must say "
        f"redo({id}) to make its calls again, or keep({id}) to let the earlier ones stand. "
        f"With `rerun`, pass repeat=[{id!r}]."
    )
