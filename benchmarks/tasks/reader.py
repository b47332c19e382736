"""Show the requests that wait in a relay's folder, and take replies to them."""

import argparse
import json
import re
import sys
import time
from dataclasses import asdict
from pathlib import Path

from benchmarks.tasks.folder import Folder, Reply, compact, read_json, write_json
from benchmarks.tasks.showing import Shown

PAGE = 24_000  # characters, which a model's shell tool shows uncut
GATHER = 4  # seconds for more requests to arrive, so that they come in batches
GUIDE = """You are the model behind each request below. Answer each as if it were the only one that you had seen.
Run this command with --reply, and give it any number of replies on standard input, in this form:

@reply 1
The text of the reply, if it has any.
@call tool_name {"argument": "value"}

Write one @call for each tool call, and only for a tool that the request lists under [tools].
A tool's definition is shown once, and long text that you have seen is cut short; --full N shows all of a request."""


def parse_replies(text: str) -> dict[int, Reply]:
    """Raises `ValueError` if any is malformed, since a reply is kept for good."""
    before, *pieces = re.split(r"^@reply +(\d+)[ \t]*$", text, flags=re.MULTILINE)
    if before.strip() or not pieces:
        raise ValueError("the input must begin with a line such as `@reply 1`")
    replies = {}
    for number, body in zip(pieces[::2], pieces[1::2], strict=True):
        words, *calls = re.split(r"^@call +", body, flags=re.MULTILINE)
        if not body.strip() or int(number) in replies:
            raise ValueError(f"reply {number} is empty, or is given twice")
        replies[int(number)] = Reply(text=words.strip(), calls=[_call(call, number) for call in calls])
    return replies


def _call(text: str, number: str) -> dict[str, str]:
    try:
        name, written = text.split(maxsplit=1)
        if isinstance(arguments := json.loads(written), dict):
            return {"name": name, "arguments": compact(arguments)}
        raise ValueError("not an object")
    except ValueError as error:
        raise ValueError(f"in reply {number}, a @call is not just a name and one JSON object: {error}") from None


class Reader:
    """One reader's place in a folder, kept between commands."""

    def __init__(self, folder: Folder, new: bool = False) -> None:
        self._folder, self._file = folder, folder.path / "reader.json"
        kept = read_json(self._file) if self._file.exists() and not new else {}
        self._shown = Shown(**kept.get("shown", {}))
        self._unread: str = kept.get("unread", f"{GUIDE}\n\n")

    def take(self, text: str) -> None:
        """Keeps all of the replies, or none."""
        replies = {self._key(number): reply for number, reply in parse_replies(text).items()}
        if again := [self._shown.requests[key] for key in replies if self._folder.reply(key)]:
            raise ValueError(f"already answered: {again}")
        for key, reply in replies.items():
            self._folder.answer(key, reply)

    def full(self, number: int) -> str:
        return Shown().show(self._folder.request(self._key(number)), number, cut=False)

    def wait(self, seconds: float) -> None:
        """Until there is something to answer, or the run is over."""
        if not self._folder.waiting():
            deadline = time.monotonic() + seconds
            while not (self._folder.waiting() or self._folder.finished) and time.monotonic() < deadline:
                time.sleep(0.2)
            time.sleep(0 if self._folder.finished else min(GATHER, seconds))

    def page(self) -> str:
        if self._folder.finished:
            return "FINISHED: the run is over."
        waiting, numbers = self._folder.waiting(), self._shown.requests
        for key in waiting:
            if key not in numbers and len(self._unread) < PAGE * 2 // 3:
                self._unread += self._shown.show(self._folder.request(key), len(numbers) + 1) + "\n\n"
        page, self._unread = self._unread[:PAGE], self._unread[PAGE:]
        write_json(self._file, {"shown": asdict(self._shown), "unread": self._unread})
        if self._unread:
            return f"{page}\n[The last request is cut off here. Run the command again for the rest, then answer it.]"
        if not waiting:
            return f"{page}Nothing waits yet. Run the command again."
        shown = sorted(numbers[key] for key in waiting if key in numbers)
        return f"{page}To answer: {', '.join(map(str, shown))}. Not yet shown: {len(waiting) - len(shown)}."

    def _key(self, number: int) -> str:
        for key, given in self._shown.requests.items():
            if given == number:
                return key
        raise ValueError(f"there is no request {number}")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.tasks.reader", description=__doc__)
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument("--wait", type=float, default=90, metavar="SECONDS", help="for a request (default: 90)")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--reply", action="store_true", help="take replies from standard input, then show what waits")
    add("--full", type=int, metavar="N", help="show this request with nothing cut")
    add("--new", action="store_true", help="begin as a reader who has seen nothing")
    args = parser.parse_args()
    if not args.folder.is_dir():
        parser.error(f"{args.folder} is not a folder; start a run with --relay first")
    reader = Reader(Folder(args.folder), args.new)
    try:
        if args.full is not None:
            print(reader.full(args.full))
            return
        if args.reply:
            reader.take(sys.stdin.read())
    except ValueError as error:
        sys.exit(f"Nothing was taken: {error}.")
    reader.wait(max(args.wait, 0))
    print(reader.page())


if __name__ == "__main__":
    main()
