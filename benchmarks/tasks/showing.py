"""A request as text for a reader, with what that reader has already seen cut short."""

from dataclasses import dataclass, field
from typing import Any

from benchmarks.tasks.folder import Request, compact, key_of

_OPENING = 70  # characters kept of a repeated text
_UNITS = [("message", "\n\n"), ("paragraph", "\n"), ("line", "")]  # each with what divides it


@dataclass
class Shown:
    """What one reader has seen."""

    requests: dict[str, int] = field(default_factory=dict)
    """The number of each request, by its key."""
    tools: dict[str, str] = field(default_factory=dict)
    """The key of the last definition shown under each name."""
    texts: dict[str, str] = field(default_factory=dict)
    """The key of each long text, by its opening; empty once two texts have opened alike."""

    def show(self, request: Request, number: int, cut: bool = True) -> str:
        lines, messages = [f"##### Request {number}"], request["messages"]
        earlier, known = self._continued(request)
        if known:
            asked = next((_text(message) for message in messages if message["role"] == "user"), "")
            lines.append(f"[all of request {earlier} ({asked[:_OPENING]!r}), and then]")
        else:
            lines += self._tools([tool["function"] for tool in request.get("tools", [])])
            lines += [f"[{key}] {compact(request[key])}" for key in request if key not in ("tools", "messages")]
        for message in messages[known:]:
            lines.append(f"[{message['role']}] {self._shorten(_text(message)) if cut else _text(message)}")
        self.requests[key_of(request)] = number
        return "\n".join(lines)

    def _continued(self, request: Request) -> tuple[int, int]:
        """The longest earlier request that this one only adds messages to: its number, and its count of messages."""
        for count in range(len(request["messages"]) - 1, 0, -1):
            if number := self.requests.get(key_of(request | {"messages": request["messages"][:count]})):
                return number, count
        return 0, 0

    def _tools(self, tools: list[dict[str, Any]]) -> list[str]:
        new = [tool for tool in tools if self.tools.get(tool["name"]) != key_of(tool)]
        self.tools |= {tool["name"]: key_of(tool) for tool in new}
        return [f"[tools] {', '.join(tool['name'] for tool in tools) or 'none'}", *map(compact, new)]

    def _shorten(self, text: str, depth: int = 0) -> str:
        """A text is cut only if its opening tells it from all others, so nothing is lost."""
        if len(text) < 2 * _OPENING:
            return text
        (unit, divider), key = _UNITS[depth], key_of(text)
        opening = f"{unit} {text[:_OPENING]}"
        if self.texts.get(opening) == key:
            return f"{text[:_OPENING]}[… the rest of this {unit} as before]"
        self.texts[opening] = "" if opening in self.texts else key
        return divider.join(self._shorten(part, depth + 1) for part in text.split(divider)) if divider else text


def _text(message: dict[str, Any]) -> str:
    content = message.get("content") or []
    parts = [content] if isinstance(content, str) else [_part(part) for part in content]
    calls = [call["function"] for call in message.get("tool_calls", [])]
    return "\n".join([*parts, *(f"@call {call['name']} {call['arguments']}" for call in calls)])


def _part(part: Any) -> str:
    return part["text"] if isinstance(part, dict) and "text" in part else compact(part)
