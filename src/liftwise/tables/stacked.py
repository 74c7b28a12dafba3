"""Wide tables, with a column for each market, period or arm, read as the long ones they hold."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from liftwise import wording
from liftwise.results import Presumption
from liftwise.sql.columns import assemble
from liftwise.sql.dialect import lookup
from liftwise.sql.source import Selection, Source, Wanted
from liftwise.sql.table import Column, Kind, Table


class Stacked(Source):
    """A row for each row of `wide` and each label, which the new column `key` holds.

    `spread` gives each other new column the columns of `wide` that hold it, by their labels.
    If the labels are dates, `dates` has them in ISO form.
    """

    def __init__(
        self,
        wide: Source,
        key: str,
        spread: Mapping[str, Mapping[str, str]],
        dates: Sequence[str] = (),
    ) -> None:
        self.wide, self.key, self.spread, self.dates = wide, key, spread, dates
        self.labels = list(next(iter(spread.values())))
        super().__init__(wide.engine, wide.name, (key, *spread, *wide.columns))
        presumed = f"that {wide.name} has columns for each {wording.quoted(key)}"
        evidence = f"it has none of that name, but has them for {wording.examples(self.labels)}"
        self.engine.presumptions.append(Presumption(key, presumed, evidence))

    def read(self, selection: Selection) -> Table:
        values, labels, times, periods = (
            [name for name in names if name in self.wide.columns]
            for names in (selection.values, selection.labels, selection.times, selection.periods)
        )
        for wanted in selection.wanted:
            values += self.spread.get(wanted.name, {}).values()
        table = self.wide.load(Selection(values, labels, times, periods, selection.names))
        places = ", ".join(f"({place})" for place in range(len(self.labels)))
        rows = table.query(f"select * from {table.sql} w cross join (values {places}) s (place)")
        columns = {wanted: self._column(table, wanted) for wanted in selection.wanted}
        # The new aliases may be old ones of other columns, so they are given in a second step.
        inner = {f"long_{wanted.alias}": column.sql for wanted, column in columns.items()}
        columns = {
            wanted: replace(own, sql=f"long_{wanted.alias}") for wanted, own in columns.items()
        }
        return assemble(rows.select(inner), self.name, columns, table.notes)

    def _column(self, table: Table, wanted: Wanted) -> Column:
        if wanted.name in self.wide.columns:
            return (table.labels if wanted.role == "label" else table.values)[wanted.name]
        if wanted.name == self.key and wanted.role == "period" and self.dates:
            choices, kind = map(self.dialect.date, map(self.dialect.string, self.dates)), Kind.DATE
        elif wanted.name == self.key:
            choices, kind = map(self.dialect.string, self.labels), Kind.TEXT
        else:
            columns = self.spread[wanted.name]
            choices, kind = map(table.number, map(columns.__getitem__, self.labels)), Kind.FLOAT
        return Column(lookup("place", [(str(n), sql) for n, sql in enumerate(choices)]), kind)
