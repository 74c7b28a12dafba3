"""Requests for the moments of the unit table. Those that are made together share one pass."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwise.sql.executor import fetch_together
from liftwise.sql.requests import Aggregates
from liftwise.stats.arrays import Array
from liftwise.stats.grouped import GroupedMoments
from liftwise.stats.moments import Moments, monomials
from liftwise.tables.units import KEY, Measure, UnitTable


@dataclass(frozen=True)
class Axis:
    """A way to group units, beyond arm and stratum: by a whole number that `sql` gives each."""

    name: str
    sql: str

    def of(self, measure: Measure) -> Measure:
        """Within a segment, a quantile's numerator counts up to the segment's own quantile."""
        numerator = measure.segment_numerators.get(self.name)
        return replace(measure, numerator=numerator) if numerator else measure

    def extra_variables(self, measure: Measure) -> list[str]:
        """What is summed with a metric, after its index."""
        if self != UPTAKE or not measure.uptake:
            return []
        if not measure.denominator:
            return [f"({measure.uptake} * 1)"]
        return [f"({measure.uptake} * {side})" for side in (measure.denominator, measure.numerator)]


#: All units together; and the same, with the part of each side that took the change up.
OVERALL, UPTAKE = Axis("", ""), Axis("uptake", "")


def random_buckets(units: UnitTable, count: int) -> Axis:
    """Keyed units in about `count` random groups an arm; if they are few, each on its own.

    Groups of independent units are independent too, so resampling or reassigning the groups has
    the same limit as doing so with units, at a cost that does not grow with the table.
    """
    return Axis("bucket", KEY if max(units.counts) <= count else f"{KEY} % {count}")


def axes_of(units: UnitTable, axis: Axis) -> dict[str, str]:
    return units.design_axes | ({axis.name: axis.sql} if axis.sql else {})


@dataclass(frozen=True)
class Products:
    """The sums of all products of some variables, which are SQL. "1" and "0" cost nothing."""

    variables: tuple[str, ...]
    #: The condition that a unit counts, if not all do.
    present: str | None = None
    #: The most factors in a product: 2 for variances, and 3 for skewness too.
    order: int = 2
    by: Axis = OVERALL


def sum_products(units: UnitTable, requests: Iterable[Products]) -> dict[Products, GroupedMoments]:
    return sum_products_and(units, requests, ())[0]


def sum_products_and(
    units: UnitTable, requests: Iterable[Products], aggregates: Sequence[str]
) -> tuple[dict[Products, GroupedMoments], Mapping[str, Array]]:
    """The moments and, from the same pass, other aggregates and the keys by arm and stratum."""
    names: dict[str, str] = {}
    sums = {request: _sums(units, request, names) for request in dict.fromkeys(requests)}
    variables = {name: sql for sql, name in names.items()}

    def aggregated(values: Sequence[str], axis: Axis) -> Aggregates:
        by = list(axes_of(units, axis).values())
        return Aggregates(units, [sql for sql in values if sql != "0"], by, variables)

    wanted = [aggregated(values, request.by) for request, values in sums.items()]
    tables = fetch_together([*wanted, aggregated(aggregates, OVERALL)] if aggregates else wanted)
    moments = {}
    for (request, values), table in zip(sums.items(), tables, strict=False):
        axes = tuple(axes_of(units, request.by))
        filled = np.zeros((len(table), len(values)))
        filled[:, [sql != "0" for sql in values]] = table[:, len(axes) :]
        own = Moments(filled, len(request.variables) + 1, request.order)
        moments[request] = GroupedMoments(axes, table[:, : len(axes)].astype(np.int64), own)
    columns = [*units.design_axes.values(), *aggregates]
    return moments, dict(zip(columns, tables[-1].T, strict=True)) if aggregates else {}


def _sums(units: UnitTable, request: Products, names: dict[str, str]) -> list[str]:
    """The aggregate for each monomial. Any variable that is not a column gets one of `names`."""

    def named(sql: str) -> str:
        sql = f"case when {request.present} then {sql} end" if request.present else sql
        return sql if sql.isidentifier() else names.setdefault(sql, f"m{len(names)}")

    variables = ["1", *(sql if sql in ("0", "1") else named(sql) for sql in request.variables)]
    count = f"count({named('1')})" if request.present else "count(*)"
    sums = []
    for monomial in monomials(len(variables), request.order):
        factors = sorted(variables[place] for place in monomial if variables[place] != "1")
        if "0" in factors:
            sums.append("0")
        elif units.multiplicity:
            sums.append(_from_totals(units, factors))
        else:
            sums.append(f"sum({' * '.join(factors)})" if factors else count)
    return sums


def _from_totals(units: UnitTable, factors: Sequence[str]) -> str:
    """Totals hold the sums already; every power of a 0/1 value is the value."""
    if not factors:
        return f"sum({units.multiplicity})"
    squares = next(measure.squares for measure in units.measures if measure.numerator == factors[0])
    return f"sum({squares if squares and len(factors) == 2 else factors[0]})"
