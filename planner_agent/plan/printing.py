"""A plan as the text that a person would write, and that `parsing` reads back as the same plan.

Lines are proposed, the most natural first, and read back. The first that gives the same subtasks is kept. The last
resort, a subtask with its fields spelt out, always does.
"""

import inspect
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain

from planner_agent.errors import PlanError
from planner_agent.plan.calls import Vocabulary, is_own_name
from planner_agent.plan.dag import Patch, Plan, Source
from planner_agent.plan.exact import are_same, exact_source
from planner_agent.plan.names import Before, Names, is_bare_call, name_of
from planner_agent.plan.outline import NO_NAME, outline_of
from planner_agent.plan.parameters import Parameter
from planner_agent.plan.parsing import NO_TOOLS, Reading, as_parsed, says_the_same
from planner_agent.plan.phrasing import by_latest_names, phrasings, statements
from planner_agent.plan.subtask import Subtask
from planner_agent.plan.syntax import is_name, plain_source
from planner_agent.plan.values import source_of
from planner_agent.plan.writing import id_source, write_subtask

_INDENT = "    "
_MOST_PASSES = 5


def plan_text(plan: Plan) -> str:
    parameters = plan.all_parameters
    if plan.source and says_the_same(plan.source, plan):
        original = as_parsed(plan.source)
        if (original.name, original.goal, original.parameters) == (plan.name, plan.goal, parameters):
            return plan.source.text
    is_function = bool(plan.name) or parameters != dict.fromkeys(plan.free_names, Parameter())
    writer = _Writer(NO_TOOLS, parameters, Before(), is_function)
    lines = writer.lines(plan.subtasks) + writer.template(plan.answer, plan.subtasks)
    if not is_function:
        return "".join(f"{line}\n" for line in [*docstring(plan.goal), *lines])
    body = "\n".join([*docstring(plan.goal), *lines]) or "pass"
    indented = "".join(f"{_INDENT}{line}\n" if line else "\n" for line in body.split("\n"))
    return f"{def_line(plan.name, parameters)}\n{indented}"


def patch_text(patch: Patch, vocabulary: Vocabulary, inputs: Collection[str], before: Before) -> str:
    """For a review, where the tools are known. An object is described, and not refused."""
    named = {"drop": patch.drop, "redo": patch.redo, "keep": patch.keep}
    lines = [f"{word}({', '.join(map(id_source, ids))})" for word, ids in named.items() if ids]
    writer = _Writer(vocabulary, inputs, before, is_function=False)
    try:
        lines += writer.lines(patch.add)
    except PlanError:  # a line is too long to be read back, but it must still be shown
        lines += [write_subtask(subtask, {}) for subtask in patch.add]
    return "".join(f"{line}\n" for line in lines + writer.template(patch.answer, patch.add))


def lines_of(subtasks: list[Subtask]) -> "list[Line]":
    """For a view, which links each line to its subtasks. A name that none of them has is taken to be an input."""
    inputs = {name for each in subtasks for name in each.needs} - {each.id for each in subtasks}
    return _Writer(NO_TOOLS, inputs, Before(), is_function=False).best_lines(subtasks)


def def_line(name: str, parameters: dict[str, Parameter]) -> str:
    parts, has_default = [], False
    for key, parameter in parameters.items():
        if not is_name(key):
            raise PlanError(f"The input {key!r} cannot be written as a parameter. Give it a name that Python allows.")
        if parameter.required and has_default and "*" not in parts:
            parts.append("*")
        part = key if parameter.annotation == "Any" else f"{key}: {parameter.annotation}"
        if not parameter.required:
            has_default = True
            try:
                part += f"{'=' if part == key else ' = '}{source_of(parameter.default)}"
            except ValueError as error:
                raise PlanError(f"The default of {key!r} cannot be kept: {error}.") from None
        parts.append(part)
    return f"def {name or NO_NAME}({', '.join(parts)}):"


def docstring(goal: str) -> list[str]:
    is_plain = goal.replace("\n", "").isprintable() and "\\" not in goal and '"""' not in goal and goal[-1:] != '"'
    if is_plain and "\n" not in goal:
        return [f'"""{goal}"""'] if goal else []
    if is_plain and inspect.cleandoc(goal).strip() == goal and " \n" not in goal:
        return [f'"""{goal}\n"""']
    return [plain_source(goal)]


@dataclass(frozen=True)
class Line:
    subtasks: list[Subtask]
    """The last is the line's own, and the others are the calls that are nested in it."""
    text: str


