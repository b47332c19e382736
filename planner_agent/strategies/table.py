"""The scores behind one of SayCan's choices."""

from typing import Literal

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
