"""Running strategies over questions: side by side, resumably, and past any item that fails."""

import asyncio
from collections.abc import Mapping
from os import PathLike
from pathlib import Path
from time import monotonic
from typing import Any, Unpack
from uuid import uuid4

from langchain_core.messages import HumanMessage
from langchain_core.runnables import Runnable
from pydantic import ValidationError
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress
from typing_extensions import TypedDict

from planner_agent.concurrency.scope import Scope, drive
from planner_agent.errors import SetupError
from planner_agent.evaluation.questions import Question, Questions
from planner_agent.evaluation.report import Report, Row
from planner_agent.evaluation.scoring import score
from planner_agent.notice import without_notice
from planner_agent.text import as_text, describe_error

Strategies = Mapping[str, Runnable[Any, Any]]


class Options(TypedDict, total=False):
    limit: int | None
    """Only the first so many questions."""
    concurrency: int
    """Attempts at once: 8 by default."""
    out: str | PathLike[str] | None
    """A JSON Lines file that gets each row as it ends. Rows already there are not run again."""
    progress: bool


def evaluate(questions: Questions, strategies: Strategies, **options: Unpack[Options]) -> Report:
    """Put each question to each strategy: a `lineup`, or any graphs over `messages` by name."""
    scope = Scope(None)
    task = scope.launch(None, lambda: aevaluate(questions, strategies, **options))
    try:
        drive(scope.wait(task))
        return task.result()
    finally:
        if task.cancel:
            task.cancel()


async def aevaluate(questions: Questions, strategies: Strategies, **options: Unpack[Options]) -> Report:
    """`evaluate`, for async code."""
    if unknown := sorted(options.keys() - Options.__annotations__.keys()):
        raise TypeError(f"Unexpected keyword argument {unknown[0]!r}.")
    limit, concurrency, out = options.get("limit"), options.get("concurrency", 8), options.get("out")
    if concurrency < 1 or (limit is not None and limit < 1):
        raise SetupError("`limit` and `concurrency` must be at least 1.")
    if not (isinstance(strategies, Mapping) and strategies):
        raise SetupError("`strategies` must be a dict of graphs by name, such as `lineup` gives.")
    setup, path = getattr(strategies, "setup", ""), Path(out) if out else None
    rows = _resume(path, setup) if path else {}
    # Question by question, so that every strategy has got equally far whenever the run is stopped.
    wanted = [(name, item) for item in questions.items[:limit] for name in strategies]
    left = [(name, item) for name, item in wanted if (name, item.id, item.text) not in rows]
    queue, console = iter(left), Console(stderr=True, force_jupyter=False)
    bar = Progress(
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        console=console,
        disable=not options.get("progress", True),
        redirect_stdout=False,
    )
    bar_id = bar.add_task("Evaluating", total=len(wanted), completed=len(wanted) - len(left))

    async def work() -> None:
        for name, item in queue:
            row = Row(strategy=name, id=item.id, question=item.text, setup=setup)
            row = rows[name, item.id, item.text] = _scored(await _attempt(strategies[name], row), item, questions)
            if path:
                with path.open("a", encoding="utf-8") as file:
                    file.write(as_text(dict(row)) + "\n")
            bar.advance(bar_id)

    workers = [asyncio.create_task(work()) for _ in range(min(concurrency, len(left)))]
    try:
        with bar:
            await asyncio.gather(*workers)
    finally:
        for worker in workers:
            worker.cancel()
        await asyncio.gather(*workers, return_exceptions=True)
    # Saved rows are scored again, since a gold answer may have been corrected.
    return Report(questions.kind, [_scored(rows[name, item.id, item.text], item, questions) for name, item in wanted])


def _resume(path: Path, setup: str) -> dict[tuple[str, str, str], Row]:
    with path.open("a+b") as file:  # a path that cannot be written fails now, before any call is paid for
        file.seek(0)
        lines = file.read().splitlines(keepends=True)
        is_unended = bool(lines) and not lines[-1].endswith((b"\n", b"\r"))
        torn = lines.pop() if is_unended and not _is_row(lines[-1]) else b""
        try:
            rows = [Row.model_validate_json(line) for line in lines if line.strip()]
        except ValidationError:
            rows = None
        if rows is None or not b'{"strategy": '.startswith(torn[:13]):
            raise SetupError(f"{path} holds something other than an evaluation's rows. Name another file.")
        if other := next((row for row in rows if row.setup != setup), None):
            raise SetupError(f"{path} was made with other settings ({other.setup}), not ({setup}). Name another file.")
        file.truncate(file.tell() - len(torn))  # the run was killed in the middle of a line
        if is_unended and not torn:  # an editor dropped the last line break
            file.write(b"\n")
    return {(row.strategy, row.id, row.question): row for row in rows if not row.crashed}


def _is_row(line: bytes) -> bool:
    try:
        Row.model_validate_json(line)
    except ValidationError:
        return False
    return True


async def _attempt(graph: Runnable[Any, Any], row: Row) -> Row:
    began = monotonic()
    try:
        config: Any = {"configurable": {"thread_id": uuid4().hex}}
        found = _read(await graph.ainvoke({"messages": [HumanMessage(row.question)]}, config))
    except SetupError:
        raise  # every other item would fail in the same way
    except Exception as error:
        found = {"note": describe_error(error), "crashed": True}
    return row.model_copy(update={**found, "seconds": monotonic() - began})


def _read(state: dict[str, Any]) -> dict[str, Any]:
    if state.get("__interrupt__"):
        return {"note": "It paused for a person.", "crashed": True}
    if usage := state.get("usage"):
        calls, tokens = usage.calls, usage.tokens
    else:
        replies = [message.usage_metadata for message in state["messages"] if message.type == "ai"]
        calls, tokens = len(replies), sum(u["total_tokens"] for u in replies) if all(replies) else None
    text = state["answer"] if "answer" in state else str(state["messages"][-1].text)
    if state.get("status") in ("failed", "contradicted"):
        return {"note": text, "crashed": not calls, "calls": calls, "tokens": tokens}
    return {"answer": text, "note": state.get("reason") or "", "calls": calls, "tokens": tokens}


def _scored(row: Row, item: Question, questions: Questions) -> Row:
    answer = without_notice(row.answer)
    exact, f1 = score(answer, item.answers, questions.kind) if row.answer else (False, 0.0)
    return row.model_copy(update={"exact": exact, "f1": f1})
