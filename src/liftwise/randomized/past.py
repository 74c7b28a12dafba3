"""Data with no test in it, loaded and checked just as `ab` would load and check a test."""

import math

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.randomized import checks
from liftwise.randomized.caps import capped
from liftwise.randomized.loading import load_units, open_attributes, with_features
from liftwise.randomized.missing import missing_values
from liftwise.randomized.summary import Summary
from liftwise.results import Check
from liftwise.specs.past import PastSpec
from liftwise.specs.units import UnitSpec
from liftwise.stats.adjustment import pooled_scatter
from liftwise.stats.arms import DENOMINATOR, NUMERATOR
from liftwise.stats.arrays import divide
from liftwise.stats.moments import Moments
from liftwise.stats.power import Outcome, Response
from liftwise.tables.assignment import Design
from liftwise.tables.lone_log import units_from_lone_log
from liftwise.tables.units import Measure, UnitTable

_FEWEST_UNITS = 4


def load_past(
    session: Session, spec: PastSpec, options: UnitSpec, planned_window: str | None = None
) -> UnitTable:
    """Keyed units, all in one arm. `options` are those that `ab` would be given."""
    design = Design(planned_window=planned_window)
    if spec.is_lone_log:
        log, attributes = session.open(spec.data, spec), open_attributes(session, spec)
        design = with_features(design, options)
        has_window = bool(spec.window or spec.windows)
        units = units_from_lone_log(
            log, attributes, options, design, spec.since, may_be_panel=not has_window
        )
        units = capped(units, spec.cap)
    else:
        units = load_units(session, options, design)
    for measure in units.measures:
        if measure.metric.form == "quantile" and spec.verb == "plan":
            raise InputError(
                f"{wording.quoted(measure.name)} in `metrics` is a quantile, which plan cannot "
                "size. Use the share beyond a threshold, such as slow=(latency > 800), or find "
                "its power with aa."
            )
    if units.size < _FEWEST_UNITS:
        raise InputError(
            f"The data holds {wording.counted(units.size, 'unit')}; {spec.verb} needs at least "
            f"{_FEWEST_UNITS}."
        )
    return units.keyed(spec.seed)


def data_checks(units: UnitTable, summary: Summary) -> list[Check]:
    """The trust checks that need no arms."""
    return [
        *checks.repeated_units(units),
        *missing_values(units, summary),
        *checks.outliers(units, summary),
    ]


def outcome_of(
    summary: Summary, measure: Measure, cells: Moments, absolute: bool
) -> Outcome | None:
    """The baseline and spread of the units in `cells`; None if the metric does not vary."""
    total = cells.total((0, 1))
    level = summary.pilot.level(measure)
    baseline = float(divide(total.mean[NUMERATOR], total.mean[DENOMINATOR])) + level
    squares = float(pooled_scatter(cells)[0, 0])
    spare = float(total.n - (cells.n > 0).sum())
    size = float(divide(total.products[NUMERATOR, NUMERATOR], total.mean[DENOMINATOR] ** 2))
    if not (spare > 0 and squares > 1e-13 * size + 1e-26 * baseline**2 * spare):
        return None
    response: Response = "shifted" if absolute or not baseline else "scaled"
    is_rate = measure.name in summary.rates and 0 < baseline < 1
    return Outcome(baseline, math.sqrt(squares / spare), "rate" if is_rate else response)
