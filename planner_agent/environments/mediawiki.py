"""Pages from the MediaWiki Action API, fetched as its etiquette asks: named, in series, and cached."""

import re
import threading
import time
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import httpx

from planner_agent.errors import SetupError

_TRIES = 4
_LONGEST_WAIT = 30
_NOT_IN_TITLES = re.compile(r"[|<>\[\]{}\x00-\x1f]")  # "|" would also ask for several pages
_HEADING = re.compile(r"^==+ (.*) ==+$", re.M)
_FIRST_WAIT = 5
# The errors that pass, with the seconds to wait before the first retry.
_PASSING = {"ratelimited": _FIRST_WAIT, "cirrussearch-too-busy-error": 1, "cirrussearch-backend-error": 1}


class WikiError(Exception):
    pass


class MediaWiki:
    def __init__(self, contact: str, language: str, api_url: str | None) -> None:
        if not (contact.isascii() and contact.isprintable() and re.search(r"\S@\S|https?://\S", contact)):
            raise SetupError(f"Wikimedia requires a contact, an email address or a URL in ASCII, not {contact!r}.")
        if not re.fullmatch(r"[a-z]{2,12}(-[a-z]{1,12})*", language):
            raise SetupError(f'`language` must be the code of a Wikipedia, such as "en" or "ko", not {language!r}.')
        self._url = api_url or f"https://{language}.wikipedia.org/w/api.php"
        agent = f"planner-agent/{version('planner-agent')} ({contact}) httpx/{httpx.__version__}"
        self._client = httpx.Client(headers={"User-Agent": agent}, timeout=20, follow_redirects=True)
        self._in_series = threading.Lock()
        self._not_before = 0.0
        self._cached = lru_cache(maxsize=256)(self._request)

    def page(self, title: str) -> str | None:
        """Its text, from the section that the title or a redirect names."""
        # MediaWiki cuts a title at "#", so it would answer "C# (programming language)" with the page "C".
        title, hash, section = title.partition("#")
        if _NOT_IN_TITLES.search(title) or not title.strip():
            return None
        found = self._page(title)
        if found is None:  # titles are case-sensitive after their first letter; a near match is not
            near = self._titles(title, srwhat="nearmatch", srlimit=1)
            found = self._page(near[0]) if near else None
        if found is None or "disambiguation" in found.get("pageprops", {}):
            return None
        if "extract" not in found:
            raise SetupError(f"The wiki at {self._url} gives no text: it needs the TextExtracts extension.")
        text = found["extract"]
        if hash:
            start = _heading(text, section)
        else:  # a redirect may also point at an anchor that is no heading
            start = _heading(text, found["section"]) or _mention(text, found["section"])
        if start is None:
            return None
        return _HEADING.sub("", f"{text[start:]}\n{text[:start]}")  # `lookup` still finds what comes before

    def similar(self, query: str, count: int) -> list[str]:
        titles = self._titles(query, srlimit=count + 1)
        return [title for title in titles if title.casefold() != query.casefold()][:count]

    def _page(self, title: str) -> dict[str, Any] | None:
        query = self._query(
            titles=title, redirects=1, prop="extracts|pageprops", explaintext=1, ppprop="disambiguation"
        )
        page = next((p for p in query.get("pages", ()) if not p.keys() & {"missing", "invalid", "special"}), None)
        sections = [redirect.get("tofragment", "") for redirect in query.get("redirects", ())]
        return page and {**page, "section": next(filter(None, sections), "")}

    def _titles(self, query: str, **options: Any) -> list[str]:
        hits = self._query(list="search", srsearch=query, srprop="", **options).get("search", ())
        return [hit["title"] for hit in hits]

    def _query(self, **params: Any) -> dict[str, Any]:
        with self._in_series:
            return self._cached(action="query", format="json", formatversion=2, **params)

    def _request(self, **params: Any) -> dict[str, Any]:
        for attempt in range(_TRIES):
            if (wait := self._not_before - time.monotonic()) > _LONGEST_WAIT:
                raise WikiError(f"The wiki asks for no more requests in the next {wait:.0f} s.")
            time.sleep(max(wait, 0))
            response = self._client.get(self._url, params=params)
            pause = _FIRST_WAIT
            if response.status_code not in (429, 503):
                body = self._body(response)
                if "error" not in body:
                    return body.get("query", {})  # type: ignore[no-any-return]
                if body["error"].get("code") not in _PASSING:
                    raise WikiError(body["error"].get("info", "The wiki refused the request."))
                pause = _PASSING[body["error"]["code"]]
            self._not_before = time.monotonic() + _retry_after(response, default=pause * 2**attempt)
        raise WikiError("The wiki is busy or limiting requests. Try again later.")

    def _body(self, response: httpx.Response) -> Any:
        try:
            return response.raise_for_status().json()
        except ValueError:
            raise WikiError(f"{self._url} did not answer in JSON. Is it the address of the wiki's api.php?") from None


def _retry_after(response: httpx.Response, default: float) -> float:
    """The header holds seconds or a date. A date is read against the server's clock, which may differ from ours."""
    asked = response.headers.get("Retry-After", "")
    if asked.isdecimal():
        return float(asked)
    if (until := _timestamp(asked)) is None:
        return default
    return until - (_timestamp(response.headers.get("Date", "")) or time.time())


def _timestamp(http_date: str) -> float | None:
    try:
        return parsedate_to_datetime(http_date).replace(tzinfo=UTC).timestamp()  # HTTP's dates are all in GMT
    except ValueError:
        return None


def _heading(text: str, section: str) -> int | None:
    """Where the section begins."""
    wanted = section.replace("_", " ").casefold().split()
    return next((found.start() for found in _HEADING.finditer(text) if found[1].casefold().split() == wanted), None)


def _mention(text: str, anchor: str) -> int:
    """Where the first paragraph with these words begins, or else the page."""
    found = re.search(re.escape(anchor.replace("_", " ")), text, re.I)
    return text.rfind("\n", 0, found.start()) + 1 if found else 0
