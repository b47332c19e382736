"""What the public suites share: half of their tasks are held out, so that nothing gets tuned on them."""

import json
import random
from collections.abc import Iterable
from hashlib import sha1
from pathlib import Path
from typing import Any


def held_out(id: str) -> bool:
    return sha1(id.encode()).digest()[0] % 2 == 1


def open_half(ids: Iterable[str]) -> list[str]:
    """Those not held out, in a fixed random order, so that the first few are a fair sample."""
    kept = [id for id in ids if not held_out(id)]
    return random.Random(0).sample(kept, len(kept))


def json_lines(path: Path) -> list[dict[str, Any]]:
    with path.open(encoding="utf-8") as file:
        return [json.loads(line) for line in file if line.strip()]
