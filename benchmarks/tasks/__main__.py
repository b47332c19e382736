"""Run tool-use tasks with this agent and its peers on one model, and check each outcome. Tool times are simulated."""

import argparse
import asyncio
import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from benchmarks.tasks import contenders, suites
from benchmarks.tasks.folder import Folder, read_json, write_json
from benchmarks.tasks.hosted import hosted_model
from benchmarks.tasks.relay import relayed_model
from benchmarks.tasks.report import Result, entrants, report
from benchmarks.tasks.running import Setup, run_all
from benchmarks.tasks.usage import Usage
from planner_agent import Limits

WEEK = 7 * 24 * 3600
PATIENT = Limits(model_timeout=WEEK, run_timeout=WEEK)  # a reader is slower than any model


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m benchmarks.tasks", description=__doc__)
    add = parser.add_mutually_exclusive_group(required=True).add_argument
    add("--model", metavar="PROVIDER:NAME", help="a real model, in real time")
    add("--relay", type=Path, metavar="DIR", help="put requests in this folder, and replay at a simulated speed")
    add("--compare", type=Path, nargs="+", metavar="FILE", help="report on result files, and run nothing")
    add = parser.add_argument
    add("suites", nargs="*", type=_wanted, metavar="SUITE[=N]", help=f"of {', '.join(suites.SUITES)} (default: all)")
    add("--base-url", metavar="URL", help="an OpenAI-compatible server that has --model")
    add("--contender", action="append", choices=contenders.CONTENDERS, help="may be repeated (default: all)")
    add("--data", type=Path, metavar="DIR", help="the folder of musique.jsonl and fanoutqa.jsonl")
    add("--skip", type=int, default=0, metavar="N", help="leave out the first N tasks of each suite")
    add("--at-once", type=int, metavar="N", help="runs at the same time (default: 4, or 64 with --relay)")
    add("--out", type=Path, metavar="FILE", help="for the results (default: results.json, in DIR with --relay)")
    return parser


def _wanted(word: str) -> tuple[str, int]:
    name, equals, count = word.partition("=")
    if name not in suites.SUITES or (equals and not (count.isdecimal() and int(count))):
        raise argparse.ArgumentTypeError(f"{word!r} is not one of {', '.join(suites.SUITES)}, with =N above 0 or not")
    return name, int(count or suites.SUITES[name].count)


def _usable(name: str, lack: str | None) -> bool:
    if lack:
        print(f"Skipping {name}: {lack}.", file=sys.stderr)
    return not lack


def _ids(args: argparse.Namespace) -> list[str]:
    ids = []
    for name, count in dict(args.suites or map(_wanted, suites.SUITES)).items():
        if _usable(name, suites.lacking(name, args.data)):
            chosen = suites.select(name, count, args.skip, args.data)
            if len(chosen) < count:
                print(f"{name} has {len(chosen)} of the {count} tasks asked for.", file=sys.stderr)
            ids += chosen
    return ids


def _compare(paths: Sequence[Path]) -> str:
    files = {str(path): read_json(path) for path in paths}
    models = [f"{name}: {file['model']}" for name, file in files.items()]
    tables = report(entrants({name: file["results"] for name, file in files.items()}))
    return "\n".join([tables, "", "Geometric means a task. Tool times are simulated.", *models])


async def _record(ids: list[str], names: list[str], setup: Setup, model: str, out: Path) -> list[Result]:
    """Saves after each run, so that an interrupted one keeps what was paid for."""
    results: dict[tuple[str, str], Result] = {}
    async for result in run_all(ids, names, setup):
        results[result["task"], result["contender"]] = result
        saved = {"model": model, "results": [results[key] for key in sorted(results)]}
        await asyncio.to_thread(write_json, out, saved)
        print(f"{result['task']}, {result['contender']}: {result['fault'] or 'right'}"[:200], file=sys.stderr)
    return list(results.values())


def main(argv: Sequence[str] | None = None) -> None:
    parser = _parser()
    args = parser.parse_intermixed_args(argv)
    if args.compare:
        try:
            print(_compare(args.compare))
        except (OSError, ValueError, KeyError, TypeError) as error:
            parser.error(f"cannot read the results: {type(error).__name__}: {error}")
        return
    if args.skip < 0 or (args.at_once is not None and args.at_once < 1):
        parser.error("--skip must be 0 or more, and --at-once 1 or more")
    if args.base_url and not args.model:
        parser.error("--base-url needs --model")

    folder = Folder(args.relay) if args.relay else None
    out = args.out or (args.relay or Path()) / "results.json"
    if args.model and not args.out and out.exists():
        parser.error(f"{out} exists, and may have been paid for; name a file with --out")
    if folder:
        model = "a reader's replies, at a simulated speed"
        setup = Setup(partial(relayed_model, folder), PATIENT, args.at_once or 64, args.data)
    else:
        model = args.model
        setup = Setup(partial(hosted_model, model, args.base_url), Limits(), args.at_once or 4, args.data)
    names = [n for n in dict.fromkeys(args.contender or contenders.CONTENDERS) if _usable(n, contenders.lacking(n))]
    try:  # whatever can fail does so before the first paid call
        setup.model(Usage())
        ids = _ids(args)
        if not (ids and names):
            parser.error("there is nothing to run")
        for id in ids:
            suites.load(id, args.data)
        write_json(out, {"model": model, "results": []})
        if folder:
            folder.begin()
    except Exception as error:
        parser.error(f"cannot set up the run: {type(error).__name__}: {error}")

    if folder:
        print(f"Answer with: python -m benchmarks.tasks.reader {folder.path}", file=sys.stderr)
    try:
        results = asyncio.run(_record(ids, names, setup, model, out))
    except KeyboardInterrupt:
        sys.exit(f"Interrupted. The runs that ended are in {out}.")
    finally:
        if folder:
            folder.finish()
    print(_compare([out]))
    if all(result["raised"] for result in results):
        sys.exit(f"Every run raised an error, such as {results[0]['fault']}")


if __name__ == "__main__":
    main()
