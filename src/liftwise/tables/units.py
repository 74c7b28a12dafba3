"""The unit table: a query with one row for each randomized unit, and what its columns mean."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from liftwise.sql.dialect import KEY_BITS
from liftwise.sql.engine import Engine
from liftwise.sql.expressions.metrics import Metric
from liftwise.stats.arrays import Array

#: Columns of the unit table. Arms are numbered from 0, the control.
ARM, STRATUM, UNIT_ID, KEY = "arm_number", "stratum_code", "unit_id", "draw_key"
#: The arm or stratum of a unit that was seen in more than one.
SEVERAL = -1


def listed(columns: Mapping[str, str]) -> str:
    """A select list that gives each expression its name."""
    return ",\n  ".join(f"{sql} as {name}" for name, sql in columns.items())


@dataclass(frozen=True)
class Feature:
    """Something known about a unit before the test."""

    name: str
    column: str
    is_category: bool = False
    #: Built from timestamps, so it cannot have leaked.
    is_built: bool = False

    def sql(self, engine: Engine) -> str:
        """As a number. A category is a hash of its text, whatever the case."""
        if not self.is_category:
            return self.column
        code = engine.dialect.key([f"lower({self.column})"])
        return f"case when {self.column} is not null then {code} end"


@dataclass(frozen=True)
class Measure:
    """A metric's columns. A unit whose numerator is null has no value."""

    metric: Metric
    numerator: str
    denominator: str | None = None
    features: tuple[Feature, ...] = ()
    #: The columns that count a cluster's rows without a value, and all its rows.
    blank_rows: tuple[str, str] | None = None
    #: For a quantile of rows, a relation of (unit_id, value).
    row_values: str | None = None
    #: For a quantile, the numerator within each segment column.
    segment_numerators: Mapping[str, str] = field(default_factory=dict)
    #: For totals that are not 0/1, the column with the sum of squares.
    squares: str | None = None
    #: For one stretch of the window, its first and last day.
    days: tuple[int, int] | None = None

    @property
    def name(self) -> str:
        return self.metric.name

    @property
    def columns(self) -> list[str]:
        return [column for column in (self.numerator, self.denominator) if column]


@dataclass(frozen=True)
class Segment:
    name: str
    column: str

    def code(self, engine: Engine) -> str:
        return engine.dialect.key([f"lower({self.column})"])


@dataclass(frozen=True)
class Repeats:
    """A column that looks like the randomized unit, though it was not named as one."""

    column: str
    rows: int
    distinct: int


@dataclass(frozen=True)
class Audit:
    """What loading found, for the trust checks."""

    rows: int
    mixed_units: int = 0
    repeats: Repeats | None = None
    #: From logs, the days from the first exposure to the end of the data.
    days: float | None = None
    #: If the split changed over time, the units of each (stretch, arm).
    ramp: Array | None = None


@dataclass(frozen=True)
class UnitTable:
    engine: Engine
    #: What follows FROM.
    sql: str
    #: The names of its columns, as it was loaded.
    columns: tuple[str, ...]
    arms: tuple[str, ...]
    #: Units in each arm.
    counts: tuple[int, ...]
    measures: tuple[Measure, ...]
    audit: Audit
    has_ids: bool = False
    is_stratified: bool = False
    segments: tuple[Segment, ...] = ()
    #: For totals, the column that says how many units a row stands for.
    multiplicity: str | None = None
    #: From logs, the primary metric over each stretch of days since exposure.
    daily: tuple[Measure, ...] = ()
    notes: tuple[str, ...] = ()

    @property
    def size(self) -> int:
        return sum(self.counts)

    @property
    def is_from_logs(self) -> bool:
        return self.audit.days is not None

    @property
    def features(self) -> list[Feature]:
        return list(dict.fromkeys(each for measure in self.measures for each in measure.features))

    def with_columns(self, columns: Mapping[str, str]) -> "UnitTable":
        return replace(self, sql=f"(select u.*, {listed(columns)} from {self.sql} u)")

    def noting(self, *notes: str) -> "UnitTable":
        return replace(self, notes=(*self.notes, *notes))

    def keyed(self, seed: int) -> "UnitTable":
        """With a seeded random key that folds, samples and resamples follow, whatever the order.

        It is a hash of the unit's id or else of its values and its number among identical rows.
        """
        dialect = self.engine.dialect
        if self.has_ids:
            return self.with_columns({KEY: dialect.key([dialect.text(UNIT_ID)], seed)})
        columns = [column for measure in self.measures for column in measure.columns]
        values = [*columns, *(feature.column for feature in self.features)]
        hashed = self.with_columns({"row_hash": dialect.key(values)})
        twin = f"row_number() over (partition by row_hash order by {self._twin_order})"
        keyed = hashed.with_columns({KEY: dialect.key(["row_hash", twin], seed)})
        return replace(keyed, sql=self.engine.hold(f"select * from {keyed.sql} u"))

    @property
    def _twin_order(self) -> str:
        groups = [STRATUM] * self.is_stratified + [segment.column for segment in self.segments]
        return ", ".join([ARM, *groups])

    def sample(self, columns: list[str], most: int) -> Array:
        """These columns, and last the key, of about `most` keyed units: those with small keys."""
        limit = int(min(1.0, most / self.size) * 2**KEY_BITS)
        wanted = listed({f"c{place}": sql for place, sql in enumerate([*columns, KEY])})
        return self.engine.matrix(f"select {wanted} from {self.sql} u where {KEY} < {limit}")
