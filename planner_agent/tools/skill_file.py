"""One SKILL.md, whose front matter is often not strict YAML."""

import re
import textwrap
import unicodedata
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from planner_agent.errors import SetupError
from planner_agent.reading import read_text

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n(?:---|\.\.\.)[ \t]*(?:\n|\Z)(.*)", re.S)
# A key at the margin, and the rest of its line with the indented lines that follow.
_FIELD = re.compile(r"^([\w-]+)[ \t]*:(.*(?:\n+[ \t].*)*)", re.M)
_QUOTED_OR_BLOCK = ('"', "'", "|", ">")


@dataclass(frozen=True)
class Skill:
    name: str
    description: str
    instructions: str
    is_for_models: bool


def read_skill(path: Path) -> Skill:
    parts = _FRONT_MATTER.match(unicodedata.normalize("NFC", read_text(path)))
    fields = _fields(textwrap.dedent(parts[1])) if parts else {}
    if not (parts and fields.get("description")):
        raise SetupError(f"{path} must begin with a `description:` between two lines of `---`.")
    return Skill(
        name=fields.get("name") or path.absolute().parent.name,
        description=fields["description"],
        instructions=parts[2].strip(),
        is_for_models=fields.get("disable-model-invocation", "").lower() not in ("true", "yes"),
    )


def _fields(front: str) -> dict[str, str]:
    """Field by field, so that one that is not YAML, such as `argument-hint: [file] [format]`, spoils no other."""
    fields = {key.lower(): value for key, value in _yaml(front).items() if isinstance(value, str)}
    for field in _FIELD.finditer(front):
        key, written = field[1].lower(), field[2].strip()
        # YAML would cut a plain description at " #".
        is_prose = key == "description" and not written.startswith(_QUOTED_OR_BLOCK)
        if is_prose:
            fields[key] = written
        elif key not in fields:
            value = _yaml(field[0]).get(field[1])
            fields[key] = value if isinstance(value, str) else written
    return {key: " ".join(value.split()) for key, value in fields.items()}


def _yaml(text: str) -> dict[str, Any]:
    try:
        loaded = yaml.load(text, yaml.BaseLoader)  # it makes only strings, so the name `no` is not False
    except (yaml.YAMLError, RecursionError):
        return {}
    return loaded if isinstance(loaded, dict) else {}
