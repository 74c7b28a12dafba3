"""Which covariates adjust a metric, and by which method."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from liftwise import wording
from liftwise.randomized.cuped import Regression
from liftwise.randomized.summary import Summary
from liftwise.specs.units import UnitSpec
from liftwise.tables.units import Feature, Measure, UnitTable


def uses_learner(spec: UnitSpec, covariates: Sequence[Feature]) -> bool:
    """By default CUPED takes a single number, and CUPAC anything more."""
    if spec.adjust in ("none", "cuped") or not covariates:
        return False
    is_asked_for = spec.adjust == "cupac" or spec.model is not None or spec.history is not None
    return is_asked_for or len(covariates) > 1 or covariates[0].is_category


def as_specified(measure: Measure, spec: UnitSpec) -> Regression:
    """The adjustment that the options ask for, before the data have been looked at."""
    offered = () if spec.adjust == "none" else measure.features
    return Regression(
        measure,
        tuple(feature for feature in offered if not _is_outcome(feature, measure)),
        is_plain=spec.adjust == "cuped",
    )


def linear_regressions(units: UnitTable, spec: UnitSpec) -> list[Regression]:
    """Those that need no learner, so that their sums can share the first pass."""
    regressions = [as_specified(measure, spec) for measure in units.measures]
    return [linear for linear in regressions if not uses_learner(spec, linear.covariates)]


def as_checked(specified: Regression, usable: Collection[Feature]) -> Regression:
    covariates = tuple(feature for feature in specified.covariates if feature in usable)
    return replace(specified, covariates=covariates)


def usable_covariates(
    units: UnitTable, summary: Summary, leaked: Collection[Feature]
) -> tuple[tuple[Feature, ...], list[str]]:
    """Those that vary and were not moved by the change, and notes on the others."""
    sound = [feature for feature in units.features if feature not in leaked]
    usable = tuple(filter(summary.varies, sound))
    notes = []
    if idle := [feature.name for feature in sound if not (feature.is_built or feature in usable)]:
        notes.append(f"Not used, as constant or empty: {wording.examples(idle, most=5)}.")
    if not usable and any(feature.is_built for feature in units.features):
        notes.append("No events precede exposure, so the built features are empty.")
    notes += [
        f"{measure.name} is not used as its own covariate."
        for measure in units.measures
        if any(_is_outcome(feature, measure) for feature in measure.features)
    ]
    return usable, notes


def _is_outcome(feature: Feature, measure: Measure) -> bool:
    return not feature.is_built and measure.metric.columns == [feature.name]