@dataclass(frozen=True)
class _Style:
    bare: frozenset[str] = frozenset()
    """The subtasks that are written with no name."""
    unsaid: frozenset[str] = frozenset()
    """Those that others wait for without an `.after`."""
    checks: frozenset[str] = frozenset()


class _Writer:
    def __init__(self, vocabulary: Vocabulary, inputs: Collection[str], before: Before, is_function: bool) -> None:
        self._vocabulary, self._inputs, self._before, self._is_function = vocabulary, inputs, before, is_function
        self._aliases = {
            tool.name: alias
            for alias, tool in vocabulary.tools.items()
            if is_name(alias) and not is_own_name(tool.name)
        }

    def lines(self, subtasks: list[Subtask]) -> list[str]:
        """A block that cannot be written as it was stands as a comment above its code."""
        texts, shown = [], ""
        for line in self.best_lines(subtasks):
            source = line.subtasks[-1].task
            is_code_of_block = line.subtasks[-1].compute is not None and _is_block(source) and "\n" in source
            if is_code_of_block and source not in (line.text, shown) and source.replace("\n", "").isprintable():
                texts += [f"# {each}" for each in source.split("\n")]
            texts.append(line.text)
            shown = source
        return texts

    def best_lines(self, subtasks: list[Subtask]) -> list[Line]:
        spelt_out = _above_their_checks(subtasks)
        *natural, plain = self._styles(subtasks)
        for style in natural:
            lines = list(self._lines(subtasks, style, spelt_out))
            if not self._misread(lines):
                return lines
        for _ in range(_MOST_PASSES):
            lines = list(self._lines(subtasks, plain, spelt_out))
            if not (misread := self._misread(lines)):
                return lines
            spelt_out |= misread
        return [self._exact(subtask) for subtask in subtasks]

    def template(self, code: str | None, subtasks: list[Subtask]) -> list[str]:
        if code is None:
            return []
        start = "return" if self._is_function else "answer ="
        for phrase in () if "\n" in code else (by_latest_names(code), code):
            reading = self._read(f"{start} {phrase}", [*self._before.plan.subtasks, *subtasks])
            if reading and reading.template == code and not reading.subtasks:
                return [f"{start} {phrase}"]
        return [f"{start} Template({source_of(code)})"]

    def _styles(self, subtasks: list[Subtask]) -> list[_Style]:
        """No line can have asked to wait for a call with no name, so such an edge came from the order of the lines.

        Without the tools, an edge to a named check may have been asked for, and must be kept.
        """
        checks = frozenset(each.id for each in subtasks if each.check is not None)
        bare = frozenset(each.id for each in subtasks if is_bare_call(each.id, self._callee(each)))
        implied = checks if self._vocabulary.is_known else frozenset()
        unnamed = dict.fromkeys([bare, bare - checks, bare & checks])
        return [*(_Style(ids, ids | implied, checks) for ids in unnamed if ids | implied), _Style()]

    def _callee(self, subtask: Subtask) -> str:
        if subtask.tool and subtask.args is not None:
            return self._aliases.get(subtask.tool, subtask.tool)
        return "task" if subtask.check is None else "check"

    def _lines(self, subtasks: list[Subtask], style: _Style, spelt_out: Collection[str]) -> Iterator[Line]:
        above: dict[str, list[Subtask]] = {}  # by name, its versions
        for subtask in self._before.plan.subtasks:
            above.setdefault(name_of(subtask.id), []).append(subtask)
        proposed: dict[str, list[tuple[list[Subtask], str]]] = {}  # by the id of its first subtask
        for start, end, text in statements(subtasks):
            proposed.setdefault(subtasks[start].id, []).append((subtasks[start:end], text))
        written: set[str] = set()
        for group in _groups(subtasks):
            if not (group := [each for each in group if each.id not in written]):
                continue
            for made, text in proposed.get(group[0].id, ()):
                if all(each.id not in spelt_out for each in made) and self._makes(text, made, style, above):
                    yield Line(made, text)
                    written = {each.id for each in made}
                    for each in made:
                        above.setdefault(name_of(each.id), []).append(each)
                    break
            group = [each for each in group if each.id not in written]
            is_whole = len(group) > 1 and all(each.id not in spelt_out for each in group)
            whole = self._line(group, style, above) if is_whole else None
            if whole:
                yield whole
            for each in group:
                if not whole:
                    yield (each.id not in spelt_out and self._line([each], style, above)) or self._exact(each)
                above.setdefault(name_of(each.id), []).append(each)

    def _line(self, group: list[Subtask], style: _Style, above: dict[str, list[Subtask]]) -> Line | None:
        """It is read back with only the subtasks that it uses, or time would grow with the square of their number."""
        *helpers, own = [_without(each, style) for each in group]
        names = {name_of(name) for each in group for name in (each.id, *each.needs)}
        context = [each for name in names for each in above.get(name, ())]
        known = {*self._inputs, *names}
        # Alone, a call with no name would be the first of its tool.
        target = own.id if own.id in style.bare or self._before.is_repair else name_of(own.id)
        for phrase in phrasings(own, helpers, known, self._aliases):
            texts = [f"{id_source(name)} = {phrase}" for name in dict.fromkeys([target, own.id])]
            for text in [phrase] if _is_block(phrase) else texts:
                reading = self._read(text, context)
                if reading and are_same(reading.subtasks, [*helpers, own]):
                    return Line(group, phrase if own.id in style.bare else text)
        return None

    def _makes(self, text: str, made: list[Subtask], style: _Style, above: dict[str, list[Subtask]]) -> bool:
        """Whether the statement gives just these subtasks."""
        ids = {each.id for each in made}
        names = {name_of(name) for each in made for name in (each.id, *each.needs)}
        if not style.bare.isdisjoint(ids):  # such a call is numbered after those above it
            names |= style.bare
        reading = self._read(text, [each for name in names for each in above.get(name, ())])
        return bool(reading and are_same(reading.subtasks, [_without(each, style, among=ids) for each in made]))

    def _exact(self, subtask: Subtask) -> Line:
        try:
            return Line([subtask], f"{id_source(subtask.id)} = {exact_source(subtask, self._vocabulary.is_known)}")
        except ValueError as error:
            raise PlanError(f"Subtask {subtask.id!r} cannot be kept: {error}.") from None

    def _read(self, text: str, above: Sequence[Subtask]) -> Reading | None:
        source = Source(text=text)
        before = replace(self._before, plan=Plan.model_construct(subtasks=list(above)))
        with suppress(PlanError):
            reading = Reading(source, self._vocabulary, Names(self._inputs, before))
            return reading.read(outline_of(source).statements).checked()
        return None

    def _misread(self, lines: list[Line]) -> set[str]:
        """The subtasks that the whole text does not give back."""
        source = Source(text="\n".join(line.text for line in lines))
        reading = Reading(source, self._vocabulary, Names(self._inputs, self._before))
        reading.read(outline_of(source).statements)
        got = {subtask.id: subtask for subtask in reading.subtasks}
        meant = list(chain.from_iterable(line.subtasks for line in lines))
        wrong = {each.id for each in meant if each.id not in got or not are_same([each], [got[each.id]])}
        if not wrong and (reading.problems or list(got) != [each.id for each in meant]):
            return {each.id for each in meant}
        return wrong


