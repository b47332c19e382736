"""How many ten-subtask runs finish right when a share of the model's requests fail.

    python -m benchmarks.flaky_provider --runs 100 --rate 0.2

The model is scripted and the faults are simulated; the HTTP client is the real one, with its own retries off.
"""

import argparse
import asyncio
import random
import re
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from planner_agent import Limits, create_planner_agent
from tests.support.loopback import DROP, SILENCE, UNPOOLED, Error, Loopback, Request, Say

# What a broken stream has said is wrong, so that a run which keeps any of it is wrong too.
BROKEN = {"planner": 'n0 = task("Add 999")\nn1 = task("Add', "worker": "999", "responder": "999"}
SUBTASKS = 10
PLAN = "".join(f'n{n} = task("Add {n}"{f", n{n - 5}" * (n >= 5)})\n' for n in range(SUBTASKS)) + "end"


def numbers_in(request: Request) -> list[int]:
    return [int(number) for number in re.findall(r"<result [^\n]*>\n(\d+)\n", request.text)]


def worker(request: Request) -> str | tuple[str, dict[str, int]]:
    if request.messages[-1]["role"] == "tool":
        return request.last
    return "add", {"a": int(request.task.removeprefix("Add ")), "b": sum(numbers_in(request))}


def one_run(seed: int, rate: float, silence: float) -> tuple[bool, Counter[str]]:
    """Whether the run was right, and its requests by fault. Even seeds use `invoke`, and odd ones `ainvoke`."""
    met: list[str] = []
    added: list[int] = []

    def add(a: int, b: int) -> int:
        """Add two numbers. It counts as a call with effects."""
        added.append(a)
        return a + b

    def before(request: Request) -> Say | Error | None:
        # Seeded by the request's place, so that the order in which requests arrive does not matter.
        place = request.role, request.task
        turn = sum((earlier.role, earlier.task) == place for earlier in list(server.requests))
        dice = random.Random(f"{seed} {place} {turn}")
        faults = {
            "429": Error(429, headers={"Retry-After": "0.1"}),
            "500": Error(500),
            "dropped": dice.choice([DROP, Say(BROKEN.get(request.role, ""), then="drop")]),
            "silent": dice.choice([SILENCE, Say(BROKEN.get(request.role, ""), then="silence")]),
        }
        met.append(name := dice.choice(list(faults)) if dice.random() < rate else "served")
        return faults.get(name)

    with Loopback(PLAN, worker, responder=lambda r: str(sum(numbers_in(r))), before=before) as server:
        # Each run has its own event loop, which a kept connection would outlive.
        model = server.model(streaming=True, default_headers=UNPOOLED)
        agent = create_planner_agent(model, [add], limits=Limits(model_timeout=silence))
        goal = {"goal": "Add them up"}
        result = asyncio.run(agent.ainvoke(goal)) if seed % 2 else agent.invoke(goal)

    expected = {f"n{n}": n if n < 5 else 2 * n - 5 for n in range(SUBTASKS)}
    right = (
        (result["status"], result["answer"]) == ("done", str(sum(expected.values())))
        and {id: each.output for id, each in result["results"].items()} == {k: str(v) for k, v in expected.items()}
        and sorted(added) == list(range(SUBTASKS))
        and not server.asked("replanner")
    )
    if not right:
        print(f"seed {seed}: {result['status']}, {result['answer']!r}, calls {sorted(added)}")
    return right, Counter(met)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--rate", type=float, default=0.2, help="the share of requests that fail")
    parser.add_argument("--silence", type=float, default=3, help="model_timeout, in seconds")
    parser.add_argument("--at-once", type=int, default=5, help="runs side by side")
    options = parser.parse_args()
    with ThreadPoolExecutor(options.at_once) as pool:
        runs = list(pool.map(lambda seed: one_run(seed, options.rate, options.silence), range(options.runs)))
    met = sum((counts for _, counts in runs), Counter[str]())
    print(f"{sum(right for right, _ in runs)} of {len(runs)} runs right; {met.total()} requests: {dict(met)}")


if __name__ == "__main__":
    main()
