"""Each peer on the same work. A function gets the data ready, and returns what is to be timed."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np

from studies.benchmarks.data import loaded


def _cuped_experiment(metrics):
    import tea_tasting as tt

    means = {f"y{place}": tt.Mean(f"y{place}", f"x{place}") for place in range(metrics)}
    return tt.Experiment(means | {"sample_ratio": tt.SampleRatio()}, variant="variant")


def tea_cuped(path, kind, metrics=10):
    """From a file it reads through a Polars scan, its quickest way."""
    import polars as pl

    data, experiment = loaded(path, kind), _cuped_experiment(metrics)
    opened = {"Parquet": pl.scan_parquet, "CSV": pl.scan_csv}.get(kind, lambda frame: frame)
    return lambda: experiment.analyze(opened(data), control=0, all_variants=True)


def tea_command(path):
    script = (
        "import sys, polars as pl, tea_tasting as tt\n"
        "metrics = {f'y{i}': tt.Mean(f'y{i}', f'x{i}') for i in range(10)}\n"
        "print(tt.Experiment(metrics, variant='variant').analyze(pl.scan_csv(sys.argv[1])))"
    )
    command = [sys.executable, "-c", script, loaded(path, "CSV")]
    return lambda: subprocess.run(command, check=True, capture_output=True)


def tea_clustered(path):
    import polars as pl
    import tea_tasting as tt

    data = loaded(path, "Polars")
    experiment = tt.Experiment({"y": tt.RatioOfMeans("y", "rows")}, variant="variant")
    totals = pl.col("y").sum(), pl.len().alias("rows")
    return lambda: experiment.analyze(data.group_by("user_id", "variant").agg(*totals))


def tea_resampled(path, quantile=None):
    import tea_tasting as tt

    data = loaded(path, "Polars")
    options = {"n_resamples": 2000, "batch": 50, "method": "basic", "rng": 0}
    metric = (
        tt.Quantile("y0", quantile, **options)
        if quantile
        else tt.Bootstrap("y0", np.mean, **options)
    )
    return lambda: tt.Experiment({"y0": metric}, variant="variant").analyze(data)


def tea_simulate(path):
    import tea_tasting as tt

    data = loaded(path, "Polars").select("y0", "x0")
    return lambda: tt.Experiment({"y0": tt.Mean("y0", "x0")}).simulate(data, 1000, rng=0)


def tea_power(path):
    import tea_tasting as tt

    data = loaded(path, "Polars")
    return lambda: tt.Mean("y0", "x0", rel_effect_size=0.02).solve_power(data, "n_obs")


def lightgbm_folds(path, target, features):
    from lightgbm import LGBMRegressor

    data = loaded(path, "Polars")
    x, y = data.select(features).to_numpy(), data[target].to_numpy()

    def work():
        fold, predicted = np.random.default_rng(0).integers(5, size=len(y)), np.empty(len(y))
        for held in (fold == each for each in range(5)):
            predicted[held] = (
                LGBMRegressor(verbose=-1, n_jobs=-1).fit(x[~held], y[~held]).predict(x[held])
            )
        return f"R² {np.corrcoef(y, predicted)[0, 1] ** 2:.1%}"

    return work


def increment_logs(paths):
    import ibis
    from increment import Analysis

    cuped = {"name": "cuped", "variance_reduction": "cuped"}
    first = f"select user_id as unit_id, variant as group_id, ts from read_parquet('{paths[0]}')"
    definitions = {
        "fact_sources": [
            {
                "name": "orders",
                "sql": f"select *, 'amount' as event from read_parquet('{paths[1]}')",
                "timestamp_column": "ts",
                "entities": ["user_id"],
                "facts": [{"name": "amount", "column": "amount"}],
            }
        ],
        "exposures": [{"name": "seen", "sql": first}],
        "metrics": [
            {"name": "revenue", "type": "mean", "entity": "user_id", "fact": "amount"}
            | {"aggregation": "sum", "window_days": 14}
        ],
        "experiments": [
            {"name": "test", "exposure": "seen", "unit": "user_id", "control_group": "control"}
            | {"start": "2026-03-01T00:00:00", "end": "2026-03-30T00:00:00", "n_pre_periods": 14}
            | {"plan": {"primary": {"metric": "revenue", "decision_method": cuped}}}
        ],
    }
    path = Path(paths[0]).with_name("definitions.yaml")
    path.write_text(json.dumps(definitions))
    return lambda: Analysis.from_definitions("test", path, ibis.duckdb.connect()).run()


def diff_diff_permutations(path):
    from diff_diff import permutation_test

    data = loaded(path, "pandas")
    options = {"outcome": "y", "treatment": "group", "post": "post", "unit": "market"}
    return lambda: permutation_test(data, **options, n_permutations=20_000, seed=0)


def diff_diff_staggered(path, bacon=False):
    from diff_diff import CallawaySantAnna, bacon_decompose

    data = loaded(path, "pandas")
    columns = {"outcome": "y", "unit": "market", "time": "period", "first_treat": "first"}
    if bacon:
        return lambda: bacon_decompose(data, **columns)
    estimator = CallawaySantAnna(control_group="not_yet_treated", n_bootstrap=999, seed=0)
    return lambda: estimator.fit(data, **columns, aggregate="event_study")


def diff_diff_synthetic(path):
    """Its default: errors from 200 placebos, each with its weights fitted again."""
    from diff_diff import SyntheticDiD

    data = loaded(path, "pandas")
    later = sorted(set(data.period[data.post == 1]))
    return lambda: SyntheticDiD(seed=0).fit(data, "y", "group", "market", "period", later)


def pyfixest_twfe(path):
    import pyfixest

    data = loaded(path, "pandas")
    return lambda: pyfixest.feols("y ~ live | market + period", data, vcov={"CRV1": "market"})
