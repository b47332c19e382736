"""The right answers in a record, in the forms that data sets give them."""

import ast
import re
from itertools import permutations, takewhile
from string import ascii_uppercase
from typing import Any

from planner_agent.text import as_text

_STRING = r"""(?:"(?:[^"\\\n]|\\.)*"|'(?:[^'\\\n]|\\.)*')"""
# A list in a cell, as JSON, pandas or NumPy writes it. NumPy leaves out the commas.
_WRITTEN_LIST = re.compile(rf"\[\s*(?:{_STRING}(?:\s*,)?\s*)*\]")
_WORKED_SOLUTION = re.compile(r"(?:^|\s)####[ \t]*(\S.*)\Z")  # GSM8K
_BOXED = re.compile(r"\\boxed\{((?:[^{}]|\{(?:[^{}]|\{[^{}]*\})*\})+)\}")  # MATH
_ANSWER_KEYS = ("text", "value", "answer", "aliases", "all", "spans", "number")  # SQuAD, TriviaQA and DROP
_MOST_IN_ANY_ORDER = 4
_YES_OR_NO = {"true": "yes", "false": "no"}


def golds(value: Any) -> list[str]:
    """Each answer that counts as right."""
    if isinstance(value, list):
        return [gold for entry in value for gold in golds(entry)]
    if isinstance(value, dict):
        fields = {key.casefold(): entry for key, entry in value.items()}
        if isinstance(parts := fields.get("all", fields.get("spans")), list) and len(parts) > 1:
            return _together(list(map(plain, parts)))
        if known := [fields[key] for key in _ANSWER_KEYS if key in fields]:
            return golds(known)
    text = plain(value)
    if _WRITTEN_LIST.fullmatch(text):
        return golds([_unquoted(string) for string in re.findall(_STRING, text)])
    if final := _WORKED_SOLUTION.findall(text) or _BOXED.findall(text):
        return [final[-1].strip()]
    if text.casefold() in _YES_OR_NO:  # the strategies are told to answer yes or no
        return [text, _YES_OR_NO[text.casefold()]]
    return [text] if text else []


def _together(parts: list[str]) -> list[str]:
    """The ways to name every part. A few may come in any order."""
    orders = permutations(parts) if len(parts) <= _MOST_IN_ANY_ORDER else [tuple(parts)]
    return [", ".join(first) + joint + last for *first, last in orders for joint in (", ", " and ")]


def choices(record: dict[str, Any]) -> dict[str, str]:
    """The options of a multiple-choice question, by their labels."""
    given = record.get("choices", record.get("options"))
    if isinstance(given, str) and _WRITTEN_LIST.fullmatch(given.strip()):
        given = [_unquoted(string) for string in re.findall(_STRING, given)]
    match given:
        case {"label": list(labels), "text": list(texts)}:  # ARC
            return dict(zip(map(plain, labels), map(plain, texts), strict=True))
        case list(texts):  # MMLU
            return dict(zip(ascii_uppercase, map(plain, texts), strict=False))
    # A column for each, as in MMLU's CSV files. The record's names are in lower case.
    labels = list(takewhile(lambda label: plain(record.get(label.lower())), ascii_uppercase))
    return {label: plain(record[label.lower()]) for label in labels} if len(labels) > 1 else {}


def chosen(answer: Any, options: dict[str, str]) -> list[str]:
    """The ways to name the right option, which is given by its place from 0, its label or its text."""
    for place, (label, text) in enumerate(options.items()):
        is_right = answer == place if type(answer) is int else plain(answer) == label
        if is_right or (isinstance(answer, str) and answer not in options and plain(answer) == text):
            return [text, label, f"{label}. {text}"]
    return []


def plain(value: Any) -> str:
    return "" if value is None else as_text(value).replace("\xa0", " ").strip()


def _unquoted(string: str) -> str:
    try:
        return str(ast.literal_eval(string))
    except SyntaxError:
        return string[1:-1]
