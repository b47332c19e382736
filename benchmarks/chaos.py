"""Kill a run with SIGKILL at random moments, resume it, and judge it by the log that its tools kept.

    python -m benchmarks.chaos --kills 200

The seed fixes the choice of moments, but not the timing of the processes. The model is scripted.
"""

import argparse
import itertools
import json
import os
import random
import signal
import sys
import tempfile
import time
import traceback
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from benchmarks.chaos_job import GUESTS, Log, carry_on
from tests.support.postgres import available, postgres_server

FAULTS = ("wrong results", "repeated effects", "stale effects", "unreported doubts", "unfinished runs")
LANDMARKS = ("started", "planning", "replanning", "replanning", "paused", "paused", "approved", "answering")
# Each effect that must happen: its subtask, and the subtask whose result it is given.
EFFECTS = {
    "deposit": ("deposit", "price"),
    "thanks": ("thanks", "deposit"),
    "notice": ("notice", None),
    "booking": ("booking", "hall"),
    "errand": ("errand", None),
    "cake": (None, None),
    **{guest: (f"invite[{n}]", "price") for n, guest in enumerate(GUESTS)},
}
PATIENCE = 120  # seconds, after which a process counts as hung


def live(log, job, dice):
    """One process's go at the job. With `dice` it is killed, unless it ends first. True if it was."""
    reader, writer = os.pipe()
    if not (pid := os.fork()):  # imports take seconds, so each process is forked from this warm one
        try:
            signal.alarm(PATIENCE)
            carry_on(Log(log.path, writer), *job)
        except BaseException:
            log.add("crashed", error=traceback.format_exc())
        finally:
            os._exit(0)
    os.close(writer)
    # Half the moments follow any line of the log. The rest follow a landmark, so that short phases are hit.
    moment = dice and dice.choice([dice.randrange(40), dice.choice(LANDMARKS)])
    with open(reader) as lines:
        for number, line in enumerate(lines):
            if moment in (number, line.strip()):
                time.sleep(dice.uniform(0, 0.04))
                os.kill(pid, signal.SIGKILL)
                break
        killed = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]) == -signal.SIGKILL
    return killed and not any(line["kind"] == "finished" for line in log.read())


def phase(lines):
    """What the job was doing at the end of this log."""
    now = "planning"
    for line in lines:
        if line["kind"] in ("planning", "replanning", "paused", "answering"):
            now = line["kind"]
        elif line["kind"] == "approved" or (line["kind"] == "written" and "inner" not in line["mark"]):
            now = "acting"
    return now


def judge(lines):
    """Each fault that the log shows, as (kind, detail)."""
    end = lines[-1]
    if end["kind"] != "finished":
        yield "unfinished runs", end
        return
    of = {kind: [line for line in lines if line["kind"] == kind] for kind in ("effect", "effect ended", "reading")}
    begun, doubts, results = Counter(line["what"] for line in of["effect"]), end["in_doubt"], end["results"]
    receipts = {line["what"]: line["receipt"] for line in of["effect ended"]}
    yield from (("repeated effects", what) for what, times in begun.items() if times > 1)
    yield from (("unreported doubts", what) for what in begun if what not in receipts and what not in doubts)

    inner = [line["mark"] for line in lines if line["kind"] == "written" and "inner" in line["mark"]]
    for n, line in enumerate(lines):
        if line["kind"] == "effect":
            whole = {"kind": "written", "mark": line["mark"]} in lines[:n]
            current = line["mark"] in end["marks"] + inner[-1:] and line["what"] not in ("picnic", "tent")
            allowed = line["what"] != "deposit" or {"kind": "approved"} in lines[:n]
            if not (whole and current and allowed):
                yield "stale effects", line
            source = EFFECTS.get(line["what"], (None, None))[1]
            if source and line["basis"] != results[source][1]:
                yield "wrong results", line

    for what, (id, source) in EFFECTS.items():
        if what in doubts:
            expected = ["failed", None]
        elif source in doubts:  # with no receipt to pass on, it must not be made
            expected = ["skipped", None]
        else:
            expected = ["done", receipts.get(what)]
        if ((what in receipts) != (expected[0] == "done") and what not in doubts) or (
            id and results.get(id) != expected
        ):
            yield "wrong results", (what, results.get(id), expected)
    for id in ("price", "late", "hall"):
        taken = [r["value"] for r in of["reading"] if r["what"] == id and r["mark"] in end["marks"]]
        if results.get(id) not in [["done", value] for value in taken]:
            yield "wrong results", (id, results.get(id), taken)
    if end["status"] != ("partial" if doubts else "done"):
        yield "wrong results", end


def chaos(kills, seed, folder, postgres):
    dice, figures = random.Random(seed), Counter(dict.fromkeys(FAULTS, 0))
    set_ups = itertools.cycle(itertools.product(["SQLite", *["Postgres"] * bool(postgres)], ["sync", "async"]))
    for is_async in (False, True):  # loads whatever is imported late
        log = Log(folder / f"warm-{is_async}.log")
        carry_on(log, postgres or ":memory:", is_async, "model")
    while figures["kills"] < kills:
        store, mode = next(set_ups)
        figures["runs"] += 1
        log = Log(folder / f"{figures['runs']}.log")
        database = postgres if store == "Postgres" else str(log.path.with_suffix(".db"))
        job = database, mode == "async", dice.choice(["model", "reading", "effect"])
        for life in range(min(dice.choice([1, 1, 2]), kills - figures["kills"])):
            if not live(log, job, dice):
                break
            figures.update(["kills", f"kills on {store}, {mode}", f"kills while {phase(log.read())}"])
            figures["runs killed twice"] += life
            log.add("killed")
        else:
            live(log, job, None)
        lines = log.read()
        for kind, detail in judge(lines):
            figures[kind] += 1
            print(f"Run {figures['runs']} ({store}, {mode}), {kind}: {detail}", file=sys.stderr)
        begun = {line["what"] for line in lines if line["kind"] == "effect"}
        figures["effects"] += len(begun)
        for what in lines[-1].get("in_doubt", ()):
            figures["in doubt, had begun" if what in begun else "in doubt, had not begun"] += 1
    return dict(sorted(figures.items()))


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="an empty folder in which to leave the logs and databases")
    options = parser.parse_args()
    with ExitStack() as stack:
        folder = options.keep or Path(stack.enter_context(tempfile.TemporaryDirectory()))
        postgres = stack.enter_context(postgres_server()) if available() else None
        figures = chaos(options.kills, options.seed, folder, postgres)
    print(json.dumps(figures, indent=2))
    return any(figures[kind] for kind in FAULTS)


if __name__ == "__main__":
    sys.exit(main())
