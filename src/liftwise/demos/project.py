"""A team's year: finished and running tests off one exposure log, a rollout, and a broken test."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from liftwise.demos import Demo
from liftwise.demos.did import make as make_rollout
from liftwise.errors import InputError
from liftwise.io.writing import write_text, writing
from liftwise.specs.project import SETTINGS, TESTS
from liftwise.specs.update import UpdateSpec
from liftwise.stats.arrays import Array

_USERS, _ENROLLED = 30_000, 12_000
_DAY, _DAYS, _ENROLLING, _WINDOW = 86_400, 350, 14, 14
_NEW_YEAR = np.datetime64("2026-01-01T00:00:00")
#: Room to thin the orders down from, whatever tests a user is in.
_MOST_RAISED = 1.2


@dataclass(frozen=True)
class _Test:
    description: str
    #: The day of the year on which it starts.
    day: int
    lift: float
    options: str = ""
    #: The share of the new arm whose exposure goes unlogged.
    lost: float = 0.0


_YEAR = {
    "one_page_checkout": _Test("Checkout on one page, not three", 20, 0.15),
    "free_returns_banner": _Test("A banner that offers free returns", 44, 0.02),
    "larger_photos": _Test("Larger photos in the search results", 68, 0.0),
    "forced_sign_in": _Test("Sign in before seeing prices", 92, -0.14),
    "saved_baskets": _Test("Baskets are kept between visits", 116, 0.09),
    "review_stars": _Test("Stars beside each product", 126, 0.03),
    "green_button": _Test("The buy button is green", 160, 0.0),
    "delivery_date": _Test("The delivery date is shown on the product", 184, 0.1),
    "fewer_filters": _Test("Five filters in place of twelve", 208, -0.02),
    "gift_wrap": _Test("Gift wrap as an option", 232, 0.01),
    "wallet_payments": _Test("Pay from the phone's wallet", 256, 0.06),
    "new_redirect": _Test("A new landing page, reached by a redirect", 280, 0.0, lost=0.1),
    "size_guide": _Test("A size guide beside the sizes", 300, 0.0),
    "faster_search": _Test("Search as you type", 328, 0.02, "planned_units = 12_000\n"),
    "holiday_theme": _Test("A holiday theme", 342, 0.0, "until = 2027-01-06\n"),
    "footer_links": _Test("", 338, 0.0),  # nobody wrote its plan
}
_SETTINGS = """\
# A simulated project. Run `liftwise update` here to read out every test in tests/.
format = 1

[defaults]
data = "simulated/assignments.parquet"
events = "simulated/orders.parquet"
experiment_column = "flag"
unit = "user_id"
arm = "variant"
time = "ts"
window = "14d"
adjust = "cuped"
metrics = ["revenue", "conversion", "order_value"]  # the first decides

[metrics.revenue]
sql = "sum(amount)"
description = "What a user spent."

[metrics.conversion]
sql = "count(*) > 0"
description = "The share of users who ordered."

[metrics.order_value]
sql = "sum(amount) / count(*)"
description = "The average order."
guardrail = "10%"
"""
_ROLLOUT = """\
description = "Same-day delivery, in 8 of 40 markets"
verb = "did"
data = "../simulated/markets.csv"
unit = "market"
time = "week"
metric = "visit_conversion=conversions/visitors"
treated = "is_live"
"""


def make(folder: Path) -> Demo:
    if (folder / SETTINGS).exists() and not (folder / "simulated").is_dir():
        raise InputError(f"{folder} holds a project already. Use --folder.")
    for inner in ("simulated", TESTS):
        (folder / inner).mkdir(exist_ok=True)
    for name, columns in zip(("assignments", "orders"), _simulate(), strict=True):
        with writing(folder / "simulated" / f"{name}.parquet") as draft:
            pq.write_table(pa.table(columns), draft)
    make_rollout(folder / "simulated")
    plans = {
        f"{TESTS}/{name}.toml": f'description = "{test.description}"\n{test.options}'
        for name, test in _YEAR.items()
        if test.description
    }
    plans |= {SETTINGS: _SETTINGS, f"{TESTS}/same_day_delivery.toml": _ROLLOUT}
    for name, text in plans.items():
        if not (folder / name).exists():  # edits made while trying things out are kept
            write_text(folder / name, text)
    truths = [f"{name} {test.lift:+.0%}" for name, test in _YEAR.items() if abs(test.lift) > 0.05]
    story = (
        f"This was a simulated year. The true lifts in revenue are {', '.join(truths)}, and within "
        "3% of zero for the rest. The redirect loses a tenth of its users, and fails a check. "
        f"The project is in {folder}."
    )
    return Demo(story, UpdateSpec(str(folder)))


def _simulate() -> tuple[dict[str, Array], dict[str, Array]]:
    """Exposures and orders. For its window, a user of a new arm orders `lift` more."""
    rng = np.random.default_rng(0)
    daily_rate = 0.08 * rng.gamma(0.8, 1.25, _USERS) * _MOST_RAISED
    buyer = np.repeat(np.arange(_USERS), rng.poisson(daily_rate * _DAYS))
    when = rng.integers(0, _DAYS * _DAY, len(buyer))
    chance, logged = np.full(len(buyer), 1 / _MOST_RAISED), []
    for name, test in _YEAR.items():
        user = rng.choice(_USERS, _ENROLLED, replace=False)
        exposed = test.day * _DAY + rng.integers(0, _ENROLLING * _DAY, _ENROLLED)
        is_new = rng.random(_ENROLLED) < 0.5
        treated_from = np.full(_USERS, np.inf)
        treated_from[user[is_new]] = exposed[is_new]
        since = when - treated_from[buyer]
        chance[(since >= 0) & (since < _WINDOW * _DAY)] *= 1 + test.lift
        is_logged = (exposed < _DAYS * _DAY) & ~(is_new & (rng.random(_ENROLLED) < test.lost))
        rows = np.full(_ENROLLED, name), user, np.where(is_new, "new", "control"), exposed
        logged.append([column[is_logged] for column in rows])
    flag, user, variant, exposed = map(np.concatenate, zip(*logged, strict=True))
    kept = np.flatnonzero(rng.random(len(buyer)) < chance)
    kept = kept[np.argsort(when[kept])]
    basket = 30 * rng.lognormal(0, 0.4, _USERS)
    amount = (basket[buyer[kept]] * rng.gamma(4, 0.25, len(kept))).round(2)
    return (
        {"flag": flag, "user_id": user + 1, "variant": variant, "ts": _NEW_YEAR + exposed},
        {"user_id": buyer[kept] + 1, "ts": _NEW_YEAR + when[kept], "amount": amount},
    )
