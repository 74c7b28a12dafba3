"""Small worlds with a known lift, and the ways in which real pipelines spoil them."""

from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd

import liftwise as lw

START, DAY = pd.Timestamp("2026-03-01"), pd.Timedelta(days=1)
WINDOW, END = 5 * DAY, START + 20 * DAY


@dataclass(frozen=True)
class World:
    exposures: pd.DataFrame
    #: None if the exposures are a unit table with its own `amount`.
    events: pd.DataFrame | None
    options: dict = field(default_factory=dict)
    #: Where the plain reading of the clean world must end to match exactly; None if it cannot.
    until: pd.Timestamp | None = END

    def readout(self):
        options = {"arm": "arm", "metrics": "amount"}
        if self.events is not None:
            options = {"arm": "arm", "unit": "user", "time": "ts", "window": WINDOW}
            options |= {"events": self.events, "metrics": "sum(amount)", "adjust": "none"}
        return lw.ab(self.exposures, by_day=False, **options | self.options)


def logs(rng, lift=0.0, n=1500, treated=lambda day: 0.5, growth=0.0):
    """Units enter over 18 days. Orders and views run from a week earlier to the end."""
    day = rng.uniform(0, 18, n)
    is_new, activity = rng.random(n) < treated(day), rng.gamma(2, 0.25, n) * (1 + growth * day)
    exposures = pd.DataFrame({"user": np.arange(100, 100 + n).astype(str), "ts": times(day)})
    exposures["arm"], exposures["activity"] = np.where(is_new, "new", "control"), activity
    who = np.repeat(np.arange(n), rng.poisson(27 * activity))
    when, is_order = rng.uniform(-7, 20, len(who)), rng.random(len(who)) < 0.6
    amount = rng.gamma(4, 5, len(who)) * (1 + lift * (is_new[who] & (when >= day[who])))
    events = pd.DataFrame({"user": exposures.user.to_numpy()[who], "ts": times(when)})
    events["kind"] = np.where(is_order, "order", "view")
    events["amount"] = np.where(is_order, amount, np.nan)
    return World(exposures, events)


def times(days):
    return START + pd.to_timedelta(np.round(np.asarray(days) * 86400), unit="s")


def units(rng, lift=0.0, n=3000):
    is_new, activity = rng.random(n) < 0.5, rng.gamma(2, 0.5, n)
    rows = pd.DataFrame({"arm": np.where(is_new, "new", "control"), "activity": activity})
    return World(rows.assign(amount=rng.gamma(4, 5 * activity) * (1 + lift * is_new)), None)


def arm_of(world):
    return world.events.user.map(world.exposures.set_index("user").arm)


def with_events(world, *more):
    return replace(world, events=pd.concat([world.events, *more], ignore_index=True))


def with_exposures(world, *more):
    return replace(world, exposures=pd.concat([world.exposures, *more], ignore_index=True))


def stray_timestamp(world, rng):
    return with_events(world, world.events[:1].assign(ts=END + int(rng.integers(30, 4000)) * DAY))


def skewed_clocks(world, rng):
    fast = world.events.sample(frac=0.005, random_state=rng)
    return with_events(world, fast.assign(ts=times(rng.uniform(20, 50, len(fast)))))


def stray_exposure(world, rng):
    return with_exposures(world, world.exposures[:1].assign(user="7", ts=END + 900 * DAY))


def late_events(world, rng):
    end = START + int(rng.integers(10, 17)) * DAY
    return replace(world, events=world.events[world.events.ts < end], until=end)


def log_begins_late(world, rng):
    events = world.events[world.events.ts >= START + int(rng.integers(1, 8)) * DAY]
    return replace(world, events=events, until=None)


def one_arm_logs_twice(world, rng):
    own = world.events[arm_of(world) == "new"]
    return with_events(world, own.sample(frac=rng.uniform(0.05, 1), random_state=rng))


def morning_export(world, rng):
    events = world.events[world.events.ts < END - rng.uniform(0.4, 0.8) * DAY]
    return replace(world, events=events, until=events.ts.max())


def repeated_exposures(world, rng):
    again = world.exposures.sample(frac=0.7, random_state=rng)
    return with_exposures(world, again, again.assign(ts=again.ts + DAY))


def events_exported_twice(world, rng):
    day = (world.events.ts - START) // DAY
    return replace(with_events(world, world.events[day == rng.integers(5, 15)]), until=None)


def blanks_in_one_arm(world, rng):
    is_lost = (arm_of(world) == "new") & (rng.random(len(world.events)) < rng.uniform(0.03, 0.5))
    return replace(world, events=world.events.assign(amount=world.events.amount.mask(is_lost)))


