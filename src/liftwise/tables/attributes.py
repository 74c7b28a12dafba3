"""A table joined to one row of attributes for each unit, seen as one source."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.table import Column, Source, Table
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
        self.engine, self.name = main.engine, f"{main.name} with {attributes.name}"
        taken = set(map(wording.folded, main.columns))
        self.added = [name for name in attributes.columns if wording.folded(name) not in taken]
        self.columns = (*main.columns, *self.added)

    def load(self, *, values: Iterable[str] = (), labels: Iterable[str] = ()) -> Table:
        values, labels = list(values), list(labels)
        main, extra = (
            source.load(
                values=[name for name in values if (name in self.added) == is_added],
                labels=[unit, *(name for name in labels if (name in self.added) == is_added)],
            )
            for source, unit, is_added in zip(
                (self.main, self.attributes), self.ids, (False, True), strict=True
            )
        )
        sides = (main, self.ids[0]), (extra, self.ids[1])
        self._require_unique(extra)
        require_shared_ids(*sides)
        left, right = join_keys(*sides)
        stored = dict.fromkeys(
            each.sql for each in (*extra.values.values(), *extra.labels.values())
        )
        renamed = ", ".join(f"{column} as a{column}" for column in stored)
        joined = (
            f"(select m.*, a.* from {main.sql} m left join "
            f"(select {right} as attribute_id, {renamed} from {extra.sql} e) a "
            f"on {left} = attribute_id)"
        )
        return Table(
            self.engine,
            self.name,
            joined,
            {**_renamed(extra.values), **main.values},
            {**_renamed(extra.labels), **main.labels},
            (*main.notes, *extra.notes),
        )

    def _require_unique(self, table: Table) -> None:
        rows, distinct = count_distinct(table, self.ids[1], "true")
        if distinct < rows:
            label = table.label(self.ids[1])
            ids = f"select {label} as id from {table.sql} t where {label} is not null"
            twice = f"select id from ({ids}) i group by id having count(*) > 1 order by id limit 3"
            raise InputError(
                f"{table.name} repeats units in {wording.counted(rows - distinct, 'row')}, such as "
                f"{wording.examples(row[0] for row in self.engine.rows(twice))}. "
                "`attributes` must have one row for each unit."
            )


def _renamed(columns: Mapping[str, Column]) -> dict[str, Column]:
    return {name: replace(column, sql=f"a{column.sql}") for name, column in columns.items()}
