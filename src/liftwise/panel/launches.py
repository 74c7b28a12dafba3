"""From the options that say who was treated when, to each unit's launch period."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.panel.estimators.blend import MOST_GAPS, gap_share
from liftwise.panel.estimators.rollout import Rollout, comparable
from liftwise.specs.did import DidSpec
from liftwise.stats.arrays import Array
from liftwise.tables.arms import arm_key
from liftwise.tables.panel import Panel
from liftwise.tables.panel.attributes import NO_CELL
from liftwise.tables.panel.roster import some


@dataclass(frozen=True)
class Launches:
    #: Each unit's first treated period; the number of periods if it has none.
    period: Array
    #: Units that went live part of the way through that period.
    midway: Array
    #: The units and the number of periods to analyse.
    units: Array
    periods: int
    notes: tuple[str, ...]

    def apply(self, rollout: Rollout) -> Rollout:
        """Without the units that were not asked for, nor cells that are only partly treated."""
        if self.midway.any():
            values = rollout.values.copy()
            values[self.midway, self.period[self.midway]] = np.nan
            rollout = replace(rollout, values=values)
        whole = self.units.all() and self.periods == rollout.periods
        return rollout if whole else rollout.select(self.units, self.periods)


def assign_launches(panel: Panel, spec: DidSpec) -> Launches:
    roster, timeline = panel.roster, panel.timeline
    periods, notes = len(timeline.labels), []
    if panel.launch is not None:
        chosen, arms = _chosen(panel, spec), panel.attributes.arms
        times = np.where(chosen, panel.launch, np.nan)
        if arms is not None and not (spec.treated or spec.treated_units or spec.control_units):
            labels = [wording.quoted(own) if own else "blank" for own in sorted(set(arms[~chosen]))]
            notes.append(f"The controls are the units whose {spec.arm} is {' or '.join(labels)}.")
        notes += _check_launch(panel, spec, panel.launch)
    else:
        times = roster.first_live if roster.start is None else roster.start
    period = timeline.find(times)
    if spec.treated and panel.filled.any() and not _marks_a_group(panel):
        period = _despite_empty_cells(panel, spec, period)

    if spec.treated and panel.launch is None:
        periods = _periods_before_switching_off(panel, spec, period)
        midway = (timeline.find(roster.last_idle) == period) & (period < periods)
    else:
        midway = times > np.append(timeline.firsts, np.inf)[period]
    if periods < len(timeline.labels):
        notes.append(f"Left out {timeline.labels[-1]}, by when the campaign had ended.")
    if midway.any():
        notes.append(
            f"Left out the launch period of {some(roster.names[midway])}, as only partly treated."
        )

    units = np.ones(len(period), bool)
    if spec.control_units:
        named, treated = find_units(panel, spec.control_units, "control_units"), period < periods
        if (named & treated).any():
            raise InputError(
                f"`control_units` names {some(roster.names[named & treated], 'treated unit')}."
            )
        units = named | treated
        if not units.all():
            notes.append(f"Left out {some(roster.names[~units])} not named as controls.")
    return Launches(period, midway, units, periods, tuple(notes))


def _chosen(panel: Panel, spec: DidSpec) -> Array:
    """The units that went live at `launch`."""
    if spec.treated:
        return np.asarray(~np.isnan(panel.roster.first_live))
    if spec.treated_units or panel.attributes.arms is None:
        return find_units(panel, spec.treated_units, "treated_units")
    arms = panel.attributes.arms
    in_cell = np.array([arm_key(label) not in NO_CELL for label in arms])
    if spec.control_units:
        in_cell &= ~find_units(panel, spec.control_units, "control_units")
    if in_cell.all() or not in_cell.any():
        raise InputError(
            f"Column {wording.quoted(spec.arm)} holds {wording.examples(sorted(set(arms)), 6)}. "
            'Without `treated`, the controls must be blank or "control" in it, and the treated '
            f"must not. Say who was treated: if {wording.quoted(max(arms))} is the control, "
            f"""{wording.setting("treated", f"{spec.arm} <> '{max(arms)}'")}."""
        )
    return in_cell


def find_units(panel: Panel, wanted: Sequence[object], option: str) -> Array:
    """Which of the panel's units are named, despite case and stray spaces."""
    names = panel.roster.names.tolist()
    places = dict(zip(names, range(len(names)), strict=True))
    if any(name not in places for name in wanted):
        places = {wording.folded(name): place for name, place in places.items()} | places
    located = {
        name: places.get(name, places.get(wording.folded(name))) for name in map(str, wanted)
    }
    if unknown := [name for name, place in located.items() if place is None]:
        raise InputError(
            f"`{option}` names {wording.counted(len(unknown), 'unit')} not in the data: "
            f"{wording.examples(unknown)}. {wording.suggestion(unknown[0], names[:5000])}"
        )
    return np.isin(np.arange(len(names)), np.array(list(located.values())))


def _marks_a_group(panel: Panel) -> bool:
    """Whether `treated` is 1 in all of a unit's rows or in none."""
    roster = panel.roster
    return bool((np.isnan(roster.first_live) | np.isnan(roster.last_idle)).all())


