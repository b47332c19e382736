"""The files of a folder that were left out, and why."""

from collections.abc import Sequence

_NAMED_TO_THE_USER = 50  # for each reason


class Skipped(dict[str, str]):
    """The reason, by the file's name."""

    def __str__(self) -> str:
        names: dict[str, list[str]] = {}
        for name, reason in self.items():
            names.setdefault(reason, []).append(name)
        return "\n".join(f"  {some(each, _NAMED_TO_THE_USER)}: {reason}" for reason, each in names.items())


def some(names: Sequence[str], most: int) -> str:
    shown = ", ".join(names[:most])
    return shown if len(names) <= most else f"{shown} and {len(names) - most} more"
