"""SayCan's record of each choice."""

from typing import Any, Literal

from pydantic import BaseModel

DONE = "done"


class Score(BaseModel):
    skill: str
    say: float
    can: float

    @property
    def score(self) -> float:
        return self.say * self.can


class Table(BaseModel):
    """One step's scores, in the order of the skills."""

    rows: list[Score]
    source: Literal["logprobs", "ranking"]
    """Where say came from. In a ranking, each skill counts half as much as the one before."""

    @property
    def wanted(self) -> Score:
        """The model's own first choice."""
        return max(self.rows, key=lambda row: (row.say, row.skill == DONE))

    @property
    def taken(self) -> Score:
        """On a tie, as when nothing is both wanted and possible, it stops."""
        return max(self.rows, key=lambda row: (row.score, row.skill == DONE))

    @property
    def verdict(self) -> str:
        taken, wanted = self.taken, self.wanted
        detour = "" if wanted is taken else f', in place of "{wanted.skill}" (can {wanted.can:.2f})'
        return f'"{taken.skill}": say {taken.say:.2f} × can {taken.can:.2f}{detour}'


class Scores(BaseModel):
    """A table for each step. It draws itself in a notebook."""

    tables: list[Table]

    def __str__(self) -> str:
        return "\n".join(f"{n}. {table.verdict}" for n, table in enumerate(self.tables, 1))

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        from planner_agent.strategies.drawing import picture

        return {"text/html": str(picture(self).img()), "text/plain": str(self)}
