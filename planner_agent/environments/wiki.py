"""The ReAct paper's `search` and `lookup`, over Wikipedia or over pages of your own."""

import re
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, Protocol

from langchain_core.tools import BaseTool, StructuredTool, ToolException
from langgraph.prebuilt import InjectedState

from planner_agent.environments.corpus import Corpus
from planner_agent.environments.mediawiki import MediaWiki
from planner_agent.results import Call
from planner_agent.text import as_text

_OPENING_SENTENCES = 5
_SIMILAR_TITLES = 5
_LONGEST_QUERY = 300  # Wikipedia's search takes no more
# No break after an initial or a title: "John F. Kennedy", "Dr. No".
_BREAK = re.compile(r"\n|(?<=[。！？])|(?<=[.!?])(?<!\b[A-Z]\.)(?<!\b(?:Mr|Ms|Dr|St|Jr|No)\.) +(?![a-z ])")


class Pages(Protocol):
    def page(self, title: str) -> str | Sequence[str] | None:
        """Its text, or its sentences. None if no one page has that title."""

    def similar(self, query: str, count: int) -> list[str]: ...


def wikipedia_tools(contact: str, language: str = "en", *, api_url: str | None = None) -> list[BaseTool]:
    """`search` and `lookup` over the MediaWiki API. Wikimedia requires a `contact`: your email address or URL."""
    return _tools(MediaWiki(contact, language, api_url))


def corpus_tools(pages: Mapping[str, str | Sequence[str]]) -> list[BaseTool]:
    """`search` and `lookup` over pages by title, each a text or a list of sentences."""
    return _tools(Corpus(pages))


def _tools(pages: Pages) -> list[BaseTool]:
    def sentences(entity: str) -> list[str] | None:
        page = pages.page(entity) or pages.page(entity.strip("\"' "))
        parts = _BREAK.split(page) if isinstance(page, str) else page
        return None if parts is None else [" ".join(part.split()) for part in parts if part.strip()]

    def search(entity: str) -> str:
        """Gives the first sentences of the page with this title, or else similar titles."""
        if not 0 < len(entity.strip()) <= _LONGEST_QUERY:
            raise ToolException(f"Give a title of 1 to {_LONGEST_QUERY} characters.")
        if page := sentences(entity):
            return " ".join(page[:_OPENING_SENTENCES])
        raise ToolException(f"Could not find {entity}. Similar: {as_text(pages.similar(entity, _SIMILAR_TITLES))}")

    def lookup(keyword: str, state: Annotated[dict[str, Any], InjectedState]) -> str:
        """Gives the next sentence with this keyword in the page last found by search."""
        # The page and the place in it follow from the subtask's own calls: there is no state to share or lose.
        wanted, asked, page = keyword.casefold(), [], None
        for call in reversed(_calls(state)):
            if call.name == "lookup":
                asked.append(str(call.args.get("keyword")).casefold())
            elif call.name == "search" and (page := sentences(str(call.args.get("entity")))):
                break
        if not page:
            raise ToolException("No page is open. Use search first.")
        found = [sentence for sentence in page if wanted in sentence.casefold()]
        seen = next((n for n, earlier in enumerate(asked) if earlier != wanted), len(asked))
        return f"(Result {seen + 1} / {len(found)}) {found[seen]}" if seen < len(found) else "No more results."

    return [
        StructuredTool.from_function(function, handle_tool_error=True, metadata={"read_only": True})
        for function in (search, lookup)
    ]


def _calls(state: Mapping[str, Any]) -> Sequence[Call]:
    if "calls" in state:
        return state["calls"]  # type: ignore[no-any-return]
    messages = state["messages"]  # another library's agent, such as one from `create_agent`
    answered = {message.tool_call_id for message in messages if message.type == "tool"}
    made = (call for message in messages for call in getattr(message, "tool_calls", ()))
    return [Call(name=call["name"], args=call["args"]) for call in made if call["id"] in answered]
