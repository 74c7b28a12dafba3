"""A simulated checkout test, with revenue that depends on its features in no straight line."""

from pathlib import Path

import numpy as np

from liftwise.demos import Demo
from liftwise.demos.writing import write_csv
from liftwise.specs.ab import AbSpec
from liftwise.stats.arrays import Array

USERS = 60_000
TRUE_LIFT = 0.04


def simulate_checkout(users: int, lift: float, seed: int) -> dict[str, Array]:
    """Two outcomes and eight features from before the test. The new arm orders `lift` more."""
    rng = np.random.default_rng(seed)
    appetite = rng.gamma(2.0, 0.5, users)
    basket = 30 * rng.lognormal(0, 0.35, users)
    device = rng.choice(["phone", "desktop", "tablet"], users, p=[0.55, 0.35, 0.1])
    is_member = rng.random(users) < 0.3
    idle_days = np.minimum(rng.exponential(25, users), 180).round()
    tenure_days = (idle_days + rng.exponential(300, users)).round()
    pre_orders = rng.poisson(3 * appetite)

    # Members on a desktop buy far more, and everyone fades as the idle days pass.
    habit = np.where(is_member & (device == "desktop"), 2.6, 1.0) * (0.25 + np.exp(-idle_days / 20))
    is_new = rng.random(users) < 0.5
    orders = rng.poisson(2.2 * appetite * habit * (1 + lift * is_new))
    return {
        "user_id": np.arange(1, users + 1),
        "variant": np.where(is_new, "new", "control"),
        "revenue": (basket * rng.gamma(4 * orders, 0.25)).round(2),
        "orders": orders,
        "pre_revenue": (basket * rng.gamma(4 * pre_orders, 0.25)).round(2),
        "pre_orders": pre_orders,
        "pre_visits": rng.poisson(12 * appetite),
        "cart_value": (basket * rng.lognormal(0, 0.2, users)).round(2),
        "idle_days": idle_days.astype(int),
        "tenure_days": tenure_days.astype(int),
        "device": device,
        "is_member": is_member.astype(int),
    }


def make(folder: Path) -> Demo:
    columns = simulate_checkout(USERS, TRUE_LIFT, seed=0)
    path = write_csv(folder / "checkout.csv", **columns)
    spec = AbSpec(
        path, arm="variant", unit="user_id", metrics=("revenue",), covariates=tuple(columns)[4:]
    )
    story = (
        f"This was a simulated checkout test of {USERS:,} users, in which the new arm truly "
        f"earns {TRUE_LIFT:.0%} more. The data are in {path}."
    )
    return Demo(story, spec)
