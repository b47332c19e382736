"""Skills: folders of instructions, listed by description and read only when needed."""

import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path

from langchain_core.tools import BaseTool, StructuredTool, ToolException

from planner_agent.errors import SetupError
from planner_agent.reading import read_text
from planner_agent.tools.ranking import Ranking
from planner_agent.tools.skill_file import Skill, read_skill
from planner_agent.tools.skipped import Skipped, some

_LISTING_CHARS = 8000
_DESCRIPTION_CHARS = 1024  # the limit of the Agent Skills format
_MATCHES = 8
_NOT_SKILLS = (".git", ".venv", "node_modules", "__MACOSX")
_PURPOSE = "Read a skill's instructions before doing what it covers, or a `file` that they mention."


def skills(folder: str | os.PathLike[str]) -> BaseTool:
    """A tool, `load_skill`, over every `SKILL.md` under `folder`. Prompts carry only their descriptions.

    Where those would fill the prompt, the tool also searches them. A skill that cannot be read is named in a warning.
    """
    library = _Library(Path(folder).expanduser())
    if library.skipped:
        warnings.warn(f"These skills in {folder} are left out:\n{library.skipped}", stacklevel=2)

    def load(name: str, file: str | None = None) -> str:
        return library.load(name, file)

    def load_or_find(name: str | None = None, file: str | None = None, query: str | None = None) -> str:
        if name:
            return library.load(name, file)
        return library.find(query or "") or "No skill matches. Give other keywords as `query`."

    function: Callable[..., str] = load
    listing = f"Skills: {'; '.join(library.lines)}"
    if len(listing) > _LISTING_CHARS:
        function = load_or_find
        listing = f"To find which of the {len(library.lines)} skills fit, first give only a `query` of keywords."
        if len(names := ", ".join(library.paths)) <= _LISTING_CHARS // 2:
            listing += f" Skills: {names}"
    description = f"{_PURPOSE} {listing}"
    return StructuredTool.from_function(
        function, name="load_skill", description=description, metadata={"read_only": True}
    )


class _Library:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self.skipped = Skipped()
        self.paths: dict[str, Path] = {}
        self.lines: list[str] = []
        seen: set[Skill] = set()
        # The shallowest skill keeps a repeated name, and the others go by their folders.
        for path in sorted(self._files(), key=lambda path: (len(path.parts), path)):
            place = path.relative_to(folder)
            try:
                skill = read_skill(path)
            except SetupError as error:
                self.skipped[place.as_posix()] = str(error).replace(str(path), "it")
                continue
            if skill.is_for_models and skill not in seen:
                seen.add(skill)
                names = (skill.name, place.parent.as_posix(), place.as_posix())
                name = next((name for name in names if name not in self.paths), str(path))
                self.paths[name] = path
                self.lines.append(f"{name} ({skill.description[:_DESCRIPTION_CHARS]})")
        if not self.paths:
            raise SetupError(f"There is no SKILL.md for a model to use under {folder}.\n{self.skipped}".strip())
        self._ranking = Ranking(zip(self.paths, self.lines, strict=True))

    def find(self, query: str) -> str:
        return "\n".join(self.lines[n] for n in self._ranking.best(query[:2000], _MATCHES))

    def load(self, name: str, file: str | None) -> str:
        if name not in self.paths:
            known = self.find(name) or some(list(self.paths), 30)
            raise ToolException(f"There is no skill {name!r}. Known: {known}.")
        try:
            return read_text(self._file(name, file)) if file else read_skill(self.paths[name]).instructions
        except SetupError as error:
            raise ToolException(str(error)) from None

    def _file(self, name: str, file: str) -> Path:
        """A file in the skill's folder. A link there may lead elsewhere among the skills, but not out of them."""
        skill = self.paths[name]
        homes = [skill.parent.resolve()]
        if skill.resolve().name == skill.name:  # a linked SKILL.md has its files beside the original
            homes.append(skill.resolve().parent)
        for home in homes:
            for written in (file, file.partition("#")[0]):  # a Markdown link may name a section
                path = Path(os.path.normpath(home / written))
                is_inside = path.is_relative_to(home) and os.path.isfile(path)
                if is_inside and any(map(path.resolve().is_relative_to, (home, self._folder.resolve()))):
                    return path
        raise ToolException(f"The skill {name!r} has no file {file!r}.")

    def _files(self) -> Iterator[Path]:
        """Links are followed, since that is how one copy of a skill is shared among agents."""
        visited: set[Path] = set()
        for parent, folders, names in os.walk(self._folder, followlinks=True):
            if (real := Path(parent).resolve()) in visited:
                folders.clear()
                continue
            visited.add(real)
            folders[:] = sorted(name for name in folders if name not in _NOT_SKILLS)
            for path in (Path(parent, name) for name in names):
                if not os.path.exists(path):
                    self.skipped[path.relative_to(self._folder).as_posix()] = "a broken link"
                elif path.name.lower() == "skill.md" and path.is_file():
                    yield path
