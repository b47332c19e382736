"""Skills: folders of instructions, listed by description and read only when needed."""

import os
import re
from pathlib import Path

import yaml
from langchain_core.tools import BaseTool, StructuredTool, ToolException

from planner_agent.errors import SetupError
from planner_agent.tools.documents import read_text

_FRONT_MATTER = re.compile(r"\s*---[ \t]*\n(.*?)\n---[ \t]*(?:\n|\Z)(.*)", re.S)


def skills(folder: str | os.PathLike[str]) -> BaseTool:
    """A tool, `load_skill`, over every `SKILL.md` under `folder`. Prompts carry only their descriptions."""
    found: dict[str, Path] = {}
    lines = []
    for path in sorted(Path(folder).expanduser().rglob("*")):
        if path.name.lower() == "skill.md":
            name, description, _ = _read(path)
            if found.setdefault(name, path) != path:
                raise SetupError(f"{found[name]} and {path} are both the skill {name!r}. Rename one.")
            lines.append(f"{name} ({description})")
    if not found:
        raise SetupError(f"There is no SKILL.md under {folder}.")

    def load_skill(name: str, file: str | None = None) -> str:
        if name not in found:
            raise ToolException(f"There is no skill {name!r}. Known: {', '.join(found)}.")
        home = found[name].parent.resolve()
        path = (home / (file or found[name].name)).resolve()
        if not (path.is_relative_to(home) and path.is_file()):
            raise ToolException(f"The skill {name!r} has no file {file!r}.")
        try:
            return read_text(path) if file else _read(path)[2]
        except SetupError as error:
            raise ToolException(str(error)) from None

    description = (
        "Read a skill's instructions before doing what it covers, or a `file` that they mention. "
        f"Skills: {'; '.join(lines)}"
    )
    return StructuredTool.from_function(load_skill, description=description, metadata={"read_only": True})


def _read(path: Path) -> tuple[str, str, str]:
    """The skill's name, description and instructions."""
    parts = _FRONT_MATTER.match(read_text(path))
    try:
        front = yaml.safe_load(parts[1]) if parts else None
    except yaml.YAMLError as error:
        raise SetupError(f"The front matter of {path} is not valid YAML: {error}") from None
    fields = {str(key).lower(): value for key, value in front.items()} if isinstance(front, dict) else {}
    if not (parts and fields.get("description")):
        raise SetupError(f"{path} must begin with a `description:` between two lines of `---`.")
    name = str(fields.get("name") or path.parent.name)
    return name, " ".join(str(fields["description"]).split()), parts[2].strip()
