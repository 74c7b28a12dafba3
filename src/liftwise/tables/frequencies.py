"""Tells a frequency table, whose rows each count the units with one answer, from totals."""

from liftwise import wording
from liftwise.results import Presumption
from liftwise.sql.dialect import flag
from liftwise.sql.executor import fetch_example
from liftwise.sql.table import Kind, Table
from liftwise.tables.assignment import Assignments


def is_frequency_table(assigned: Assignments, table: Table, name: str) -> bool:
    """Whether a column holds yes or no, or one 0 and one 1 for each arm, stratum and segment."""
    if table.values[name].kind is Kind.BOOLEAN:
        evidence = "it holds yes or no"
    else:
        y, groups = table.number(name), [*assigned.of_row.values()]
        is_pair = flag(f"count(*) = 2 and min({y}) = 0 and max({y}) = 1")
        if fetch_example(table.select({"is_pair": is_pair}, by=groups).where("is_pair = 0")):
            return False
        evidence = "each arm has one row of 0 and one of 1"
    reading = f"that {wording.quoted(name)} is the answer of all the units in its row"
    table.engine.presumptions.append(Presumption("count", reading, evidence))
    return True
