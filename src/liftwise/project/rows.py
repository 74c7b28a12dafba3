"""A test's own rows, in a table that may hold other tests or go on growing after it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.project.checksums import digest, mentioned, plain_options, row_checksums
from liftwise.project.logs import is_from_logs
from liftwise.specs.base import DataSpec, Spec
from liftwise.sql.executor import fetch_totals
from liftwise.sql.instants import as_moment
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Kind, Table


@dataclass(frozen=True)
class OwnRows:
    #: The plan that reads these rows alone.
    spec: DataSpec
    table: Table
    #: The column of dates or times, if there is one.
    time: str | None

    @classmethod
    def of(cls, spec: DataSpec, time: str | None, session: Session) -> Self | None:
        """None if nothing in the table could set some rows apart."""
        if not (spec.data and (time or getattr(spec, "experiment_column", None))):
            return None
        source = session.open(spec.data, spec)
        periods = [source.find(time, "time")] if time else []
        table = _of_experiment(spec, source, periods)
        dated = [name for name in periods if table.values[name].kind in (Kind.DATE, Kind.TIMESTAMP)]
        return cls(spec, table, next(iter(dated), None))

    def span(self) -> tuple[int, int] | None:
        """The first time and the last, if any row has one."""
        if not self.time:
            return None
        when = self.table.instant(self.time)
        first, last = fetch_totals(self.table, f"min({when})", f"max({when})")
        return None if first is None else (first, last)

    def before(self, cut: int | None) -> Self:
        if not (cut and self.time and (span := self.span()) and span[1] >= cut):
            return self
        column = self.time.replace('"', '""')
        in_time = f"\"{column}\" < '{as_moment(cut):%Y-%m-%d %H:%M:%S}'"
        where = f"({self.spec.where}) and {in_time}" if self.spec.where else in_time
        table = self.table.where(f"{self.table.instant(self.time)} < {cut}")
        return replace(self, spec=replace(self.spec, where=where), table=table)

    def checksum(self, start: int | None = None) -> str:
        table = self.table
        if start is not None and self.time:
            table = table.where(f"{table.instant(self.time)} >= {start}")
        return _checksum(table)


def attributes_checksum(spec: Spec, session: Session) -> str:
    """Of the test's own units, as a table of all users grows every day."""
    if not (is_from_logs(spec) and spec.attributes):
        return ""
    log, source = session.open(spec.data, spec), session.open(spec.attributes, spec)
    exposed, unit = (own.find(str(spec.unit), "unit") for own in (log, source))
    exposures, table = _of_experiment(spec, log, labels=[exposed]), _loaded(spec, source, [unit])
    units = f"select {exposures.label(exposed)} from {exposures.sql} e"
    return _checksum(table.where(f"{table.label(unit)} in ({units})"))


def _of_experiment(
    spec: DataSpec, source: Source, periods: Sequence[str] = (), labels: Sequence[str] = ()
) -> Table:
    if not (tests := getattr(spec, "experiment_column", None)):
        return _loaded(spec, source, labels, periods)
    column = source.find(tests, "experiment_column")
    table = _loaded(spec, source, [column, *labels], periods)
    name = table.dialect.string(vars(spec)["experiment"].strip())
    return table.where(f"lower({table.label(column)}) = lower({name})")


def _loaded(
    spec: DataSpec, source: Source, labels: Sequence[str], periods: Sequence[str] = ()
) -> Table:
    """With every other column that the plan mentions."""
    others = sorted(mentioned(source, plain_options(spec)) - {*periods, *labels})
    try:  # very large numbers are refused as labels
        return source.load(Selection(labels=[*labels, *others], periods=periods))
    except InputError:
        return source.load(Selection(values=others, labels=labels, periods=periods))


def _checksum(table: Table) -> str:
    cells = [column.sql for column in (*table.values.values(), *table.labels.values())]
    return digest(list(map(str, fetch_totals(table, *row_checksums(table, cells)))))
