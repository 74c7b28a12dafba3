"""liftwise's entries. A function gets the data ready, and returns what is to be timed."""

import shlex
import subprocess
import sys

from studies.benchmarks.data import loaded


def verb(name, path, kind, remark=None, **options):
    import liftwise

    data = loaded(path, kind)

    def work():
        readout = getattr(liftwise, name)(data, **options)
        return remark(readout) if remark else readout

    return work


def cuped_options(metrics=10):
    covariates = {f"y{place}": [f"x{place}"] for place in range(metrics)}
    return {"arm": "variant", "control": 0, "metrics": list(covariates), "covariates": covariates}


def cuped(path, kind, metrics=10, **options):
    return verb("ab", path, kind, adjust="cuped", **cuped_options(metrics), **options)


def reduction(readout):
    return f"reduction {readout.effects[0].variance_reduction:.1%}"


def logs(paths, metrics=("revenue=sum(amount)",), **options):
    design = {"unit": "user_id", "arm": "variant", "time": "ts", "window": "14d"}
    return verb("ab", paths[0], "Parquet", events=paths[1], metrics=metrics, **design, **options)


def did(path, **options):
    from liftwise.panel.estimators.backtested import _remembered

    design = {"unit": "market", "time": "period", "metric": "y", "start": "first"}
    once = verb("did", path, "pandas", **design, **options)

    def work():
        _remembered.cache_clear()  # or every run after the first would skip the backtest
        return once()

    return work


def command(text, *paths):
    arguments = [sys.executable, "-m", "liftwise", *shlex.split(text.format(*paths))]

    def work():
        done = subprocess.run(arguments, capture_output=True, text=True)
        if done.returncode not in (0, 3):
            raise RuntimeError(done.stderr)

    return work
