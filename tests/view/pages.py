"""Reading what the views show."""

import io
import re
from base64 import b64decode
from html import unescape

from rich.console import Console

from planner_agent import show
from planner_agent.view.terminal import progress


def card(page, id):
    return page.locator(f'.board:visible .stage.current .card[data-id="{id}"]')


def status(page, id):
    return card(page, id).get_attribute("data-status")


def traced(page):
    return [trace.get_attribute("data-trace") for trace in page.locator(".trace:visible").all()]


def visible(page, selector="aside"):
    return " ".join(page.locator(f"{selector} >> visible=true").first.inner_text().split())


def is_in_view(locator):
    """Whether a finger on its top left and on its bottom right would touch it."""
    return locator.evaluate(
        """element => {
            const box = element.getBoundingClientRect();
            const corners = [[box.left + 10, box.top + 10], [box.right - 10, box.bottom - 10]];
            return corners.every(([x, y]) => element.contains(document.elementFromPoint(x, y)));
        }"""
    )


def words(html):
    html = re.sub(r"<(style|script).*?</\1>", "", html, flags=re.S)
    return " ".join(unescape(re.sub(r"<[^>]+>", " ", html)).split())


def notebook(run, reasoning="full"):
    """A notebook's HTML, with its pictures decoded."""
    html = show(run, reasoning)._repr_mimebundle_()["text/html"]
    return re.sub(r'<img src="data:[^,]+,([^"]+)"[^>]*>', lambda image: b64decode(image[1]).decode(), html)


def printed(events, terminal=False):
    console = Console(file=io.StringIO(), width=120, height=40, force_terminal=terminal, _environ={"TERM": "xterm"})
    with progress(console) as take:
        for event in events:
            take(event)
    return console.file.getvalue()
