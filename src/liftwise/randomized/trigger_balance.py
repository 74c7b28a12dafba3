"""The check that the change did not move the trigger, nor anything outside it."""

from collections.abc import Mapping

import numpy as np

from liftwise import wording
from liftwise.randomized.checks import imbalance
from liftwise.randomized.pilot import Pilot
from liftwise.randomized.requests import Products, sum_products
from liftwise.randomized.terms import balance_products, mean_products
from liftwise.results import Check
from liftwise.stats.arms import NUMERATOR
from liftwise.stats.arrays import Array, divide
from liftwise.stats.counts import ALARM, same_shares_p
from liftwise.tables.units import TRIGGER_LAG, TRIGGERED, UnitTable

_NAME = "trigger_balance"
# A gap in the shares that is too small to fail can still bias the effect by a standard error.
_WORTH_A_WARNING = 0.01
_NOT_ALIKE = (
    "If the change moves the trigger, or it is logged unevenly, the triggered units are not alike. "
    "Drop `trigger`, or name something that comes before the change can be seen."
)


def trigger_balance(units: UnitTable, pilot: Pilot) -> list[Check]:
    if not units.is_triggered:
        return []
    flags, traits, outside = mean_products(TRIGGERED), _traits(units, pilot), _outside(units)
    sums = sum_products(units, [flags, *traits.values(), *outside.values()])

    def least_alike(requests: Mapping[str, Products]) -> tuple[str, float]:
        cells = [sums[request].cells(len(units.arms)) for request in requests.values()]
        p_values = dict(zip(requests, imbalance(cells).tolist() if cells else (), strict=True))
        return min(p_values.items(), key=lambda pair: pair[1], default=("", 1.0))

    cells = sums[flags].cells(len(units.arms))
    met = cells.power_sum(NUMERATOR, 1)
    p, seen = same_shares_p(met.T, (cells.n - met).T), _shares(units, met, cells.n)
    if not met.sum(1).all():
        message = (
            f"{seen} met `trigger`. It must be logged alike in every arm, wherever a unit would "
            "have met the change. For something that only treated units can do, use `took`."
        )
        return [Check(_NAME, "fail", message, p)]
    shares = f"{seen} met `trigger` ({wording.p_equals(p)})."
    if p < ALARM:
        return [Check(_NAME, "fail", f"{shares} {_NOT_ALIKE}", p)]
    trait, p_trait = least_alike(traits)
    if p_trait < ALARM:
        message = (
            f"Units that met `trigger` differ by arm in {trait} ({wording.p_equals(p_trait)})."
        )
        return [Check(_NAME, "fail", f"{message} {_NOT_ALIKE}", p_trait)]
    place, p_outside = least_alike(outside)
    if p_outside < ALARM:
        message = (
            f"The arms differ in {place} ({wording.p_equals(p_outside)}). The change reaches more "
            "than `trigger` says, so some of its effect is missed. Drop `trigger`, or widen it."
        )
        return [Check(_NAME, "fail", message, p_outside)]
    if p < _WORTH_A_WARNING:
        return [Check(_NAME, "warn", f"{shares} {_NOT_ALIKE}", p)]
    rest = " The arms agree outside it." if outside and (met < cells.n).any() else ""
    return [Check(_NAME, "pass", shares + rest, p)]


def _shares(units: UnitTable, met: Array, everyone: Array) -> str:
    shares = np.nan_to_num(divide(met.sum(1), everyone.sum(1)))
    by_arm = zip(units.arms[:8], shares, strict=False)
    return wording.joined(
        [f"{wording.percent(own)} of {wording.quoted(arm)}" for arm, own in by_arm]
    )


def _traits(units: UnitTable, pilot: Pilot) -> dict[str, Products]:
    """What the triggered units of each arm must have in common: their past, and their timing."""
    traits = {"how soon they did": mean_products(TRIGGER_LAG)} if units.is_from_logs else {}
    for feature in units.features:
        traits |= balance_products(pilot, feature)
    return {
        name: Products(request.variables, f"{TRIGGERED} = 1 and {request.present or 'true'}")
        for name, request in traits.items()
    }


def _outside(units: UnitTable) -> dict[str, Products]:
    """What the change cannot have moved, if the trigger is complete."""
    outside = {}
    for measure in units.measures:
        if not (whole := measure.whole) or measure.metric.form == "quantile":
            continue
        outside[f"{measure.name} among the units that did not meet `trigger`"] = Products(
            (whole.numerator, whole.denominator or "1", "0"),
            f"{whole.numerator} is not null and not ({measure.counted})",
        )
        if measure.starts_at_trigger:
            earlier = f"(coalesce({whole.numerator}, 0) - coalesce({measure.numerator}, 0))"
            outside[f"{measure.name} before `trigger`"] = mean_products(earlier, measure.counted)
    return outside
