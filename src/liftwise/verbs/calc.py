"""`calc`: two conversion rates from four numbers."""

import math
from dataclasses import replace

from liftwise.decisions.verdict import Goals, decide
from liftwise.io.session import Session
from liftwise.results import Effect, NaiveReadings, Reading
from liftwise.results.calc import CalcResult
from liftwise.specs.calc import CalcSpec, Counts
from liftwise.stats import proportions
from liftwise.stats.arrays import finite
from liftwise.stats.distributions import two_sided_p
from liftwise.stats.reading import read
from liftwise.stats.rules import Student

_METRIC = "conversion"
# With fewer conversions or misses than this expected in an arm, the z test is unreliable.
_FEWEST_EXPECTED = 5


def analyse(spec: CalcSpec, session: Session) -> CalcResult:
    control, treatment = spec.control, spec.treatment
    rates = proportions.rate(control), proportions.rate(treatment)
    before = naive = z = None
    if spec.before:
        before = proportions.rate(spec.before[0]), proportions.rate(spec.before[1])
        naive = NaiveReadings(rates[1] - before[1], rates[1] - rates[0])
        reading, method = _rollout(before, rates), "difference-in-differences of four totals"
    else:
        z = finite(proportions.pooled_z(control, treatment))
        reading, method = _randomized(control, treatment, spec.alpha, z)
    effect = Effect(
        **vars(reading),
        metric=_METRIC,
        arm="treatment",
        method=method,
        n_control=control[1],
        n_treated=treatment[1],
        is_rate=True,
    ).as_only_comparison()
    goals = Goals(_METRIC, spec.alpha, [_METRIC] if spec.lower_is_better else [])
    return CalcResult(
        spec=spec,
        verdict=decide([effect], [], goals),
        effects=(goals.with_chance(effect),),
        rates=rates,
        z=z,
        rates_before=before,
        naive=naive,
    )


def _randomized(
    control: Counts, treatment: Counts, alpha: float, z: float | None
) -> tuple[Reading, str]:
    reading = read(proportions.difference(control, treatment), Student(), alpha)
    if z is None:
        note = "Nobody converted, or everybody did, so there is no p-value."
        return replace(reading, note=note), "two-proportion z test"
    p, method = float(two_sided_p(z)), "two-proportion z test"
    differences = list(proportions.score_interval(control, treatment, alpha))
    ratios = list(proportions.score_ratio_interval(control, treatment, alpha))
    if proportions.fewest_expected(control, treatment) < _FEWEST_EXPECTED:
        # Only what both tests reject is ruled out.
        p = max(p, proportions.exact_p(control, treatment))
        method = "Fisher's exact test (mid-p), or the z test if larger, as the counts are small"
        for control_rate, treated_rate in proportions.exact_limits(control, treatment, alpha):
            differences.append(treated_rate - control_rate)
            ratios.append(treated_rate / control_rate if control_rate else math.inf)
    reading = replace(
        reading,
        p_value=p,
        ci=(min(differences), max(differences)),
        lift_set=((min(ratios) - 1, max(ratios) - 1),),
        note=None if control[0] else "The baseline is zero, so there is no finite lift.",
    )
    return reading, method


def _rollout(before: tuple[float, float], after: tuple[float, float]) -> Reading:
    (control_before, treated_before), (control_after, treated_after) = before, after
    counterfactual = treated_before + control_after - control_before
    return Reading(
        baseline=counterfactual,
        estimate=treated_after - counterfactual,
        lift=treated_after / counterfactual - 1 if counterfactual > 0 else None,
        note="Four totals cannot show how much markets drift by themselves, so there is no valid "
        "p-value; use did with a row for each market and period.",
    )