def _despite_empty_cells(panel: Panel, spec: DidSpec, period: Array) -> Array:
    """The launches that a flag gives, although a cell without rows has no flag.

    Dating each launch by its first row would begin every treatment with a good period, and make
    controls of the treated units that have had no rows since.
    """
    roster, timeline, filled = panel.roster, panel.timeline, panel.filled
    times, treated = np.arange(filled.shape[1]), period < filled.shape[1]
    last_idle = np.where(np.isnan(roster.last_idle), -1, timeline.find(roster.last_idle))
    first = period.min()
    if (last_idle[treated & (period > first)] < first).all():  # one launch fits them all
        period = np.where(treated, first, period)
    is_dated = panel.launch is not None or last_idle[period == first].max() >= first - 1
    unknown = (filled & (times > last_idle[:, None]) & (times < period[:, None])).any(axis=1)
    may_be_live = ~treated & (last_idle < period[treated].max())
    doubtful = unknown & (may_be_live | (treated & ((period > first) | (not is_dated))))
    if doubtful.any():
        raise InputError(
            f"{wording.quoted(spec.treated)} cannot show when {some(roster.names[doubtful])} went "
            "live, as they have no rows around a launch. Give each unit's launch in `start`, or "
            "the group in `treated_units` with `launch`."
        )
    return period


def _check_launch(panel: Panel, spec: DidSpec, launch: float) -> list[str]:
    timeline = panel.timeline
    labels, period = timeline.labels, int(timeline.find(launch))
    if not 0 < period < len(labels):
        raise InputError(
            f"`launch` is {wording.quoted(spec.launch)}, but the periods run from {labels[0]} to "
            f"{labels[-1]}. There must be one before the launch and one from it on."
        )
    if timeline.firsts[period] <= launch:
        return []
    return [f"The launch falls between periods: {labels[period]} counts as the first treated one."]


def _periods_before_switching_off(panel: Panel, spec: DidSpec, period: Array) -> int:
    """All of them, unless `end` named the first period without the campaign, not its last."""
    roster, timeline = panel.roster, panel.timeline
    periods = len(timeline.labels)
    stopped = ~np.isnan(roster.last_idle) & (timeline.find(roster.last_idle) > period)
    if not stopped.any():
        return periods
    last_live = timeline.find(roster.last_live[stopped])
    if spec.end is not None and (last_live == periods - 2).all():
        return periods - 1
    ended = roster.last_idle[stopped] > roster.last_live[stopped]
    such_as = (
        f", such as {timeline.labels[min(last_live.min(), periods - 1)]}" if ended.all() else ""
    )
    raise InputError(
        f"Treatment switches off for {some(roster.names[stopped])}. If the campaign ended, give "
        f"its last period as `end`{such_as}; later rows are left out, or count as `cooldown`. "
        "If it went on and off by turns, use switchback."
    )


def with_comparisons(
    rollout: Rollout, names: Array, labels: Sequence[object], spec: DidSpec
) -> tuple[Array, int, list[str]]:
    """The units and periods that have a comparison, and notes that name the others."""
    _require_both_sides(rollout, spec)
    kept, periods = comparable(rollout)
    always = rollout.launch == 0
    weightless = ~always & ~(rollout.weights > 0)
    reasons = {
        "treated from the start, with nothing to compare with": always,
        "without any weight or denominator before launch": weightless,
        "not seen both before and after a launch": ~kept & ~always & ~weightless,
    }
    if spec.controls == "synthetic" and (kept & (rollout.launch < periods)).any():
        gaps = kept.copy()
        gaps[kept] = gap_share(rollout.select(kept, periods)) > MOST_GAPS
        if (gaps & rollout.treated).any():
            raise InputError(
                f"Synthetic `controls` fill gaps in up to {wording.level(MOST_GAPS)} of the "
                "periods on each side of a launch, but more are missing for "
                f"{some(names[gaps & rollout.treated], 'treated unit')}. Keep the periods that "
                "they have with `where`, or use other `controls`."
            )
        reasons["with too many gaps for a synthetic control"], kept = gaps, kept & ~gaps
    lost = [f"{some(names[units])} {reason}" for reason, units in reasons.items() if units.any()]
    if (
        not (kept & (rollout.launch < periods)).any()
        or not (kept & (rollout.launch >= periods)).any()
    ):
        raise nothing_to_compare(lost)
    notes = [f"Left out {units_lost}." for units_lost in lost]
    if periods < rollout.periods:
        if rollout.never_only:
            raise InputError("No unit that is never treated has data. Set `controls` to not-yet.")
        late = labels[periods : rollout.periods]
        notes.append(
            f"Left out {wording.counted(len(late), 'period')} ({wording.examples(late)}) in which "
            "every unit was treated. The last to launch serve only as controls: "
            f"{some(names[kept & (rollout.launch >= periods)])}."
        )
    return kept, periods, notes


def nothing_to_compare(lost: Sequence[str] = ()) -> InputError:
    cause = f" There are {wording.joined(lost)}." if lost else ""
    return InputError(
        f"No treated unit can be compared with a control.{cause} Both must be seen in the same "
        "periods, before and after a launch; for timestamps, give `period`."
    )


def _require_both_sides(rollout: Rollout, spec: DidSpec) -> None:
    column = f"Column {wording.quoted(spec.treated or spec.start)}"
    if not rollout.treated.any():
        raise InputError(f"{column} marks no unit as treated in any of the periods.")
    if not rollout.launch[rollout.treated].any():
        raise InputError(
            f"{column} has every treated unit live from the first period, so there is no before. "
            "If it only marks the group, give the first treated period as `launch`."
        )
    if rollout.treated.all() and len(np.setdiff1d(rollout.starts, [0])) == 1:
        raise InputError(
            "Every unit is treated by the same period, so there are no controls. Add units that "
            "did not get the change, or got it later."
        )
    if rollout.treated.all() and rollout.never_only:
        raise InputError(
            f"Every unit is treated in the end, so `controls` cannot be {spec.controls}. "
            "Leave it out to compare with units that were not yet treated."
        )
