"""A shop's logs, and its timed metrics worked out in plain pandas."""

import numpy as np
import pandas as pd
from pytest import approx

START = pd.Timestamp("2026-03-02")
END = START + pd.Timedelta("28D")
COLUMNS = {"unit": "user", "arm": "variant", "time": "ts"}
METRICS = {
    "revenue": "sum(amount) filter (where kind = 'order')",
    "activated": "count(*) filter (where kind = 'cart') > 0",
    "d7": "count(*) filter (where floor(days_since_exposure) = 7) > 0",
    "active": "count(distinct floor(days_since_exposure))",
    "wait": "min(days_since_exposure) filter (where kind = 'order')",
    "checkout": "funnel(kind = 'view', kind = 'cart', kind = 'order')",
    "finish": "funnel(kind = 'view', kind = 'cart', kind = 'order')"
    " / funnel(kind = 'view', kind = 'cart')",
    "typical": "median(amount)",
}
WINDOWS = {"window": "14d", "windows": {"activated": "1d", "d7": "8d", "checkout": "3d"}}
TRIGGERED = {
    "trigger": "kind = 'cart'",
    "metrics": ["revenue=sum(amount)", "soon=sum(amount)", "typical=median(amount)"],
    "window": "7d",
    "windows": {"soon": "2d"},
}


def logs(users=1200, seed=0):
    """Units enter over 28 days, and have events from 28 days before. The arms are alike."""
    rng = np.random.default_rng(seed)

    def times(low, high, count):
        return START + pd.to_timedelta(rng.integers(low * 86400e3, high * 86400e3, count), "ms")

    variant = rng.choice(["control", "new"], users)
    exposures = pd.DataFrame({"user": range(users), "variant": variant, "ts": times(0, 28, users)})
    user = np.repeat(np.arange(users), rng.poisson(rng.gamma(1, 25, users)))
    kind = rng.choice(["view", "cart", "order"], len(user), p=[0.6, 0.25, 0.15])
    amount = np.where(kind == "order", rng.gamma(2, 20, len(user)), np.nan)
    events = {"user": user, "ts": times(-28, 28, len(user)), "kind": kind, "amount": amount}
    return exposures, pd.DataFrame(events)


def timed(exposures, events):
    since = events.ts - events.user.map(exposures.set_index("user").ts)
    return events.assign(days=since / pd.Timedelta("1D")).sort_values("ts")


def walks(kinds, steps=("view", "cart", "order")):
    remaining = iter(kinds)
    return all(step in remaining for step in steps)


def by_pandas(exposures, events, name, days):
    """The metric over these units, and how many it counts."""
    users = exposures.user[exposures.ts + pd.Timedelta(days=days) <= END]
    events = events[events.user.isin(users) & (events.days >= 0) & (events.days < days)]
    orders, kinds = events[events.kind == "order"], events.groupby("user").kind
    if name == "wait":
        return orders.groupby("user").days.min().mean(), orders.user.nunique()
    if name == "typical":
        return np.quantile(orders.amount, 0.5, method="inverted_cdf"), orders.user.nunique()
    if name == "finish":
        return kinds.agg(walks).sum() / kinds.agg(walks, ("view", "cart")).sum(), len(users)
    totals = {
        "revenue": orders.amount.sum,
        "activated": events.user[events.kind == "cart"].nunique,
        "d7": events.user[events.days // 1 == 7].nunique,
        "active": lambda: events.groupby([events.user, events.days // 1]).ngroups,
        "checkout": lambda: kinds.agg(walks).sum(),
    }
    return totals[name]() / len(users), len(users)


def assert_matches_pandas(readout, exposures, events):
    events = timed(exposures, events)
    assert [effect.metric for effect in readout.effects] == list(METRICS)
    for effect in readout.effects:
        days = int(WINDOWS["windows"].get(effect.metric, WINDOWS["window"])[:-1])
        (control, n_control), (new, n_new) = (
            by_pandas(own, events, effect.metric, days) for _, own in exposures.groupby("variant")
        )
        assert (effect.n_control, effect.n_treated) == (n_control, n_new), effect.metric
        assert (effect.baseline, effect.estimate) == approx((control, new - control)), effect.metric


def assert_triggered_matches_pandas(readout, exposures, events):
    for effect, days in zip(readout.effects, (7, 2, 7), strict=True):
        arms = exposures[exposures.ts + pd.Timedelta(days=days) <= END].set_index("user").variant
        own = timed(exposures, events).query(f"0 <= days < {days}").join(arms, "user", "inner")
        first = own[own.kind == "cart"].groupby("user").days.min()
        later = own[own.days >= own.user.map(first)]
        if effect.metric == "typical":
            control, new = later.groupby("variant").amount.quantile(0.5, "lower")
        else:
            control, new = later.groupby("user").amount.sum().groupby(arms).mean()
            baseline = own.amount[own.variant == "control"].sum() / (arms == "control").sum()
            overall = (new - control) * len(first) / len(arms)
            assert (effect.overall.baseline, effect.overall.estimate) == approx((baseline, overall))
        assert (effect.baseline, effect.estimate) == approx((control, new - control))
