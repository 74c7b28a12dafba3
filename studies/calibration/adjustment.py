"""`adjust="auto"` on real spend, end to end: the reduction, a planted lift, and A/A splits."""

import sys

import numpy as np
import pandas as pd

import liftwise as lw
from studies.calibration.tables import average, public, share, table

FILES = {
    "CDNOW": ("ab/cdnow_users.csv.gz", "spend_92d"),
    "Online retail": ("ab/online_retail_users.csv", "spend_91d"),
}


def split_test(users, treated, rng, lift=0.0, **options):
    is_new = rng.random(len(users)) < treated
    data = users.assign(
        arm=np.where(is_new, "new", "control"), post_spend=users.post_spend * (1 + lift * is_new)
    )
    options = {"covariates": list(users)[4:], "seed": int(rng.integers(2**31)), **options}
    split = {"control": 1 - treated, "new": treated}
    return lw.ab(data, arm="arm", unit="user_id", metrics="post_spend", split=split, **options)


def sensitivity(name, users, same_window, draws):
    rng, plain, learned, lifts = np.random.default_rng(1), [], [], []
    for draw in range(draws):
        cuped = split_test(users, 0.5, rng, covariates=[same_window], adjust="cuped")
        plain.append(100 * cuped.effects[0].variance_reduction)
        # The same split with and without the lift, so that the split's own noise cancels.
        null, planted = (
            split_test(users, 0.5, np.random.default_rng([2, draw]), lift).effects[0]
            for lift in (0, 0.2)
        )
        learned.append(100 * null.variance_reduction)
        truth = 0.2 * users.post_spend.mean()
        lifts.append(20 * (planted.estimate - null.estimate) / truth)
    return [name, average(plain), average(learned), average(lifts, 2)]


def placebos(name, users, treated, draws):
    """The learner never sees the arm, so `aa` can reuse one fit; and no check depends on it."""
    options = {"unit": "user_id", "metrics": "post_spend", "covariates": list(users)[4:]}
    split = {"control": 1 - treated, "new": treated}
    runs = (lw.aa(users, **options, split=split, draws=1000, seed=seed) for seed in range(8))
    rates = [100 * each.details["rates"][0]["false_positive_rate"] for each in runs]
    rng = np.random.default_rng([3, round(100 * treated)])
    verdicts = [split_test(users, treated, rng, adjust="none").verdict for _ in range(draws)]
    failed = [each.decision == "untrustworthy" for each in verdicts]
    return [name, f"{100 - 100 * treated:.0f}/{100 * treated:.0f}", average(rates), share(failed)]


def main(draws=400):
    files = {name: (pd.read_csv(public(file)), window) for name, (file, window) in FILES.items()}
    header = ["Data", "CUPED, equal window", "Default", "A planted +20% reads as"]
    table(
        "Variance reduction at 50/50, %",
        header,
        (sensitivity(name, *file, draws // 5) for name, file in files.items()),
    )
    rows = (
        placebos(name, users, treated, draws)
        for name, (users, _) in files.items()
        for treated in (0.5, 0.1, 0.01)
    )
    table(
        "A/A splits with every earlier column as a covariate, %",
        ["Data", "Split", "Rejected", "A check failed"],
        rows,
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
