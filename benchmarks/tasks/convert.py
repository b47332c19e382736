"""Write the files that --data needs from the authors' own releases of MuSiQue and FanOutQA."""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.tasks.folder import compact, read_json
from benchmarks.tasks.suites.public import json_lines

Row = dict[str, Any]


def musique(path: Path) -> Iterator[Row]:
    for row in json_lines(path):
        yield {key: row[key] for key in ("id", "question", "answer")} | {
            "aliases": row["answer_aliases"],
            "steps": [{"text": step["question"]} for step in row["question_decomposition"]],
            "paragraphs": [{"title": each["title"], "text": each["paragraph_text"]} for each in row["paragraphs"]],
        }


def fanoutqa(path: Path) -> Iterator[Row]:
    for row in read_json(path):
        yield {key: row[key] for key in ("id", "question", "answer")} | {"steps": list(_flattened(row))}


def _flattened(question: Row) -> Iterator[Row]:
    for step in question["decomposition"]:
        yield from _flattened(step)
        yield {"text": step["question"], "answer": step["answer"]}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tasks.convert", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--musique", type=Path, metavar="FILE", help="musique_ans_v1.0_dev.jsonl")
    parser.add_argument("--fanoutqa", type=Path, metavar="FILE", help="fanout-final-dev.json")
    args = parser.parse_args()
    if not (args.musique or args.fanoutqa):
        parser.error("give --musique, --fanoutqa or both")
    for convert, source in [(musique, args.musique), (fanoutqa, args.fanoutqa)]:
        if source:
            try:
                text = "".join(f"{compact(row)}\n" for row in convert(source))
                args.folder.mkdir(parents=True, exist_ok=True)
                (args.folder / f"{convert.__name__}.jsonl").write_text(text, encoding="utf-8")
            except (OSError, ValueError, KeyError, TypeError) as error:
                parser.error(f"cannot convert {source}: {type(error).__name__}: {error}")


if __name__ == "__main__":
    main()
