"""SayCan's record of each choice."""

from typing import Any

from pydantic import BaseModel

from planner_agent.strategies.drawing import picture
from planner_agent.strategies.table import Table


class Scores(BaseModel):
    """A table for each step. It draws itself in a notebook."""

    tables: list[Table]

    def __str__(self) -> str:
        return "\n".join(f"{n}. {table.verdict}" for n, table in enumerate(self.tables, 1))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        return {"text/html": str(picture(self.tables).img()), "text/plain": str(self)}
