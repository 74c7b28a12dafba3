"""One contestant in one race. For each line of input it runs once, and prints its time as JSON."""

import inspect
import json
import os
import resource
import sys
import threading
import time
import warnings
from contextlib import contextmanager, nullcontext, redirect_stdout

from studies.benchmarks.races import RACES

MOST_MEGABYTES = 18_000
LONGEST_SECONDS = 600


def peak_megabytes(who=resource.RUSAGE_SELF):
    return resource.getrusage(who).ru_maxrss / (1e6 if sys.platform == "darwin" else 1024)


def guard():
    deadline = time.monotonic() + LONGEST_SECONDS
    while peak_megabytes() < MOST_MEGABYTES and time.monotonic() < deadline:
        time.sleep(0.2)
    print(f"over {MOST_MEGABYTES:,} MB or {LONGEST_SECONDS} s", file=sys.stderr, flush=True)
    os._exit(1)


def timed(work, who):
    start = time.perf_counter()
    with redirect_stdout(sys.stderr):
        outcome = work()
    seconds, remark = time.perf_counter() - start, outcome if isinstance(outcome, str) else ""
    return {"seconds": seconds, "megabytes": peak_megabytes(who), "remark": remark}


def main(name, contestant):
    warnings.simplefilter("ignore")
    threading.Thread(target=guard, daemon=True).start()
    race = RACES[name]
    data = race.data()
    if contestant == "prepare":
        return
    entry = race.contestants[contestant](data)
    has_server_to_stop = inspect.isgenerator(entry)
    who = resource.RUSAGE_CHILDREN if "command" in name else resource.RUSAGE_SELF
    with contextmanager(lambda: entry)() if has_server_to_stop else nullcontext(entry) as work:
        for _ in sys.stdin:
            print(json.dumps(timed(work, who)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
