"""What the planner reads about the tools."""

from collections.abc import Iterator
from dataclasses import dataclass, make_dataclass
from datetime import date
from enum import Enum
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, TypedDict

import pytest
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, tool
from langgraph.types import Command
from pandas import DataFrame
from pydantic import BaseModel, Field

from planner_agent import Worker, create_planner_agent
from planner_agent.testing import ScriptedModel
from tests.support.plans import call, plan


class State(Enum):
    OPEN = "open"
    PAID = "paid"


class Order(BaseModel):
    id: int = Field(alias="ID", description="The ID.")
    total: int = Field(description="In cents.")
    state: State
    due: date | None = None
    parts: list["Order"] = []


@dataclass
class Page:
    orders: list[Order]
    next: "Page | None"
    broken: "Missing"  # noqa: F821


class Row(TypedDict):
    name: str
    age: "NotRequired[int]"


class Point(NamedTuple):
    x: float
    y: float


@pytest.fixture
def listing(run):
    def listing(*tools, **options):
        model = ScriptedModel()
        run(create_planner_agent(model, list(tools), **options), {"goal": "g"})
        return model.calls[0].prompt

    return listing


def returning(annotation, name="get", **options):
    def get():
        """Get it."""

    get.__annotations__["return"] = annotation
    return tool(name, **options)(get)


def taking(name, description="Do it.", required=None, **properties):
    fields = {key: {"type": "string", "description": v} if isinstance(v, str) else v for key, v in properties.items()}
    schema = {"type": "object", "properties": fields, "required": list(fields) if required is None else required}
    return StructuredTool(name=name, description=description, args_schema=schema, func=lambda **args: "")


@pytest.mark.parametrize(
    ("annotation", "shown"),
    [
        (str, " -> str"),
        (None, " -> None"),
        ("list[int] | None", " -> list[int] | None"),
        (dict[int, list[float]], " -> dict[int, list[float]]"),
        (list[dict[str, Any]], " -> list[dict]"),
        (Literal["a", 1, True], ' -> "a" | 1 | True'),
        (Annotated[tuple[int, ...], "x"], " -> tuple[int, ...]"),
        (Point, " -> tuple[x: float, y: float]"),
        (Iterator[str], " -> list[str]"),
        (DataFrame, " -> DataFrame"),
        *((each, "") for each in (dict, dict[str, Any], Any, object, ToolMessage, Command | str, 3)),
    ],
)
def test_a_signature_shows_what_is_returned(listing, annotation, shown):
    assert f"\nget(){shown}: Get it." in listing(returning(annotation))


def test_each_named_type_is_written_once(listing):
    text = listing(returning(Page, "page"), returning(list[Order], "orders"), returning(Row, "row"))

    assert "page() -> Page: Get it.\norders() -> list[Order]: Get it.\nrow() -> Row: Get it." in text
    assert (
        "Types:\n"
        "Page = {orders: list[Order], next: Page | None, broken: Any}\n"
        "Order = {id: int, total: int (In cents), state: State, due: date | None, parts: list[Order]}\n"
        'State = "open" | "paid"\n'
        "Row = {name: str, age?: int}\n\n"
        "name? means optional."
    ) in text


def test_two_types_of_one_name_are_told_apart(listing):
    text = listing(*(returning(make_dataclass("Item", [(name, int)]), name) for name in "ab"))

    assert "b() -> Item2:" in text
    assert "Item = {a: int}\nItem2 = {b: int}" in text


@pytest.mark.parametrize(
    ("annotation", "shown"),
    [(tuple[str, DataFrame], " -> DataFrame"), (tuple[str, int | None], " -> int | str"), (tuple, "")],
)
def test_a_tool_with_an_artifact_shows_what_a_reference_passes(listing, annotation, shown):
    assert f"get(){shown}: " in listing(returning(annotation, response_format="content_and_artifact"))


def test_a_tool_class_and_a_workers_own_tool_show_their_types(listing):
    class Rows(BaseTool):
        def _run(self) -> list[Row]:
            return []

    text = listing(workers={"clerk": Worker(tools=[Rows(name="rows", description="All.")])})

    assert "clerk\n  rows() -> list[Row]: All.\n\nTypes:\nRow = " in text


@pytest.mark.parametrize("annotation", ["Missing", "list[", "1 / 0"])
def test_a_bad_annotation_costs_only_the_type(run, listing, annotation):
    def plain(n: int = 1, *, m: int = 2):
        """Add."""
        return n + m

    plain.__annotations__["return"] = annotation
    built = StructuredTool(name="built", description="Add.", args_schema={"properties": {}}, func=plain)

    assert "plain(n=1, m=2): Add.\nbuilt(): Add." in listing(plain, built)
    results = run(create_planner_agent(None, [plain, built]), plan(call("a", "plain", n=5), call("b", "built")))
    assert [each.output for each in results["results"].values()] == [7, 3]


