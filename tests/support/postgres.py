"""A throwaway Postgres server, where one is installed. Tests get it as the `postgres` fixture."""

import os
import pwd
import shutil
import signal
import subprocess
import tempfile
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path


def programs():
    """The folder that holds the server's programs, or None. Debian keeps them off the PATH."""
    on_path = [Path(found).resolve()] if (found := shutil.which("initdb")) else []
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), reverse=True)
    return next((path.parent for path in [*debian, *on_path] if path.with_name("postgres").exists()), None)


def available():
    return bool(programs() and find_spec("psycopg") and find_spec("langgraph.checkpoint.postgres"))


@contextmanager
def postgres_server():
    """Gives the URL of an empty database, which listens only on a Unix socket in a private folder."""
    folder = programs()
    with tempfile.TemporaryDirectory(prefix="pg-", dir="/tmp") as home:  # a socket's path must be short
        options = {"cwd": home, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # Postgres refuses to run as root
            user = pwd.getpwnam("nobody")
            os.chown(home, user.pw_uid, user.pw_gid)
            options |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        data, log = f"{home}/data", Path(home, "log")
        init = ["-D", data, "-U", "postgres", "-A", "trust", "-E", "UTF8", "--no-locale", "--no-sync"]
        subprocess.run([folder / "initdb", *init], check=True, **options)
        # Only clients are ever killed, so the server need not wait for the disk.
        start = [folder / "postgres", "-D", data, "-k", home, "-h", "", "-p", "5432", "-F"]
        with log.open("w") as errors, subprocess.Popen(start, stderr=errors, **options) as server:
            try:
                while subprocess.run([folder / "pg_isready", "-q", "-h", home, "-p", "5432"]).returncode:
                    if server.poll() is not None:
                        raise RuntimeError(f"Postgres did not start:\n{log.read_text()}")
                    time.sleep(0.05)
                yield f"postgresql://postgres@/postgres?host={home}&port=5432"
            finally:
                server.send_signal(signal.SIGQUIT)
