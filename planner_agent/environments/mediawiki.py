"""Pages from the MediaWiki Action API, fetched as its etiquette asks: named, in series, and cached."""

import re
import threading
import time
from functools import lru_cache
from importlib.metadata import version
from typing import Any

import httpx

from planner_agent.errors import SetupError

_TRIES = 4
_LONGEST_WAIT = 30
_NOT_IN_TITLES = re.compile(r"[|<>\[\]{}\x00-\x1f]")  # "|" would also ask for several pages
_HEADING = re.compile(r"^==+ .* ==+$", re.M)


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
        if _NOT_IN_TITLES.search(title) or not title.strip():
            return None
        found = self._page(title)
        if found is None:  # titles are case-sensitive after their first letter; a near match is not
            near = self._titles(title, srwhat="nearmatch", srlimit=1)
            found = self._page(near[0]) if near else None
        if found is None or "disambiguation" in found.get("pageprops", {}):
            return None
        return _HEADING.sub("", found.get("extract", ""))

    def similar(self, query: str, count: int) -> list[str]:
        titles = self._titles(query, srlimit=count + 1)
        return [title for title in titles if title.casefold() != query.casefold()][:count]

    def _page(self, title: str) -> dict[str, Any] | None:
        query = self._query(
            titles=title, redirects=1, prop="extracts|pageprops", explaintext=1, ppprop="disambiguation"
        )
        return next((p for p in query.get("pages", ()) if not ("missing" in p or "invalid" in p)), None)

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
            if response.status_code not in (429, 503):
                body = response.raise_for_status().json()
                if "error" not in body:
                    return body.get("query", {})  # type: ignore[no-any-return]
                if body["error"].get("code") != "ratelimited":
                    raise WikiError(body["error"].get("info", "The wiki refused the request."))
            asked = response.headers.get("Retry-After", "")
            self._not_before = time.monotonic() + (int(asked) if asked.isdecimal() else 5 * 2**attempt)
        raise WikiError("The wiki is limiting requests. Try again later.")
