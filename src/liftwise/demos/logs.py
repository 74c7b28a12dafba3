"""A simulated exposure log and order log, as a shop would keep them."""

from pathlib import Path

import numpy as np

from liftwise.demos import Demo
from liftwise.demos.writing import write_csv
from liftwise.specs.ab import AbSpec
from liftwise.stats.arrays import Array

USERS = 20_000
TRUE_LIFT = 0.08
_DAY = 86_400
_LAUNCH = np.datetime64("2026-03-02T00:00:00")
_DAYS_BEFORE, _DAYS_ENROLLING, _DAYS_AFTER = 60, 14, 28


def simulate_logs(users: int, lift: float, seed: int) -> tuple[dict[str, Array], dict[str, Array]]:
    """Exposures and orders. From its exposure on, a user of the new arm orders `lift` more."""
    rng = np.random.default_rng(seed)
    exposed = rng.integers(0, _DAYS_ENROLLING * _DAY, users)
    is_new = rng.random(users) < 0.5
    # Draw orders at the raised rate, then thin out those that the treatment did not reach.
    daily_rate = 0.1 * rng.gamma(0.8, 1.25, users) * (1 + lift)
    buyer = np.repeat(np.arange(users), rng.poisson(daily_rate * (_DAYS_BEFORE + _DAYS_AFTER)))
    when = rng.integers(-_DAYS_BEFORE * _DAY, _DAYS_AFTER * _DAY, len(buyer))
    kept = (is_new[buyer] & (when >= exposed[buyer])) | (rng.random(len(buyer)) < 1 / (1 + lift))
    in_time_order = np.argsort(when[kept])
    buyer, when = buyer[kept][in_time_order], when[kept][in_time_order]
    basket = 30 * rng.lognormal(0, 0.4, users)
    exposures = {
        "user_id": np.arange(1, users + 1),
        "variant": np.where(is_new, "new", "control"),
        "ts": _LAUNCH + exposed,
        "country": rng.choice(["US", "UK", "DE"], users, p=[0.6, 0.25, 0.15]),
    }
    orders = {
        "user_id": buyer + 1,
        "ts": _LAUNCH + when,
        "amount": (basket[buyer] * rng.gamma(4, 0.25, len(buyer))).round(2),
        "latency": rng.lognormal(5.5, 0.5, len(buyer)).round(1),
    }
    return exposures, orders


def make(folder: Path) -> Demo:
    exposures, orders = simulate_logs(USERS, TRUE_LIFT, seed=0)
    paths = (
        write_csv(folder / "exposures.csv", **exposures),
        write_csv(folder / "orders.csv", **orders),
    )
    spec = AbSpec(
        paths[0],
        events=paths[1],
        arm="variant",
        unit="user_id",
        time="ts",
        window="14d",
        metrics=(
            "revenue=sum(amount)",
            "aov=sum(amount)/count(*)",
            "slow=quantile(latency, 0.9)",
        ),
        lower_is_better=("slow",),
        guardrails={"slow": 0.05},
    )
    story = (
        f"These were simulated logs of {USERS:,} users, in which the new arm truly orders "
        f"{TRUE_LIFT:.0%} more, with the same order value and latency. The data are in "
        f"{paths[0]} and {paths[1]}."
    )
    return Demo(story, spec)
