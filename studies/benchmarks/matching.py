"""Doubly robust difference-in-differences: the data, and the peer's entry."""

import numpy as np

from studies.benchmarks.data import loaded, stored

COVARIATES = ["x0", "x1", "x2"]


@stored
def selected_panel(rng, units, periods):
    """Four launches. Units with a high x0 grow faster, and are likelier to be treated."""
    x = rng.normal(size=(len(COVARIATES), units))
    starts = np.linspace(periods // 2 + 1, periods, 4, endpoint=False).astype(int)
    first = np.repeat(rng.choice(starts, units) * (rng.logistic(size=units) < x[0] / 2), periods)
    period, covariates = np.tile(np.arange(1, periods + 1), units), np.repeat(x, periods, axis=1)
    y = np.repeat(rng.normal(10, 1, units), periods) + rng.normal(0, 1, len(period))
    y += 0.1 * period * covariates[0] + 0.1 * ((first > 0) & (period >= first))
    columns = {"market": np.repeat(np.arange(units), periods), "period": period, "first": first}
    yield columns | {"y": y} | dict(zip(COVARIATES, covariates, strict=True))


def diff_diff_doubly_robust(path):
    from diff_diff import CallawaySantAnna

    data = loaded(path, "pandas")
    columns = {"outcome": "y", "unit": "market", "time": "period", "first_treat": "first"}
    estimator = CallawaySantAnna(
        control_group="not_yet_treated", estimation_method="dr", n_bootstrap=999, seed=0
    )
    return lambda: estimator.fit(data, **columns, covariates=COVARIATES, aggregate="event_study")
