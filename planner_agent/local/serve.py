"""The server process: reads its settings from stdin, prints its address, and ends when stdin closes.

Run as a script, so that it starts without importing the package.
"""

import json
import os
import sys
from pathlib import Path

import xllamacpp  # type: ignore[import-untyped]


def _threads() -> int:
    cpus = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(min(cpus, 4), cpus // 2)  # on larger computers, half are usually hyperthreads


def main() -> None:
    settings = json.loads(sys.stdin.readline())
    params = xllamacpp.CommonParams()
    params.model.path = settings["path"]
    params.model_alias = {Path(settings["path"]).stem}  # or replies would carry the whole path
    params.api_keys = [settings["key"]]
    params.hostnames, params.port = ["127.0.0.1"], 0  # any free port
    params.ui = False
    params.verbosity = 1  # errors only
    params.warmup = False
    params.n_ctx = 8192
    # One slot, so that a prefix is read once and not once a slot. When another role's prompt takes
    # the slot, the server parks the earlier one in this cache and brings it back when it fits again.
    params.n_parallel = 1
    params.cache_ram_mib = 2048
    params.n_batch = 128  # a closed connection is noticed only between batches
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = _threads()
    server = xllamacpp.Server(params)
    print(server.listening_address, flush=True)
    sys.stdin.read()  # returns even if the parent was killed
    os._exit(0)  # an orderly shutdown would wait for the request in hand


if __name__ == "__main__":
    main()
