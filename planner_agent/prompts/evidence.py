"""Results as they are put before a model: marked as data, and cut to fit."""

from collections.abc import Iterable, Mapping
from itertools import islice

from planner_agent.limits import MAX_MEDIA
from planner_agent.media import MARK
from planner_agent.results import SubtaskResult
from planner_agent.text import fair_share, shown_text

OBSERVATION_CHARS = 12_000
RESULTS_CHARS = 96_000
_LEAST = 90  # characters for one result, below which it is left out


def cut(text: str, size: int, source: str | None = None) -> str:
    """`source` is the name under which a worker can read the rest."""
    if len(text) <= size:
        return text
    rest = f' read_more(source="{source}", start={size}) gives the rest.' if source else ""
    marks = " ".join(MARK.findall(text, size)[:MAX_MEDIA])  # a screenshot often follows a long text
    return f"{text[:size]}\n[Cut: {len(text) - size:,} more characters.{rest}]{marks}"


def shrunk(text: str, scale: float, least: int = 0) -> str:
    """That share of a text which is whole unless the prompt no longer fits."""
    return cut(text, max(int(len(text) * scale), least))


def result_text(result: SubtaskResult) -> str:
    if not result.taken:
        return "[not taken]"
    if result.status == "done":
        return f"[{result.error}]\n{shown_text(result.output)}" if result.error else shown_text(result.output)
    has_more = result.output is not None and shown_text(result.output) != result.error
    return f"[{result.status}] {result.error or ''}" + (f"\n{shown_text(result.output)}" if has_more else "")


def result_texts(results: Iterable[SubtaskResult]) -> dict[str, str]:
    """A fan-out is shown child by child, so that each output stays beside its item."""
    texts = {}
    for result in results:
        for child in result.children:
            if child.status in ("done", "contradicted") and child.taken:
                texts[f"{child.id} {shown_text(child.item)[:100]}"] = result_text(child)
        if not any(child.taken for child in result.children):
            texts[result.id] = result_text(result)
        elif result.error:
            texts[result.id] = f"[{result.status}] {result.error}"
    return texts


def blocks(texts: Mapping[str, str], scale: float, readable: bool = False) -> str:
    shown, size = _fit(texts, scale)
    parts = [block(name, cut(text, size, name if readable else None)) for name, text in shown.items()]
    if len(shown) < len(texts):
        parts.append(f"[{len(texts) - len(shown)} more results do not fit. Say so.]")
    return "\n".join(parts)


def _fit(texts: Mapping[str, str], scale: float) -> tuple[dict[str, str], int]:
    """Those that are shown, and the most characters that one may have."""
    room = int(RESULTS_CHARS * scale)
    shown = dict(islice(texts.items(), max(room // _LEAST, 1)))
    return shown, min(fair_share([len(text) for text in shown.values()], room), room // 2)


def block(name: str, text: str) -> str:
    sealed = text.replace("</result", "<\\/result")
    return f"<result {name}>\n{sealed}\n</result>"