def test_parameters_are_short(listing):
    def find(a: str | None, b: str | None = None, c: int = 3, d: bool = False, e: Literal["x", "y"] = "x"):
        """Find."""

    assert 'find(a: str | None, b?: str, c=3, d=False, e: "x" | "y" = "x"): Find.' in listing(find)


@pytest.mark.parametrize(
    ("name", "note", "kept"),
    [
        ("order_id", "The ID of the order to cancel.", None),
        ("orderIds", "Order IDs (optional)", None),
        ("order", "The ID of the order.", "ID of the order"),
        ("order", "The order to cancel from.", "to cancel from"),
        ("name_or_id", "Name of the buyer", "Name of the buyer"),
        ("date", "Dates of travel", "Dates of travel"),
        ("fee", "Fee, %", "Fee, %"),
        ("fee", "수수료", "수수료"),
        ("fee", "Fee\n in cents. Defaults to 5.", "Fee in cents"),
        ("fee", "The fee. Must be in cents.", "Must be in cents"),
        ("fee", "Defaults to 6.", "Defaults to 6"),
    ],
)
def test_only_a_note_that_says_nothing_is_dropped(listing, name, note, kept):
    parameter = {"type": "integer", "default": 5, "description": note}

    text = listing(taking("cancel_order", required=[], **{name: parameter}), taking("last"))

    assert (f"Do it.\n  {name}: {kept}\nlast(" if kept else "Do it.\nlast(") in text


@pytest.mark.parametrize(
    ("description", "parameters", "is_kept"),
    [
        ("Get the price of the given hotel.", ["hotel"], False),
        ("Get the prices of the hotel.", ["hotel"], True),
        ("Get the price, in $.", ["hotel"], True),
        ("호텔 가격", ["hotel"], True),
        ("Get the price to the hotel.", ["hotel"], True),
        ("Get the price of the room of the hotel.", ["hotel", "room"], True),
    ],
)
def test_only_a_description_that_says_nothing_is_dropped(listing, description, parameters, is_kept):
    tool = taking("get_price", **dict.fromkeys(parameters, ""))
    tool.description = description

    assert (description in listing(tool)) == is_kept


def test_a_note_that_says_which_of_two_things_is_meant_stays(listing):
    assert "id: of the role" in listing(taking("assign_user_role", id="ID of the role", to=""))


def test_notes_that_differ_only_in_their_parameters_name_are_written_once(listing):
    tool = taking("ship", street="Street of the buyer", zip_code="The ZIP code of the buyer", to="Name of the buyer")

    assert "  street, zip_code: of the buyer; to: Name of the buyer" in listing(tool)


def test_a_parameters_note_is_shared_only_if_all_tools_agree(listing):
    token, day = "Given by the login tool, and good for one hour from then on", "As YYYY-MM-DD"

    text = listing(
        taking("a", token=token, start=day, end=day), taking("b", token=token, start=day), taking("c", start="")
    )

    assert f"Do it.\n  start, end: {day}\nb(token: str, start: str): Do it.\n  start: {day}\n" in text
    assert f"Parameters, in every tool that has them:\ntoken: {token}" in text
    assert text.count(token) == 1


def test_repeated_sentences_and_shapes_are_written_once(listing):
    said = "This belongs to the mail system, e.g. Outlook. It acts for the user who is logged in."
    shape = "{id: string, sender: {name: string, address: string}, subject: string, read: boolean}"

    text = listing(
        taking("a", f"{said} Gives {shape}. Shape1 is taken."), taking("b", f"{said} Lists [{shape}]. Be brief.")
    )

    assert "a(): [note1] Gives Shape2. Shape1 is taken.\nb(): [note1] Lists [Shape2]. Be brief." in text
    assert f"Types:\nShape2 = {shape}\n\nNotes:\n[note1] {said}" in text
    assert "optional." not in text


def test_a_parsed_docstring_keeps_what_it_says_of_the_reply(listing):
    def get(id: int):
        """Get it.

        Args:
            id: Which one.

        Returns:
            A dict with `total`, in cents.
        """

    parsed = StructuredTool.from_function(get, parse_docstring=True)
    described = StructuredTool.from_function(get, description="Fetch it.")

    assert "get(id: int): Get it. Returns: A dict with `total`, in cents." in listing(parsed)
    assert (listing(get).count("in cents"), listing(described).count("in cents")) == (1, 0)
