"""The attempts that last through revisions, and what a revision makes of them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence

from planner_agent.facts import Revised
from planner_agent.scheduling.attempts import Attempt, Node, Work
from planner_agent.scheduling.edges import is_accepted


class KnownAttempts:
    """They are kept by name, so that a DAG which is built afresh finds its unchanged work again."""

    def __init__(self) -> None:
        self._by_name: dict[str, Attempt] = {}
        self._retries: Counter[str] = Counter()

    def get(self, name: str) -> Attempt | None:
        return self._by_name.get(name)

    def add(self, work: Work) -> Attempt:
        key = f"{work.name}-{self._retries[work.name]}"
        attempt = self._by_name[work.name] = Attempt(work.name, key, mendable=work.mendable, vetoed=work.vetoed)
        return attempt

    def forget(self, attempt: Attempt, was_draft: bool = False) -> None:
        """If the same work is wanted again, it gets a new attempt."""
        if self._by_name.get(attempt.name) is not attempt:  # it has been forgotten already
            return
        del self._by_name[attempt.name]
        if not was_draft:  # a draft is not saved, so what happens to one must leave no trace in later keys
            self._retries[attempt.name] += 1

    def judge(
        self, fact: Revised, nodes: Iterable[Node], dependants: Mapping[str, Sequence[Node]], drafted: Collection[str]
    ) -> None:
        """Close the problems that the re-planner was asked about, and retry what it wrote again."""
        patch, asked = fact.revision.patch, {problem.subtask for problem in fact.revision.problems}
        written = {*patch.drop, *patch.redo, *(subtask.id for subtask in patch.add)}
        named = written | set(patch.keep)
        for node in nodes:
            attempt, owner = node.attempt, (node.parent or node).id
            assert attempt
            if owner in drafted and attempt.status != "skipped":
                continue
            if node.id in asked:
                attempt.verdict = "accepted" if is_accepted(node, dependants[owner], fact) else "lost"
            if attempt.verdict and attempt.status == "contradicted":
                attempt.cleared = {*attempt.cleared, *named}
            is_retried = owner in written and attempt.status in ("failed", "contradicted", "skipped")
            is_now_decided = owner in patch.keep and attempt.status == "skipped"
            if is_retried or is_now_decided or owner in patch.redo:
                self.forget(attempt, was_draft=owner in drafted)
