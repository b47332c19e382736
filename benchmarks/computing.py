"""How long a plan takes to filter and add up many rows. The model is scripted, and it and the tools answer at once."""

import argparse
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from pydantic import BaseModel

from planner_agent import create_planner_agent, read_only
from planner_agent.testing import ScriptedModel

FILTER_AND_SUM = """rows = list_orders()
late = [row for row in rows if row["days_late"] > 3]
total = sum(row["total"] for row in late)
answer = f"{total}"
"""
LOOK_UP = """rows = list_orders()
ids = list_ids()
totals = [echo(rows[id]["total"] + 0) for id in ids]
answer = f"{sum(totals)}"
"""
SAVERS = ("none", "memory", "sqlite")


class Order(BaseModel):
    id: int
    customer: str
    total: int
    days_late: int
    due: date


@contextmanager
def saver_named(name: str) -> Iterator[Any]:
    if name != "sqlite":
        yield InMemorySaver() if name == "memory" else None
        return
    with tempfile.TemporaryDirectory() as folder, SqliteSaver.from_conn_string(str(Path(folder, "runs.db"))) as saver:
        yield saver


def measure(plan: str, size: int, saver: str, as_models: bool = False) -> tuple[float, int]:
    """The seconds of `invoke`, and the characters of the longest prompt."""
    rows: list[dict[str, Any]] = [
        {"id": n, "customer": f"customer {n % 997}", "total": n % 500, "days_late": n % 8} for n in range(size)
    ]
    counted = rows[:1000] if plan == LOOK_UP else [row for row in rows if row["days_late"] > 3]
    orders: list[Any] = [Order(**row, due=date(2027, 1, 2)) for row in rows] if as_models else rows

    @read_only
    def list_orders() -> list[Any]:
        """All orders."""
        return orders

    @read_only
    def list_ids() -> list[int]:
        """The ids of the first orders."""
        return list(range(1000))

    @read_only
    def echo(value: int) -> int:
        """The value itself."""
        return value

    model = ScriptedModel(plan=plan)
    with saver_named(saver) as checkpointer:
        agent = create_planner_agent(model, [list_orders, list_ids, echo], checkpointer=checkpointer)
        began = perf_counter()
        result = agent.invoke({"goal": "Add up the orders."}, {"configurable": {"thread_id": "one"}})
        seconds = perf_counter() - began
    assert result["answer"] == str(sum(row["total"] for row in counted)), result["reason"]
    return seconds, max(len(call.prompt) for call in model.calls)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, nargs="+", default=[100_000, 1_000_000])
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    cases = [("filter and sum", FILTER_AND_SUM, size, saver, False) for size in options.rows for saver in SAVERS]
    cases += [("the same, on Pydantic models", FILTER_AND_SUM, options.rows[0], saver, True) for saver in SAVERS]
    cases.append(("1,000 items look up a row each", LOOK_UP, 10_000, "none", False))
    print("| plan | rows | checkpointer | median seconds | longest prompt, characters |\n|---|---|---|---|---|")
    for name, plan, size, saver, as_models in cases:
        seconds, prompts = zip(*(measure(plan, size, saver, as_models) for _ in range(options.repeats)), strict=True)
        print(f"| {name} | {size:,} | {saver} | {median(seconds):.2f} | {max(prompts):,} |", flush=True)


if __name__ == "__main__":
    main()
