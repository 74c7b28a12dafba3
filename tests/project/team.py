"""A small project whose logs the tests can change."""

import numpy as np
import pandas as pd

import liftwise as lw

START = pd.Timestamp("2026-03-01")
DAYS, USERS = 60, 1500
SETTINGS = """\
format = 1
[defaults]
data = "assignments.parquet"
events = "events.parquet"
unit = "user_id"
arm = "variant"
time = "ts"
window = "7d"
experiment_column = "flag"
adjust = "none"
by_day = false
metrics = ["revenue"]

[metrics.revenue]
sql = "sum(amount)"
description = "What a user spent."

[metrics.orders]
sql = "count(*)"
"""


def day(number):
    return START + pd.to_timedelta(number, unit="D")


def exposures(rng, flag, first_day, is_new=None):
    """Every user, over eight days."""
    is_new = rng.random(USERS) < 0.5 if is_new is None else is_new
    return pd.DataFrame(
        {
            "flag": flag,
            "user_id": np.arange(USERS),
            "variant": np.where(is_new, "new", "control"),
            "ts": day(first_day + 8 * rng.random(USERS)).floor("s"),
        }
    )


class Team:
    """`checkout` has finished, and raises what its users spend by 40%. `banner` is running."""

    def __init__(self, folder):
        self.folder, self.rng = folder, np.random.default_rng(0)
        rng, count = self.rng, USERS * DAYS // 3
        self.exposures = pd.concat([exposures(rng, "checkout", 10), exposures(rng, "banner", 51)])
        self.events = pd.DataFrame(
            {
                "user_id": rng.integers(0, USERS, count),
                "ts": day(DAYS * rng.random(count)).floor("s"),
                "amount": rng.gamma(4, 5, count),
                "page": "home",
            }
        )
        self.events.loc[self.reached("checkout"), "amount"] *= 1.4
        (folder / "tests").mkdir(parents=True)
        (folder / "liftwise.toml").write_text(SETTINGS)
        self.plan("checkout")
        self.save()

    def reached(self, flag):
        """Which events came from users of the new arm, once they were exposed."""
        own = self.exposures.query("flag == @flag and variant == 'new'").set_index("user_id").ts
        return self.events.ts >= self.events.user_id.map(own)

    def expose(self, flag, first_day, is_new=None):
        self.exposures = pd.concat([self.exposures, exposures(self.rng, flag, first_day, is_new)])

    def save(self):
        self.exposures.to_parquet(self.folder / "assignments.parquet", index=False)
        self.events.to_parquet(self.folder / "events.parquet", index=False)

    def plan(self, name, text=""):
        (self.folder / "tests" / f"{name}.toml").write_text(text)

    def settle(self, old, new):
        path = self.folder / "liftwise.toml"
        path.write_text(path.read_text().replace(old, new))

    def update(self, **options):
        self.overview = lw.update(self.folder, **options)
        return {line.test: line for line in self.overview.result.tests}

    def results(self, name):
        return sorted(path.name for path in (self.folder / "results" / name).glob("*.json"))

    def spent(self, flag):
        """Each arm's mean in the week after exposure, by plain pandas."""
        own = self.exposures[self.exposures.flag == flag]
        rows = own.merge(self.events, on="user_id", suffixes=("", "_event"))
        rows = rows[(rows.ts_event >= rows.ts) & (rows.ts_event < rows.ts + pd.Timedelta("7D"))]
        return rows.groupby("variant").amount.sum() / own.variant.value_counts()