def more_views_in_one_arm(world, rng):
    return with_events(
        world, world.events[(arm_of(world) == "new") & (world.events.kind == "view")]
    )


def respelt_ids(world, rng):
    table = rng.choice(["exposures", "events"])
    rows, respell = getattr(world, table), rng.choice(["0{}", "{}.0"]).format
    is_respelt = rng.random(len(rows)) < rng.uniform(0.05, 0.5)
    users = rows.user.mask(is_respelt, rows.user.map(respell))
    return replace(world, **{table: rows.assign(user=users)})


def crossovers(world, rng):
    controls = world.exposures[world.exposures.arm == "control"]
    crossed = controls.nlargest(len(world.exposures) * 8 // 1000, "activity")
    return with_exposures(world, crossed.assign(arm="new", ts=crossed.ts + DAY))


def other_tests(world, rng):
    other = world.exposures.assign(flag="other", ts=world.exposures.ts - DAY)
    other["arm"] = rng.choice(["control", "new", "blue"], len(other))
    mixed = with_exposures(replace(world, exposures=world.exposures.assign(flag="Ours")), other)
    return replace(mixed, options={"experiment_column": "flag", "experiment": "ours"})


def feature_users_only(world, rng):
    rows = world.exposures
    is_kept = (rows.arm == "control") | (rows.activity > rows.activity.quantile(0.04))
    return replace(world, exposures=rows.assign(used=is_kept), options={"where": "used"})


def exposures_lose_their_time(world, rng):
    rows = world.exposures
    is_lost = (rows.arm == "new") & (rows.activity > rows.activity.quantile(0.95))
    return replace(world, exposures=rows.assign(ts=rows.ts.mask(is_lost)))


def a_bot(world, rng):
    bot = world.exposures[world.exposures.ts < START + 10 * DAY].sample(1, random_state=rng).iloc[0]
    burst = pd.DataFrame({"user": bot.user, "ts": bot.ts, "kind": "order", "amount": [20.0] * 300})
    return replace(with_events(world, burst), until=None)


def lost_outcomes(world, rng):
    rows = world.exposures
    is_lost = (rows.arm == "new") & (rows.amount > rows.amount.quantile(0.95))
    return replace(world, exposures=rows.assign(amount=rows.amount.mask(is_lost)))


def untimed_crossovers(world, rng):
    rows = world.exposures.assign(user=world.exposures.index)
    crossed = rows[rows.arm == "control"].nlargest(len(rows) * 8 // 1000, "activity")
    rows = pd.concat([rows, crossed.assign(arm="new")]).sample(frac=1, random_state=rng)
    return replace(world, exposures=rows, options={"unit": "user"})


def ramp(rng, lift):
    """Later units are more active, and more of them are treated."""
    world = logs(rng, lift, 2500, lambda day: np.where(day < 6, 0.1, 0.5), growth=0.1)
    return replace(world, until=None)


def unnamed_clusters(rng, lift):
    rows, shop = units(rng).exposures, rng.integers(0, 40, 3000)
    is_new, size = rng.permutation(40) < 20, rng.lognormal(0, 0.3, 40)
    amount = rows.amount * size[shop] * (1 + lift * is_new[shop])
    arm = np.where(is_new[shop], "new", "control")
    split = {"control": int((arm == "control").sum()), "new": int((arm == "new").sum())}
    return World(rows.assign(arm=arm, amount=amount, place=shop), None, {"split": split}, None)


def untouched(world, rng):
    return world


OF_LOGS = [
    untouched,
    stray_timestamp,
    skewed_clocks,
    stray_exposure,
    late_events,
    log_begins_late,
    one_arm_logs_twice,
    morning_export,
    repeated_exposures,
    events_exported_twice,
    blanks_in_one_arm,
    more_views_in_one_arm,
    respelt_ids,
    crossovers,
    other_tests,
    feature_users_only,
    exposures_lose_their_time,
    a_bot,
]
OF_UNITS = [untouched, feature_users_only, lost_outcomes, untimed_crossovers]
#: Each makes a clean world and its spoilt twin.
CASES = {
    f"{make.__name__}: {spoil.__name__}": lambda rng, lift, make=make, spoil=spoil: (
        clean := make(rng, lift),
        spoil(clean, rng),
    )
    for make, spoilers in ((logs, OF_LOGS), (units, OF_UNITS))
    for spoil in spoilers
} | {
    make.__name__: lambda rng, lift, make=make: (None, make(rng, lift))
    for make in (ramp, unnamed_clusters)
}
