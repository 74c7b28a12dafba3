"""python -m studies.benchmarks [WORD ...] runs the races whose names hold one of the words.

Each contestant runs in a process of its own, with a cap on its time and memory, and they take
turns. The rows are printed, and replace those of the same races in `results.md` beside this file.
"""

import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, suppress
from importlib import metadata
from pathlib import Path
from subprocess import PIPE, Popen

from studies.benchmarks.races import RACES

RESULTS = Path(__file__).with_name("results.md")
WORKER = ["-m", "studies.benchmarks.worker"]
MOST_RUNS, RUNS_A_TURN = 40, 4
ENOUGH_SECONDS, TOO_SLOW_TO_REPEAT = 2, 10
PACKAGES = "liftwise duckdb tea-tasting diff-diff pyfixest lightgbm polars pandas pyspark"


class Contestant:
    def __init__(self, race, name, stack):
        # increment needs an older DuckDB, so it has an environment of its own.
        python = os.environ.get(f"{name.upper()}_PYTHON", sys.executable)
        self.runs, self.failure = [], None
        self.errors = stack.enter_context(tempfile.TemporaryFile("w+"))  # noqa: SIM115
        pipes = {"stdin": PIPE, "stdout": PIPE, "stderr": self.errors}
        self.process = stack.enter_context(Popen([python, *WORKER, race, name], text=True, **pipes))

    @property
    def wants_more(self):
        """The first run loads libraries, so it counts only if it is too slow to repeat."""
        times = [run["seconds"] for run in self.runs]
        if self.failure or len(times) == MOST_RUNS:
            return False
        return sum(times[1:]) < ENOUGH_SECONDS and sum(times[:1]) < TOO_SLOW_TO_REPEAT

    def run(self):
        with suppress(BrokenPipeError):
            os.write(self.process.stdin.fileno(), b"\n")
        for line in self.process.stdout:
            if line.startswith('{"seconds"'):
                self.runs.append(json.loads(line))
                return
        self.errors.seek(0)
        self.failure = (self.errors.read().strip().splitlines() or ["killed"])[-1][:70]

    @property
    def seconds(self):
        return statistics.median(run["seconds"] for run in self.runs[1:] or self.runs)

    def __str__(self):
        if self.failure:
            return f"failed: {self.failure}"
        last = self.runs[-1]
        remark = f", {last['remark']}" if last["remark"] else ""
        return f"{self.seconds:.3g} s, {last['megabytes']:,.0f} MB{remark}"


def contest(race, names):
    """They take turns, so that a slow spell of the machine falls on all alike."""
    with ExitStack() as stack:
        contestants = {}
        for name in names:  # each is ready, and has had its first run, before the next one starts
            contestants[name] = Contestant(race, name, stack)
            contestants[name].run()
        while waiting := [own for own in contestants.values() if own.wants_more]:
            for own in waiting:
                for _ in range(RUNS_A_TURN):
                    if own.wants_more:
                        own.run()
    return contestants


def row(race):
    subprocess.run([sys.executable, *WORKER, race, "prepare"], check=True)
    names = list(RACES[race].contestants)
    # Two servers at once would get in each other's way.
    groups = [[name] for name in names] if race.startswith("engine") else [names]
    results = {name: own for group in groups for name, own in contest(race, group).items()}
    ours = results.pop("liftwise")
    others = [
        f"{name}: {own}"
        + ("" if own.failure or ours.failure else f" (**{own.seconds / ours.seconds:.3g}x**)")
        for name, own in results.items()
    ]
    return f"| {race} | {ours} | {'; '.join(others)} |"


def heading():
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in PACKAGES.split())
    machine = f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}"
    return (
        "# Every race\n\nFrom `make bench`. [Speed](../../docs/speed.md) gives the method.\n\n"
        f"{machine}, {versions}\n\n"
        "| Work | liftwise | Beside it (its time over ours) |\n|---|---|---|"
    )


def record(name, line):
    earlier = RESULTS.read_text(encoding="utf-8").splitlines() if RESULTS.exists() else []
    rows = {row.split(" | ")[0].removeprefix("| "): row for row in earlier} | {name: line}
    lines = [heading(), *(rows[race] for race in RACES if race in rows)]
    RESULTS.write_text("\n".join(lines) + "\n", encoding="utf-8")


def main(words):
    print(heading())
    with tempfile.TemporaryDirectory(prefix="liftwise-bench-") as folder:
        os.environ.setdefault("BENCH_DATA", folder)
        for name in RACES:
            if not words or any(word in name for word in words):
                print(line := row(name), flush=True)
                record(name, line)


if __name__ == "__main__":
    main(sys.argv[1:])
