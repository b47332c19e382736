"""The first questions of 2WikiMultihopQA through the real command, each with its paragraphs as files.

python -m benchmarks.local_2wiki --data ../shared/data
"""

import argparse
import json
import os
import re
import string
import subprocess
import sys
import tempfile
import time
from itertools import islice
from pathlib import Path
from typing import Any

TIMEOUT = 1800


def normal(text: str) -> str:
    """As the data set's own scorer compares answers: without case, punctuation or articles."""
    bare = text.lower().translate(str.maketrans("", "", string.punctuation))
    return " ".join(re.sub(r"\b(a|an|the)\b", " ", bare).split())


def cpu_seconds() -> float:
    """Of the commands that have ended, with their model servers."""
    return os.times().children_user + os.times().children_system


def ask(record: dict[str, Any], model: str) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as folder:
        docs = Path(folder, "docs")
        docs.mkdir()
        for n, paragraph in enumerate(record["paragraphs"]):
            text = f"# {paragraph['title']}\n\n{' '.join(paragraph['sentences'])}\n"
            (docs / f"{n}.md").write_text(text, encoding="utf-8")
        command = [sys.executable, "-m", "planner_agent", "run", record["question"]]
        command += ["--model", model, "--docs", str(docs), "--runs-dir", folder, "--json"]
        began, spent = time.monotonic(), cpu_seconds()
        try:
            ended = subprocess.run(command, capture_output=True, timeout=TIMEOUT, check=False)
            report = json.loads(ended.stdout)
        except subprocess.TimeoutExpired:
            report = {"status": "hung", "answer": ""}
        except json.JSONDecodeError:
            sys.stderr.buffer.write(ended.stderr)
            report = {"status": "crashed", "answer": ""}
    said = report["answer"].partition("Not finished.")[0].strip()  # what follows may quote the documents
    answer, gold = normal(said), normal(record["answer"])
    return {
        "question": record["question"],
        "gold": record["answer"],
        "answer": said,
        "status": report["status"],
        "exact": answer == gold,
        "contained": f" {gold} " in f" {answer} ",
        "seconds": round(time.monotonic() - began),
        "cpu_seconds": round(cpu_seconds() - spent),
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="the folder that holds 2wiki.jsonl")
    parser.add_argument("--model", default="local")
    parser.add_argument("--count", type=int, default=10)
    parser.add_argument("--skip", type=int, default=0)
    args = parser.parse_args()
    rows = []
    with (args.data / "2wiki.jsonl").open(encoding="utf-8") as lines:
        for line in islice(lines, args.skip, args.skip + args.count):
            rows.append(ask(json.loads(line), args.model))
            print(json.dumps(rows[-1], ensure_ascii=False), flush=True)
    exact, contained, seconds = (sum(row[key] for row in rows) for key in ("exact", "contained", "seconds"))
    print(f"{len(rows)} questions: {exact} exact, {contained} contained, {seconds} s in all")
    sys.exit(any(row["status"] in ("hung", "crashed") for row in rows))


if __name__ == "__main__":
    main()
