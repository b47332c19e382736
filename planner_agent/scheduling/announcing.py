"""The events that tell what the state machine has heard and done, so that they alone give every status."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from planner_agent.endings import ending_of
from planner_agent.facts import Drafted, Fact, Finished, Planned, Revised, Templated
from planner_agent.plan import Patch, Plan, Subtask
from planner_agent.results import Problem, SubtaskResult, is_steer, owner_of
from planner_agent.runtime.run import CallContext
from planner_agent.scheduling.attempts import Attempt, Node
from planner_agent.text import jsonable, preview

ITEM_CHARS = 200


def announce_fact(ctx: CallContext, fact: Fact) -> None:
    match fact:
        case Drafted(subtask):
            replace(ctx, subtask=subtask.id).emit("subtask_planned", spec=_dump(subtask))
        case Planned(plan):
            up_to = {"up_to": fact.up_to} if fact.up_to else {}
            ctx.emit("plan_ready", plan=_dump(plan, exclude_defaults=True), **up_to)
        case Templated(str(code)):
            ctx.emit("template_written", code=code)
        case Revised(revision):
            edited = {"edited": True} if fact.exchange.was_edited else {}
            ctx.emit("plan_revised", patch=_dump(revision.patch), problems=problems_json(revision.problems), **edited)


def problems_json(problems: list[Problem]) -> list[dict[str, Any]]:
    if is_steer(problems):  # it is short, and a person's own words
        return [problem.model_dump() for problem in problems]
    return [{**problem.model_dump(), "observation": preview(problem.observation)} for problem in problems]


class _Told(NamedTuple):
    """What the events so far show under one id."""

    attempt: Attempt | None = None
    items: int = 0
    may_grow: bool = False


class Changes(NamedTuple):
    """What a fact has done that no result reports."""

    reset: list[str]
    fanned_out: list[Node]
    found: list[tuple[Node, str]]
    """Nodes that were given an attempt which had already stopped, with the id under which that ran."""


class Announcer:
    """A revision builds the DAG afresh, and most nodes find their attempts again. Only the differences are told."""

    def __init__(self) -> None:
        self._told: dict[str, _Told] = {}
        self._first_ids: dict[Attempt, str] = {}
        self._corrected: set[str] = set()

    def follow(self, fact: Fact, touched: Sequence[Node]) -> Changes:
        """Called for every fact once it is handled, also in a replay."""
        if isinstance(fact, Planned):
            self._corrected = {id for id, result in fact.kept.items() if not result.reused}
        elif isinstance(fact, Revised):
            patch = fact.revision.patch
            self._corrected -= {*patch.redo, *(subtask.id for subtask in patch.add)}
            for id in patch.drop:
                self._told.pop(id, None)
        changes = Changes([], [], [])
        for node in touched:
            before, attempt = self._told.get(node.id, _Told()), node.attempt
            self._told[node.id] = _Told(attempt, len(node.children), node.may_grow)
            has_grown = before.may_grow and len(node.children) > before.items
            has_other_items = before.items not in (0, len(node.children)) and not has_grown
            is_reset = before.attempt not in (None, attempt) or has_other_items
            if is_reset:
                changes.reset.append(node.id)
            if node.children and (is_reset or has_grown or not before.items):
                changes.fanned_out.append(node)
            if attempt and attempt is not before.attempt:
                if attempt in self._first_ids and attempt.status not in ("pending", "running"):
                    changes.found.append((node, self._first_ids[attempt]))
                self._first_ids.setdefault(attempt, node.id)
        return changes

    def announce(self, ctx: CallContext, fact: Fact, touched: Sequence[Node], results: Sequence[SubtaskResult]) -> None:
        """First the work that has ended, then what that has changed, then what was settled without running."""
        changes, opened = self.follow(fact, touched), {node.id for node in touched}
        settled = []
        for result in results:
            if result.id in opened and result.status != "cancelled":
                settled.append(result)
            else:
                self._ended(ctx, result, fact.questions if isinstance(fact, Finished) else ())
        if changes.reset:
            ctx.emit("subtasks_reset", ids=changes.reset)
        for node in changes.fanned_out:
            replace(ctx, subtask=node.id).emit("fanned_out", items=len(node.children))
        for node, first_id in sorted(changes.found, key=lambda found: bool(found[0].children)):
            assert node.attempt
            self._ended(ctx, node.result, node.attempt.questions, kept_from=first_id)
        for result in settled:
            edited = {"edited": True} if result.id in self._corrected and result.status == "done" else {}
            self._ended(ctx, result, (), **edited)

    def _ended(self, ctx: CallContext, result: SubtaskResult, interrupts: Sequence[Any], **about: Any) -> None:
        has_not_run = result.reused or result.status == "skipped" or "kept_from" in about
        if has_not_run and owner_of(result.id) != result.id:
            about["item"] = preview(result.item, ITEM_CHARS)
        replace(ctx, subtask=result.id).emit("subtask_ended", **ending_of(result, interrupts), **about)


def _dump(model: Subtask | Plan | Patch, exclude_defaults: bool = False) -> Any:
    try:
        return jsonable(model.model_dump(exclude_defaults=exclude_defaults))
    except Exception:  # reading a literal argument runs its own code
        if isinstance(model, Subtask):
            plain = {"args": jsonable(model.args), "for_each": jsonable(model.for_each)}
            return jsonable(model.model_copy(update=plain).model_dump(exclude_defaults=exclude_defaults))
        field = "subtasks" if isinstance(model, Plan) else "add"
        rest = model.model_dump(exclude={field}, exclude_defaults=exclude_defaults)
        return jsonable(rest) | {field: [_dump(each, exclude_defaults) for each in getattr(model, field)]}
