"""The host's time zone, for the sandbox, whose own is UTC."""

import os
import time
from contextlib import suppress
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo


def local_zone() -> Any:
    """Its name, which brings its rules for summer time, or else today's offset."""
    now = time.localtime()
    name = (os.environ.get("TZ") or os.path.realpath("/etc/localtime")).lstrip(":").rpartition("zoneinfo/")[2]
    with suppress(LookupError, ValueError, OSError):
        if datetime.now(ZoneInfo(name)).strftime("%z") == time.strftime("%z", now):
            return name
    return {"offset_seconds": now.tm_gmtoff, "name": now.tm_zone}
