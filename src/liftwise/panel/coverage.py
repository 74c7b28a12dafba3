"""How much of a campaign was measured, which is all that its spend can be set against."""

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.panel.estimators.rollout import row_means
from liftwise.panel.sample import Sample

#: Above the first share the campaign counts as whole. Below the second, how an amount was spread
#: over it matters too much to presume.
_WHOLE, _TOO_LITTLE = 0.99, 0.7


def measured_share(sample: Sample) -> float:
    """Of the treated units' periods since launch, with each unit counted by its size."""
    panel, series, launches = sample.panel, sample.series, sample.launches
    is_total = series.metric.form != "ratio" or series.denominators is None
    sizes = np.abs(series.values) if is_total else series.denominators
    assert sizes is not None
    size = np.nan_to_num(row_means(sizes))
    treated = launches.period < launches.periods
    if sample.spec.arm:
        treated &= panel.attributes.arms == sample.arm
    whole = size @ (treated * (launches.periods + panel.unseen_periods - launches.period))
    rollout = sample.rollout()
    measured = size[launches.units] @ (rollout.live & ~np.isnan(rollout.values)).sum(axis=1)
    return float(measured / whole) if measured < _WHOLE * whole else 1.0


def measured_amount(sample: Sample, amount: float) -> float:
    """The part of a campaign's whole spend that goes with what was measured."""
    if (share := measured_share(sample)) < _TOO_LITTLE:
        raise InputError(
            f"`spend` is one amount for the whole campaign, but only {share:.0%} of that can be "
            "measured: treated units or periods are missing or left out. Give `spend` as a column, "
            "or give only the units and the `end` that the data cover, with their spend."
        )
    return amount * share


def coverage_notes(sample: Sample) -> list[str]:
    if sample.panel.spend is None or (share := measured_share(sample)) == 1:
        return []
    whose = wording.quoted(sample.arm) if sample.spec.arm else "the campaign"
    name = sample.series.metric.name
    note = f"The added {name} and spend are for the {share:.0%} of {whose} that was measured."
    if isinstance(sample.panel.spend, float):
        note += " The amount in `spend` is taken to be spread evenly over time, and by size."
    return [note]


def earlier_spend_notes(sample: Sample) -> list[str]:
    spend, launches = sample.panel.spend, sample.launches
    if spend is None or isinstance(spend, float):
        return []
    if not spend[launches.units, : launches.periods][~sample.rollout().live].any():
        return []
    return [
        "There was spend before launch or in the controls, so the added spend is not all that was "
        "spent: like the effect, it is the treated units' change against the controls'."
    ]
