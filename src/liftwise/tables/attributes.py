"""A table joined to one row of attributes for each unit, seen as one source."""

from collections.abc import Mapping
from dataclasses import replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.executor import fetch
from liftwise.sql.requests import Aggregates
from liftwise.sql.source import Selection, Source
from liftwise.sql.table import Column, Table
from liftwise.tables.ids import count_distinct, join_keys, require_shared_ids


def require_one_engine(first: Source, second: Source) -> None:
    if first.engine is not second.engine:
        raise InputError(
            f"{first.name} and {second.name} cannot be joined, as they are kept in different "
            "places. Give both as files or frames, or both as tables of one database."
        )


class WithAttributes(Source):
    """Where both have a column, the main table's is used."""

    def __init__(self, main: Source, attributes: Source, unit: str) -> None:
        require_one_engine(main, attributes)
        self.main, self.attributes = main, attributes
        self.ids = main.find(unit, "unit"), attributes.find(unit, "unit")
        taken = set(map(wording.folded, main.columns))
        self.added = [name for name in attributes.columns if wording.folded(name) not in taken]
        name = f"{main.name} with {attributes.name}"
        super().__init__(main.engine, name, (*main.columns, *self.added))

    def read(self, selection: Selection) -> Table:
        def part(unit: str, is_added: bool) -> Selection:
            values, labels, times = (
                [name for name in names if (name in self.added) == is_added]
                for names in (selection.values, selection.labels, selection.times)
            )
            return Selection(values, [unit, *labels], times, names=selection.names)

        main = self.main.load(part(self.ids[0], is_added=False))
        extra = self.attributes.load(part(self.ids[1], is_added=True))
        sides = (main, self.ids[0]), (extra, self.ids[1])
        self._require_unique(extra)
        require_shared_ids(*sides)
        left, right = join_keys(*sides)
        stored = (*extra.values.values(), *extra.labels.values())
        added = extra.select(
            {"attribute_id": right} | {f"a{column.sql}": column.sql for column in stored}
        )
        joined = (
            f"(select m.*, a.* from {main.sql} m left join {added.sql} a on {left} = attribute_id)"
        )
        return Table(
            self.engine,
            joined,
            self.name,
            {**_renamed(extra.values), **main.values},
            {**_renamed(extra.labels), **main.labels},
            (*main.notes, *extra.notes),
        )

    def _require_unique(self, table: Table) -> None:
        rows, distinct = count_distinct(table, self.ids[1])
        if distinct < rows:
            counts = table.select({"id": table.label(self.ids[1]), "n": "count(*)"}, by=["1"])
            repeated = counts.where("n > 1 and id is not null")
            first = fetch(Aggregates(repeated, [], by=["id"], order="c0", limit=3))
            raise InputError(
                f"{table.name} repeats units in {wording.counted(rows - distinct, 'row')}, such as "
                f"{wording.examples(row[0] for row in first)}. "
                "`attributes` must have one row for each unit."
            )


def _renamed(columns: Mapping[str, Column]) -> dict[str, Column]:
    return {name: replace(column, sql=f"a{column.sql}") for name, column in columns.items()}
