"""Which units each comparison rests on: those that can be compared, cell by treatment cell."""

from dataclasses import replace

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.panel import traits
from liftwise.panel.launches import nothing_to_compare, with_comparisons
from liftwise.panel.sample import Sample
from liftwise.stats.arrays import Array
from liftwise.tables.panel.roster import some

MOST_CELLS = 20


def comparable_part(sample: Sample) -> tuple[Sample, list[str]]:
    """Without the units and periods that have no comparison, and notes that name them."""
    panel, spec = sample.panel, sample.spec
    blanks = traits.lacking(panel.attributes, sample.launches.period, spec)
    sample, notes = _without(sample, {why: at[sample.launches.units] for why, at in blanks.items()})
    labels = panel.timeline.labels
    kept, periods, left_out = with_comparisons(sample.rollout(), sample.names, labels, spec)
    sample, alone = sample.narrowed(kept, periods), list[str]()
    if sample.traits:
        units = sample.launches.units
        categories = {name: own[units] for name, own in panel.attributes.categories.items()}
        sample, alone = _without(sample, traits.unmatched(sample.rollout(), categories))
    if alone:  # what is left may have fewer periods with a control
        sample, more = comparable_part(sample)
        alone += more
    return sample, [*notes, *left_out, *alone]


def _without(sample: Sample, reasons: dict[str, Array]) -> tuple[Sample, list[str]]:
    lost = [f"{some(sample.names[units])} {why}" for why, units in reasons.items() if units.any()]
    if not lost:
        return sample, []
    kept = ~np.any(list(reasons.values()), axis=0)
    sample = sample.narrowed(kept, sample.launches.periods)
    if len(np.unique(sample.rollout().launch)) < 2:
        raise nothing_to_compare(lost)
    return sample, [f"Left out {units}." for units in lost]


def by_arm(sample: Sample) -> list[Sample]:
    """For each treatment cell, its own units and those that are never treated."""
    arms, launches, column = sample.panel.attributes.arms, sample.launches, sample.spec.arm
    if arms is None:
        return [sample]
    treated = launches.units & (launches.period < launches.periods)
    if (blank := treated & (arms == "")).any():
        names = sample.panel.roster.names[blank]
        raise InputError(
            f"Column {wording.quoted(column)} is blank for {some(names, 'treated unit')}."
        )
    cells = sorted(set(arms[treated]))
    if len(cells) > MOST_CELLS:
        raise InputError(
            f"Column {wording.quoted(column)} has {len(cells):,} treatment cells, and `arm` takes "
            f"at most {MOST_CELLS}."
        )
    return [
        replace(
            sample,
            arm=cell,
            launches=replace(launches, units=launches.units & (~treated | (arms == cell))),
        )
        for cell in cells
    ]
