"""The named types of one listing."""

from collections.abc import Callable, Iterable

from planner_agent.react.listing.notes import restates, shortened


class NamedTypes:
    def __init__(self) -> None:
        self.definitions: dict[str, str] = {}
        self._names: dict[object, str] = {}

    def name(self, key: object, wanted: str, define: Callable[[], str]) -> str:
        """The name of the type that `key` stands for. It is taken before the type is defined, which ends recursion."""
        if key not in self._names:
            name, n = wanted, 1
            while name in self.definitions:
                n += 1
                name = f"{wanted}{n}"
            self._names[key], self.definitions[name] = name, "Any"  # which stays if `define` raises
            self.definitions[name] = define()
        return self._names[key]


def union(options: Iterable[str]) -> str:
    """Each option once, with None last."""
    distinct = sorted(dict.fromkeys(options), key=lambda option: option == "None")
    return "Any" if "Any" in distinct or not distinct else " | ".join(distinct)


def generic(name: str, *arguments: str) -> str:
    """Arguments that say nothing are left out."""
    says_nothing = set(arguments) <= {"Any"} or (name, *arguments) == ("dict", "str", "Any")
    return name if says_nothing else f"{name}[{', '.join(arguments)}]"


def field(name: str, kind: str, is_required: bool = True, note: str | None = None) -> str:
    """A field of a value that a tool returns."""
    text = f"{name if name.isidentifier() else repr(name)}{'' if is_required else '?'}: {kind}"
    note = shortened(note or "")
    return text if restates(note, name) else f"{text} ({note})"


def record(fields: Iterable[str]) -> str:
    return "{" + ", ".join(fields) + "}"
