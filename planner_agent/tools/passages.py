"""Markdown cut into passages that can each be read alone."""

import re
from collections.abc import Iterator

_HEADING = re.compile(r"(#{1,6}) +(\S.{0,120})")
_TABLE_RULE = re.compile(r"\|[ :]*-[ :|-]*\s*")


def passages(text: str, size: int) -> Iterator[tuple[str, str]]:
    """Pack each section's sentences and table rows into passages of at most `size` characters, under its headings."""
    for heading, section in _sections(text):
        passage = ""
        for header, unit in _units(section):
            for piece in [unit] if len(unit) <= size else _cut(unit, size):
                if len(passage) + len(piece) > size:
                    yield heading, passage.strip()
                    # A row means little without the names of its columns.
                    passage = header if len(header) + len(piece) <= size else ""
                passage += piece
        if passage.strip() or not section:  # a heading alone can be found too
            yield heading, passage.strip()


def _sections(text: str) -> Iterator[tuple[str, str]]:
    """The text under each Markdown heading, with the trail of headings that leads to it."""
    trail: dict[int, str] = {}
    lines: list[str] = []
    in_code = False
    for line in text.splitlines(keepends=True):
        in_code ^= line.startswith(("```", "~~~"))
        if not in_code and (heading := _HEADING.fullmatch(line.rstrip())):
            level = len(heading[1])
            if lines or level <= max(trail, default=0):  # else the next trail shows this heading
                yield " > ".join(trail.values()), "".join(lines)
            trail = {above: title for above, title in trail.items() if above < level} | {level: heading[2]}
            lines = []
        elif line.strip():
            lines.append(line)
    if lines or trail:
        yield " > ".join(trail.values()), "".join(lines)


def _units(section: str) -> Iterator[tuple[str, str]]:
    """Each sentence or table row, after the header that the row stands under."""
    header, previous, in_table = "", "", False
    for line in section.splitlines(keepends=True):
        if _TABLE_RULE.fullmatch(line) and previous.startswith("|"):
            in_table = True
            header = previous if previous.strip("| \n") else ""  # Word's tables come with an empty one
        elif not line.startswith("|"):
            header, in_table = "", False
            yield from (("", sentence) for sentence in re.split(r"(?<=[.!?] )|(?<=。)", line))
        elif line.strip("| \n"):
            yield header, line
            if in_table and not header:
                header = line
        previous = line


def _cut(sentence: str, size: int) -> list[str]:
    """Cut at a space where there is one."""
    return re.findall(rf"(?s).{{0,{size - 1}}}(?:\s|\Z)|.{{{size}}}", sentence)
