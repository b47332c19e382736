"""SVG and HTML elements. A plain string is always escaped; only what `tag` made passes as markup."""

import re
from base64 import b64encode
from collections.abc import Iterable
from functools import cache
from html import escape
from importlib.resources import files
from math import ceil
from typing import NamedTuple

from planner_agent.view.text import readable

_HARMLESS = re.compile(r"[\w .,:()/·-]*")  # most text, and the quick way out


class Markup(str):
    __slots__ = ()


Content = str | None | Iterable["Content"]


def _escaped(text: str) -> str:
    return text if _HARMLESS.fullmatch(text) else escape(readable(text))


def _flat(content: Content) -> str:
    if isinstance(content, str):
        return content if isinstance(content, Markup) else _escaped(content)
    return "".join(map(_flat, content)) if content else ""


def join(content: Content) -> Markup:
    return Markup(_flat(content))


@cache
def _opening(selector: str) -> tuple[str, str]:
    name, *classes = selector.split(".")
    return name, f'<{name} class="{escape(" ".join(classes))}"' if classes else f"<{name}"


def tag(selector: str, /, *content: Content, **attributes: str | float | None) -> Markup:
    """`tag("p.note", "Hi", data_id=1)` is `<p class="note" data-id="1">Hi</p>`."""
    name, opening = _opening(selector)
    for key, value in attributes.items():
        if value is not None:
            text = _escaped(value) if isinstance(value, str) else f"{value:.7g}"
            opening += f' {key.replace("_", "-")}="{text}"'
    return Markup(f"{opening}>" if name == "img" else f"{opening}>{_flat(content)}</{name}>")


@cache
def asset(name: str) -> Markup:
    return Markup((files(__package__) / "assets" / name).read_text(encoding="utf-8"))


@cache
def _own_style() -> Markup:
    """The page's styles with the colours written in, since many SVG readers know no CSS variables."""
    colours = re.findall(r"(--[\w-]+): light-dark\((.+), (.+)\);", asset("colours.css"))
    light, dark = (
        re.sub(r"var\((--[\w-]+)\)", lambda match, p=palette: p[match[1]], asset("picture.css"))  # type: ignore[misc]
        for palette in ({row[0]: row[side] for row in colours} for side in (1, 2))
    )
    return Markup(re.sub(r"\s+", " ", f"{light} @media (prefers-color-scheme: dark) {{ {dark} }}"))


class Picture(NamedTuple):
    content: Markup
    width: float
    height: float
    label: str

    def svg(self, *, alone: bool = True) -> Markup:
        """Alone it carries its own styles; otherwise it takes the page's."""
        width, height = ceil(self.width), ceil(self.height)
        return tag(
            "svg.planner-picture",
            (tag("style", _own_style()), tag("rect.paper", width=width, height=height, rx=8)) if alone else None,
            self.content,
            xmlns="http://www.w3.org/2000/svg",
            viewBox=f"0 0 {width} {height}",
            width=width,
            height=height,
            role="img" if alone else "group",
            aria_label=self.label,
        )

    def img(self) -> Markup:
        """For notebooks, which strip inline SVG when untrusted. It shrinks a little to fit, then scrolls."""
        source = "data:image/svg+xml;base64," + b64encode(self.svg().encode()).decode()
        style = f"max-width:100%;min-width:{0.85 * self.width:.0f}px;height:auto;margin:0"
        image = tag("img", src=source, alt=self.label, width=ceil(self.width), style=style)
        return tag("div", image, style="overflow:auto;max-height:820px")
