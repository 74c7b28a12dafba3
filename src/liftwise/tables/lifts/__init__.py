"""A table of past lifts, as people keep one, with every row accounted for."""

import math
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.results import USED
from liftwise.results.review import ONLY_METRIC, PastLift
from liftwise.specs.review import ReviewSpec
from liftwise.sql.source import Source
from liftwise.tables import ledger
from liftwise.tables.lifts.cells import Row, read_rows

_YES = ("true", "yes", "y", "1", "x", "✓", "✔", "✅", "ship", "shipped", "launched")
_NO = ("false", "no", "n", "0", "-", "not shipped", "reject", "rejected", "inconclusive")
_FILTERED = "left out by `where`"


def load_lifts(source: Source, spec: ReviewSpec) -> tuple[list[PastLift], tuple[str, ...]]:
    """The lifts in the table's order, and notes."""
    rows, notes = read_rows(source, spec)
    spellings: dict[tuple[str, str], str] = {}
    lifts: dict[tuple[str, str | None, str], PastLift] = {}
    unread: list[PastLift] = []
    fates = Counter[str]()
    for row in rows:
        fate = _fault(row)
        if fate is None:
            past = _past_lift(row, spellings)
            key = past.test, past.arm, past.metric
            fate = "repeats an earlier row" if key in lifts else USED
            lifts[key] = _merged(lifts.get(key, past), past, source.name)
        elif fate != _FILTERED and row.text["test"]:
            unread.append(_past_lift(row, spellings))
        fates[fate] += 1
    ledger.record(source.engine, source.name, fates)
    notes += tuple(
        f"Left out {wording.counted(count, 'row')}: {fate}."
        for fate, count in fates.items()
        if fate not in (USED, _FILTERED)
    )
    usable = list(lifts.values())
    shipped = _shipped(usable, unread, spec.shipped)
    if lost := sorted(
        {past.name for past in unread if past.shipped} - {past.name for past in usable}
    ):
        notes += (f"The totals lack {wording.examples(lost)}: shipped, but with no usable lift.",)
    falling = _falling(usable, spec.lower_is_better)
    return [
        replace(past, shipped=shipped.get(past.name), lower_is_better=past.metric in falling)
        for past in usable
    ], notes


def _fault(row: Row) -> str | None:
    if not row.is_kept:
        return _FILTERED
    if not math.isfinite(row.lift):
        return "no lift"
    if not math.isfinite(row.se) or row.se == 0:
        return "no standard error"
    for role in ("test", "metric"):
        if role in row.text and not row.text[role]:
            raise InputError(
                f"The row with a lift of {row.text['lift']} names no {role}. Fill it in, also "
                "where cells were merged, or leave the row out with `where`."
            )
    if row.se < 0:
        raise InputError(
            f"Test {wording.quoted(row.text['test'])} has a standard error below zero."
        )
    return None


def _past_lift(row: Row, spellings: dict[tuple[str, str], str]) -> PastLift:
    def name(role: str) -> str | None:
        """Names that differ only in case or spacing are one, spelt as the first was."""
        text = row.text.get(role)
        return spellings.setdefault((role, wording.folded(text)), text) if text else None

    return PastLift(
        test=name("test") or "",
        arm=name("arm"),
        metric=name("metric") or ONLY_METRIC,
        lift=row.lift,
        se=row.se,
        shipped=_is_ticked(row, "shipped") if "shipped" in row.text else None,
        lower_is_better=_is_ticked(row, "lower_is_better"),
    )


def _is_ticked(row: Row, role: str) -> bool:
    word = wording.folded(row.text.get(role) or "no")
    if word not in (*_YES, *_NO):
        raise InputError(
            f"The column {role} must hold yes or no, but test {wording.quoted(row.text['test'])} "
            f"has {wording.quoted(row.text[role])}."
        )
    return word in _YES


def _merged(first: PastLift, again: PastLift, source: str) -> PastLift:
    if not (math.isclose(first.lift, again.lift) and math.isclose(first.se, again.se)):
        raise InputError(
            f"{source} has different results for test {wording.quoted(first.name)}. Keep only the "
            "final one, or tell them apart in a column named arm or metric."
        )
    return again if again.shipped else first


def _shipped(
    lifts: Sequence[PastLift], unread: Sequence[PastLift], named: Sequence[str]
) -> Mapping[str, bool]:
    """By `PastLift.name`, since an arm is shipped with all its metrics. Empty if it is unknown."""
    if named:
        choices = _choices(lifts)
        ticked = {_named_arm(name, choices) for name in named}
    elif any(past.shipped is not None for past in lifts):
        ticked = {past.name for past in (*lifts, *unread) if past.shipped}
    else:
        return {}
    arms = {past.name: past.test for past in lifts if past.name in ticked}
    if several := [test for test, count in Counter(arms.values()).items() if count > 1]:
        raise InputError(
            f"Several arms of test {wording.quoted(several[0])} are marked as shipped, which "
            "would count it more than once. Mark only the arm that was shipped."
        )
    return {past.name: past.name in ticked for past in lifts}


def _choices(lifts: Sequence[PastLift]) -> Mapping[str, set[str]]:
    """The arms that each test's name, or each arm's, could mean."""
    choices = defaultdict(set)
    for past in lifts:
        for name in (past.test, past.name):
            choices[wording.folded(name)].add(past.name)
    return choices


def _named_arm(name: str, choices: Mapping[str, set[str]]) -> str:
    arms = sorted(choices.get(wording.folded(name), ()))
    if not arms:
        hint = wording.suggestion(name, choices)
        raise InputError(f"`shipped` names {wording.quoted(name)}, which has no lift. {hint}")
    if len(arms) > 1:
        raise InputError(f"In `shipped`, say which arm it was: {wording.examples(arms)}.")
    return arms[0]


def _falling(lifts: Sequence[PastLift], named: Sequence[str]) -> set[str]:
    metrics = {wording.folded(past.metric): past.metric for past in lifts}
    falling = {past.metric for past in lifts if past.lower_is_better}
    for name in named:
        if wording.folded(name) in metrics:
            falling.add(metrics[wording.folded(name)])
        elif list(metrics) == [ONLY_METRIC]:  # whatever the user calls it, there is no other
            falling.add(ONLY_METRIC)
        else:
            hint = wording.suggestion(name, metrics.values())
            raise InputError(
                f"`lower_is_better` names {wording.quoted(name)}, which is no metric. {hint}"
            )
    return falling
