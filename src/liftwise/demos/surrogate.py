"""A simulated job marketplace: applications come now, and hires in six months."""

from pathlib import Path

import numpy as np

from liftwise.demos import Demo
from liftwise.demos.writing import write_csv
from liftwise.specs.surrogate import SurrogateSpec
from liftwise.stats.arrays import Array

SEEKERS, PAST_SEEKERS = 40_000, 60_000
BOOST = 0.08
#: What that does to hires, to the nearest percent.
TRUE_LIFT = 0.07
#: How much more each finished test made people apply.
PAST_BOOSTS = {"easy_apply": 0.25, "job_alerts": 0.06, "new_colours": 0.0, "longer_form": -0.15}
SIGNALS = ("applies", "good_matches", "replies")
_TOO_RECENT = 0.1


def simulate_seekers(seekers: int, boost: float, seed: int) -> dict[str, Array]:
    """The new arm applies `boost` more often. Hires depend on the arm only through the signals."""
    rng = np.random.default_rng(seed)
    drive, fit = rng.gamma(2.0, 0.5, seekers), rng.beta(2, 3, seekers)
    is_new = rng.random(seekers) < 0.5
    applies = rng.poisson(4 * drive * (1 + boost * is_new))
    good_matches = rng.binomial(applies, fit)
    replies = rng.binomial(good_matches, 0.4) + rng.binomial(applies - good_matches, 0.05)
    chance = 1 - np.exp(-0.004 * applies - 0.02 * good_matches - 0.16 * replies**1.5)
    return {
        "user_id": seed * 1_000_000 + np.arange(seekers),
        "variant": np.where(is_new, "new", "control"),
        "pre_applies": rng.poisson(8 * drive),
        "applies": applies,
        "good_matches": good_matches,
        "replies": replies,
        "hired": (rng.random(seekers) < chance).astype(int),
        "chance": chance,
    }


def _write(path: Path, columns: dict[str, Array], *names: str) -> str:
    return write_csv(path, **{name: columns[name] for name in ("user_id", *names)})


def make(folder: Path) -> Demo:
    running = simulate_seekers(SEEKERS, BOOST, seed=1)
    test = _write(folder / "jobs_test.csv", running, "variant", "pre_applies", *SIGNALS)
    past = simulate_seekers(PAST_SEEKERS, 0.0, seed=2)
    is_known = np.arange(PAST_SEEKERS) < (1 - _TOO_RECENT) * PAST_SEEKERS
    past["hired"] = np.where(is_known, past["hired"].astype(object), np.nan)
    finished = {
        name: _write(
            folder / f"jobs_{name}.csv",
            simulate_seekers(SEEKERS, boost, seed),
            *("variant", *SIGNALS, "hired"),
        )
        for seed, (name, boost) in enumerate(PAST_BOOSTS.items(), 3)
    }
    spec = SurrogateSpec(
        test,
        arm="variant",
        unit="user_id",
        outcome="hired",
        surrogates=SIGNALS,
        history=_write(folder / "jobs_history.csv", past, *SIGNALS, "hired"),
        validation=finished,
        covariates=("pre_applies",),
    )
    story = (
        f"This was a simulated job marketplace test of {SEEKERS:,} seekers. The new arm applies "
        f"{BOOST:.0%} more often, which in six months truly gives {TRUE_LIFT:.0%} more "
        f"hires. The test, its history and {len(finished)} finished tests are in {folder}."
    )
    return Demo(story, spec)
