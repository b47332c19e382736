"""Reading questions: HotpotQA's and FEVER's own files, or any CSV, JSON or JSON Lines with a question and an answer."""

import csv
import io
import json
import re
import unicodedata
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice, product
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from planner_agent.errors import SetupError
from planner_agent.evaluation.golds import choices, chosen, golds, plain
from planner_agent.reading import read_text, unfenced, without_comments
from planner_agent.strategies.reasoning import normalise
from planner_agent.text import as_text, preview

Kind = Literal["hotpotqa", "fever", "questions"]
MAX_BYTES = 1_000_000_000
_ANSWERS = ("answer", "answers", "golden_answers", "possible_answers", "answerkey", "final_answer", "solution")
# The names of a question's field and of its answer's, the likeliest first.
_PAIRS = (
    *product(("question", "problem"), _ANSWERS),
    ("claim", "label"),
    *product(("질문", "문제"), ("정답", "답", "답변")),
)
_ALIASES = ("aliases", "answer_aliases")
_WRAPPERS = ("data", "questions", "examples", "paragraphs", "qas")
_COLUMNS = "`question` and `answer`, or `claim` and `label`"
_TITLE_ROWS = 20
_JSON_START = re.compile(r"\s*(?://.*\n\s*)*(?:\[\s*[{\]/]|\{)")
_LABELS = ("SUPPORTS", "REFUTES", "NOT ENOUGH INFO")


@dataclass(frozen=True)
class Question:
    """A question with known answers."""

    id: str
    text: str
    answers: Sequence[str]
    """Any one of them is right."""

    def __post_init__(self) -> None:
        if isinstance(self.answers, str):  # each of its letters would count as an answer
            object.__setattr__(self, "answers", [self.answers])


@dataclass(frozen=True)
class Questions:
    """What `load_questions` gives: the questions, their kind and any evidence."""

    items: Sequence[Question]
    kind: Kind = "questions"
    pages: Mapping[str, Sequence[str]] = field(default_factory=dict, repr=False)
    """The file's evidence by title. It is pooled, since what comes with one question can give its answer away."""


def load_questions(path: str | PathLike[str]) -> Questions:
    """A file's layout is told from its fields, in any letter case. `id` and `aliases` are optional."""
    path = Path(path).expanduser()
    if path.is_file() and path.stat().st_size > MAX_BYTES:
        raise SetupError(f"{path} is larger than {MAX_BYTES:,} bytes. Split it.")
    items: dict[str, Question] = {}
    pages: dict[str, dict[str, None]] = {}
    kinds: dict[Kind, list[str]] = {}
    text = unicodedata.normalize("NFC", unfenced(read_text(path)))
    try:
        for where, record in _json(text) if _JSON_START.match(text) else _csv(text):
            if not isinstance(record, dict):
                raise ValueError(f"{where} is not an object")
            item = _question(record, where, len(items) + 1)
            if items.setdefault(item.id, item) is not item:
                raise ValueError(f"{where} repeats the id {item.id!r}")
            kinds.setdefault(_kind(record, item), []).append(where)
            for title, sentences in _evidence(record):
                pages.setdefault(title, {}).update(dict.fromkeys(sentences))
    except (ValueError, csv.Error, RecursionError) as error:
        raise SetupError(f"Cannot read {path}: {error}.") from None
    if not items:
        raise SetupError(f"{path} has no questions.")
    kind = max(kinds, key=lambda kind: len(kinds[kind]))
    if kind == "fever" and "questions" in kinds:
        raise SetupError(f"In {path}, the label of {kinds['questions'][0]} is none of {', '.join(_LABELS)}.")
    return Questions(list(items.values()), kind, {title: list(page) for title, page in pages.items()})


def _json(text: str) -> Iterator[tuple[str, Any]]:
    """One list, or one value after another, on a line each or not."""
    text = without_comments(text)
    decoder, space, number = json.JSONDecoder(parse_float=str), re.compile(r"\s*"), 0
    position = len(text) - len(text.lstrip())
    while position < len(text):
        value, end = decoder.raw_decode(text, position)
        position = space.match(text, end).end()  # type: ignore[union-attr]
        for record in _records(value):
            number += 1
            yield f"record {number}", record


def _records(value: Any) -> Iterator[Any]:
    """With their field names in lower case, and out of any wrapper such as `{"data": [...]}`."""
    if isinstance(value, dict):
        value = {key.strip().casefold(): field for key, field in value.items()}
        if not any(question in value for question, _ in _PAIRS):
            value = next((value[key] for key in _WRAPPERS if isinstance(value.get(key), list)), value)
    if isinstance(value, list):
        for entry in value:
            yield from _records(entry)
    else:
        yield value


def _csv(text: str) -> Iterator[tuple[str, Any]]:
    """The header tells the separator, and where the table begins."""
    for separator in ",;\t|":
        stream = io.StringIO(text, newline="")
        for number, line in enumerate(islice(stream, _TITLE_ROWS), 1):
            names = [
                n.strip().casefold() for n in next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            ]
            if pair := next((pair for pair in _PAIRS if set(pair) <= set(names)), None):
                if any(names.count(name) > 1 for name in pair):
                    raise ValueError(f"line {number} has two columns of one name")
                rows = csv.reader(stream, delimiter=separator, skipinitialspace=True, strict=True)
                for row in rows:
                    where = f"line {number + rows.line_num}"
                    if any(cell.strip() for cell in row[len(names) :]):
                        raise ValueError(f"{where} has more cells than the header; quote any text with {separator!r}")
                    if any(cell.strip() for cell in row) and [cell.strip().casefold() for cell in row] != names:
                        yield where, dict(zip(names, row, strict=False))
                return
    if text.strip():
        raise ValueError(f"it begins {text.split()[0][:20]!r}, not as JSON, and no header names {_COLUMNS}")


def _question(record: dict[str, Any], where: str, number: int) -> Question:
    if not (pairs := [pair for pair in _PAIRS if pair[0] in record]):
        raise ValueError(f"{where} needs the fields {_COLUMNS}, but holds {preview(record, 80)}")
    pair = next((pair for pair in pairs if pair[1] in record), pairs[0])
    text, answer = plain(record[pair[0]]), record.get(pair[1])
    answers = golds(answer)
    if not (text and answers):
        raise ValueError(f"{where} has no {pair[bool(text)]}")
    if options := choices(record):
        text = "\n".join([text, *(f"{label}. {option}" for label, option in options.items())])
        picked = chosen(answer, options)
        if not picked and type(answer) is int:
            raise ValueError(f"the answer of {where}, {answer}, is none of its choices, whose places count from 0")
        answers = picked or answers
    answers += golds([record.get(name) for name in _ALIASES])
    id = plain(record.get("id", record.get("_id")))
    return Question(id or str(number), text, list(dict.fromkeys(answers)))


def _kind(record: dict[str, Any], item: Question) -> Kind:
    if "supporting_facts" in record:
        return "hotpotqa"
    return "fever" if "claim" in record and normalise(item.answers[0]).upper() in _LABELS else "questions"


def _evidence(record: dict[str, Any]) -> Iterator[tuple[str, list[str]]]:
    match record:
        case {"context": list(context)}:
            for page in context:
                match page:
                    case [str(title), list(sentences)]:
                        yield title, list(map(as_text, sentences))
        case {"context": {"title": list(titles), "sentences": list(pages)}}:  # as Hugging Face exports it
            yield from _evidence({"context": [list(page) for page in zip(titles, pages, strict=True)]})
        case {"evidence": str(sentence), "pages": [str(title), *_]}:
            yield title, [sentence]
