"""Time this agent and its peers on the same jobs. The model and the tools are simulated."""

import argparse
import asyncio
import json
import sys
from collections import defaultdict
from importlib.util import find_spec
from pathlib import Path
from statistics import geometric_mean

from benchmarks.peers import report
from benchmarks.peers.jobs import SUITES, load


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.peers", description=__doc__)
    add = parser.add_argument
    add("--data", type=Path, metavar="DIR", help="task graphs as JSON Lines (default: seeded graphs)")
    add("--jobs", type=int, default=12, metavar="N", help="jobs a suite (default: 12)")
    add("--json", action="store_true", help="print the figures as JSON")
    add("--suite", action="append", choices=SUITES, help="only this suite; may be repeated")
    add("--scale", type=float, default=1, help="real seconds a simulated second (default: 1)")
    add("--at-once", type=int, default=28, metavar="N", help="runs at the same time (default: 28)")
    args = parser.parse_args()
    if not (args.jobs > 0 and args.scale > 0 and args.at_once > 0):
        parser.error("--jobs, --scale and --at-once must be positive")
    if not all(map(find_spec, ("deepagents", "starlette", "uvicorn"))):
        parser.error("the peers need the `bench` extra: pip install -e '.[bench]'")
    try:
        suites = {name: load(name, args.jobs, args.data) for name in SUITES if name in (args.suite or SUITES)}
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"cannot read the task graphs: {type(error).__name__}: {error}")
    for name in [name for name, jobs in suites.items() if not jobs]:
        print(f"No graph in {SUITES[name].file} fits the suite {name}; it is left out.", file=sys.stderr)
        del suites[name]
    if not suites:
        parser.error("there is nothing to run")

    from benchmarks.peers.contenders import CONTENDERS
    from benchmarks.peers.race import race

    runs, used = asyncio.run(race(suites, list(CONTENDERS), args.scale, args.at_once))
    figures: report.Figures = defaultdict(dict)
    for suite in suites:
        for contender in CONTENDERS:
            own = [run for run in runs if (run.suite, run.contender) == (suite, contender)]
            figures[suite][contender] = {
                "seconds": round(geometric_mean(run.seconds for run in own), 2),
                "tokens": round(geometric_mean(run.tokens for run in own)),
            }
    print(json.dumps(figures, indent=2) if args.json else report.table(figures))
    repeats = {name: sum(run.world.repeated for run in runs if run.contender == name) for name in CONTENDERS}
    print(
        f"\nSimulated model; {len(runs)} runs, all verified, in {used.wall:.0f} s. "
        f"Tool calls repeated: {', '.join(f'{name} {count}' for name, count in repeats.items())}.\n"
        f"CPU share of one core: agents {used.agents_cpu / used.wall:.0%}, "
        f"server {used.server_cpu / used.wall:.0%}. "
        f"Timers fired {1000 * used.lag / args.scale:.1f} simulated ms late on average.",
        file=sys.stderr,
    )


if __name__ == "__main__":
    main()
