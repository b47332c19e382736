"""What is worth reading in what is said of a tool, a parameter or a field. In doubt, it is kept."""

import re
from collections.abc import Iterable
from typing import Any

_ARTICLES = {"the", "a", "an"}
_LINKS = {"of", "for", "to"}
_FILLERS = _ARTICLES | _LINKS | {"be", "given"}
_LINK = re.compile(r" (of|for|to) ")
_OPTIONAL = re.compile(r"^[(\[]optional[)\]]:? |^optional[.:] | \(optional\)(?=\.?$)", re.I)
_DEFAULT = re.compile(r"(?:^|(?<=\. ))Defaults? (?:to|is) (\S+?)(?:\. |\.?$)")


def shortened(note: str, is_required: bool = True, default: Any = None) -> str:
    """On one line, and without what the signature shows: that it is optional, and its default."""
    note = " ".join(note.split())
    if not is_required:
        note = _OPTIONAL.sub("", note)
        note = _DEFAULT.sub(lambda said: "" if said[1].strip("'\"`") == str(default) else said[0], note)
    return re.sub(r"^The (?=[a-z]|[A-Z]{2})|(?<=[\w)\]'\"`])\.$", "", note.strip())


def without_restating(note: str, name: str, owner: str = "", description: str = "") -> str:
    """Less a first sentence, or first words, that only name the thing again."""
    if restates(note, name, owner, description):
        return ""
    first, _, rest = note.partition(". ")
    if rest[:1].isupper() and restates(first, name, owner, description):
        return rest
    # "Street of the user" and "City of the user" can then share one note.
    link = _LINK.search(note)
    own = set(_as_written(name))
    if link and "or" not in own and set(_as_written(note[: link.start()])) <= own | _ARTICLES:
        return note[link.start(1) :]
    return note


def only_names(description: str, tool: str, parameters: Iterable[str]) -> bool:
    """Whether a description has no word that the signature lacks, as "Get the given hotel" for `get_hotel(name)`.

    With two parameters, the order of its words may say which is which.
    """
    names = list(parameters)
    known = set(_as_written(" ".join([tool, *names]))) | _FILLERS | {"and"}
    return len(names) < 2 and set(_as_written(description)) <= known - {"to"}


def restates(note: str, name: str, owner: str = "", description: str = "") -> bool:
    """Whether the note only names the thing again, as "ID of the order to cancel" does in `cancel_order(order_id)`.

    Its subject must be in `name`, so "email of the user" stays for `user`. What follows may also use the words of
    `description`, and of an `owner` whose name is too short to speak of two things.
    """
    words, own = _words(note), set(_words(name))
    if not words:
        return True
    if words[-1] in ("to", "from", "into"):  # a direction, as in "account to transfer from"
        return False
    first_link = next((n for n, word in enumerate(words) if word in _LINKS), len(words))
    known = own | _FILLERS | set(_words(description))
    if description or len(_words(owner)) <= 2:
        known |= set(_words(owner))
    return set(words[:first_link]) <= own | _ARTICLES and set(words[first_link:]) <= known


def _words(text: str) -> list[str]:
    """In the singular."""
    return [re.sub(r"(?<=\w\w)s$", "", word) for word in _as_written(text)]


def _as_written(text: str) -> list[str]:
    """Its words in lower case. A sign such as % counts as a word."""
    return re.findall(r"\w+|[^\w\s.`]", re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", text).lower())
