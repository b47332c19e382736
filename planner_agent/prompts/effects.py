"""Calls with effects as they are put before a model."""

from collections import Counter
from collections.abc import Sequence

from planner_agent.results import Effect, owner_of, was_made
from planner_agent.text import call_text, preview

EARLIER_TURNS = "Calls with effects in earlier turns (do not repeat one unless asked; never one that is in doubt)"
SUPERSEDED = "Made by subtasks that were then replaced, dropped or not finished"
WORKED_AROUND = "A re-plan went on from"
_ROOM = 24_000
_WORDS = {"ok": "made", "in_doubt": "in doubt: it may or may not have taken effect", "running": "under way"}


def effects_text(effects: Sequence[Effect], scale: float = 1, replies: bool = False) -> str:
    """A line for each. None is left out: where they do not all fit, the oldest are counted by subtask and tool."""
    room = int(_ROOM * scale)
    lines: dict[int, str] = {}
    # Calls in doubt have the first claim to room, and then the latest.
    for n in sorted(range(len(effects)), key=lambda n: (effects[n].outcome != "in_doubt", -n)):
        line = _line(effects[n], replies)
        room -= len(line)
        if room < 0:
            break
        lines[n] = line
    rest = (effect for n, effect in enumerate(effects) if n not in lines)
    counts = Counter((owner_of(effect.subtask), effect.call.name, _word(effect)) for effect in rest)
    counted = [f"{subtask}: {n} more calls of {tool}: {word}" for (subtask, tool, word), n in counts.items()]
    # A fan-out's items begin in no fixed order, and the same run should give the same prompt.
    first = {owner_of(effects[n].subtask): n for n in sorted(lines, reverse=True)}

    def place(n: int) -> tuple[int, int, str]:
        id = effects[n].subtask
        return (n, 0, "") if owner_of(id) == id else (first[owner_of(id)], len(id), id)

    return "\n".join([*counted, *(lines[n] for n in sorted(sorted(lines), key=place))])


def _line(effect: Effect, with_reply: bool) -> str:
    line = f"{effect.subtask}: {call_text(effect.call)}: {_word(effect)}"
    if with_reply and effect.outcome != "in_doubt" and effect.observation is not None:
        line += f", and gave {' '.join(preview(effect.observation, 200).split())}"
    return line


def _word(effect: Effect) -> str:
    return _WORDS.get(effect.outcome, "failed, but only after it had made calls" if was_made(effect) else "failed")
