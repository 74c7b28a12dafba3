"""A test's own rows, in a table that may hold other tests or go on growing after it."""

from dataclasses import dataclass, replace
from typing import Self

from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.project.checksums import digest, mentioned, plain_options, row_checksums
from liftwise.specs.base import DataSpec
from liftwise.sql.executor import fetch_totals
from liftwise.sql.instants import as_moment
from liftwise.sql.source import Selection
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
        tests = getattr(spec, "experiment_column", None)
        if not (spec.data and (time or tests)):
            return None
        source = session.open(spec.data, spec)
        periods = [source.find(time, "time")] if time else []
        names = [source.find(tests, "experiment_column")] if tests else []
        others = sorted(mentioned(source, plain_options(spec)) - {*periods, *names})
        try:  # very large numbers are refused as labels
            table = source.load(Selection(labels=[*names, *others], periods=periods))
        except InputError:
            table = source.load(Selection(values=others, labels=names, periods=periods))
        for column in names:
            name = table.dialect.string(vars(spec)["experiment"].strip())
            table = table.where(f"lower({table.label(column)}) = lower({name})")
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
        cells = [column.sql for column in (*table.values.values(), *table.labels.values())]
        return digest(list(map(str, fetch_totals(table, *row_checksums(table, cells)))))