def _without(subtask: Subtask, style: _Style, among: Collection[str] = ()) -> Subtask:
    """The subtask without the edges that the order of the lines will give it. Those `among` its own line's stay."""
    said = [id for id in subtask.depends_on if id not in style.unsaid]
    if subtask.id in style.bare and subtask.check is None:  # it waits for every call above it
        said = [id for id in said if id in style.checks]
    return subtask.model_copy(update={"depends_on": [id for id in subtask.depends_on if id in said or id in among]})


def _groups(subtasks: list[Subtask]) -> list[list[Subtask]]:
    """Each subtask, after the helpers that stand right above it."""
    groups: list[list[Subtask]] = []
    for subtask in reversed(subtasks):
        if groups and subtask.id.startswith(f"{groups[-1][0].id}__"):
            groups[-1].append(subtask)
        else:
            groups.append([subtask])
    return [group[::-1] for group in reversed(groups)]


def _above_their_checks(subtasks: list[Subtask]) -> set[str]:
    """The calls that a check above them tests, as after a repair. As a plain line, each would wait for that check."""
    by_id, places = {each.id: each for each in subtasks}, {each.id: n for n, each in enumerate(subtasks)}
    found, seen = set(), set()
    for place, check in enumerate(subtasks):
        stack = [] if check.check is None else list(check.needs)
        while stack:
            if (id := stack.pop()) in by_id and id not in seen:
                seen.add(id)
                stack += by_id[id].needs
                if places[id] > place and by_id[id].compute is None:
                    found.add(id)
    return found


def _is_block(phrase: str) -> bool:
    return phrase.startswith(("for ", "if ", "while ", "try:"))
