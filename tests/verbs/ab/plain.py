"""A slow, plain reading of unit tables and logs. It shares no code with liftwise."""

from collections import defaultdict
from statistics import fmean, variance


def first_exposures(exposures):
    """Each unit's arm and time, from its earliest row."""
    first = {}
    for row in sorted(exposures.to_dict("records"), key=lambda row: row["ts"]):
        first.setdefault(row["user"], (row["arm"], row["ts"]))
    return first


def totals_from_logs(exposures, events, window, until):
    """For each arm, the amounts that its finished units spent in their windows."""
    by_user = defaultdict(list)
    for event in events.dropna().to_dict("records"):
        by_user[event["user"]].append(event)
    totals = defaultdict(list)
    for user, (arm, start) in first_exposures(exposures).items():
        if start + window <= until:
            own = [event for event in by_user[user] if start <= event["ts"] < start + window]
            totals[arm].append(sum(event["amount"] for event in own))
    return totals


def totals_from_rows(rows):
    totals = defaultdict(list)
    for row in rows.to_dict("records"):
        totals[row["arm"]].append(row["amount"])
    return totals


def welch(totals):
    """The difference of means, and its standard error."""
    control, new = totals["control"], totals["new"]
    error = (variance(control) / len(control) + variance(new) / len(new)) ** 0.5
    return fmean(new) - fmean(control), error
