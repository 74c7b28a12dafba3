"""Checks the table name or query that a user gave, before a server sees it."""

import re
from typing import Any

import sqlglot
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from liftwise import wording
from liftwise.errors import InputError
from liftwise.sql.expressions.operations import ALLOWED, function_name

MOST_CHARACTERS = 100_000

_PART = r'(\w[\w$]*|"[^"\\]+"|`[^`\\]+`)'
_PROJECT = r"\w+(-\w+)+\."  # BigQuery's may hold dashes
_NAME = re.compile(rf"({_PROJECT})?{_PART}(\.{_PART}){{0,2}}")
_WRITES = (exp.DML, exp.DDL, exp.Command, exp.Into, exp.Lock)
# Each of these can run a function or a program without the look of a call.
_INDIRECT = (
    *(exp.Dot, exp.Operator, exp.Lateral, exp.Unnest, exp.QueryTransform, exp.Hint),
    *(exp.Placeholder, exp.Parameter, exp.SessionParameter),
)
_RANDOM = re.compile(r"rand(om)?(\d*|canonical|constant|uniform|normal)|uniform|\w*uuid\w*")
_FUNCTIONS = (
    *ALLOWED,
    *(exp.Sum, exp.Count, exp.CountIf, exp.Avg, exp.Min, exp.Max, exp.LogicalOr, exp.LogicalAnd),
    *(exp.Stddev, exp.Variance, exp.Median, exp.PercentileCont, exp.PercentileDisc, exp.Exists),
    *(exp.RowNumber, exp.Rank, exp.DenseRank, exp.Ntile, exp.Lag, exp.Lead, exp.FirstValue),
    *(exp.LastValue, exp.CurrentDate, exp.CurrentTimestamp, exp.DateDiff, exp.DateAdd, exp.MD5),
    *(exp.TsOrDsToDate, exp.TsOrDsAdd, exp.TimeToStr, exp.StrToDate, exp.StrToTime, exp.UnixToTime),
    *(exp.Replace, exp.SplitPart, exp.RegexpLike, exp.JSONExtract, exp.JSONExtractScalar),
    exp.Array,
)
# In Spark, "from csv.secrets" reads a file of that name.
_FILE_FORMATS = {"avro", "binaryfile", "csv", "delta", "image", "jdbc", "json", "libsvm", "orc"}
_FILE_FORMATS |= {"hudi", "iceberg", "paimon", "parquet", "text", "xml"}


def is_name(text: str) -> bool:
    return bool(_NAME.fullmatch(text.strip()))


def is_whole_table(query: str) -> str | None:
    """The table's name, if the query only names one."""
    name = query.removeprefix("select * from ")
    return name if is_name(name) else None


def as_select(text: str, dialect: str, *, is_trusted: bool) -> str:
    """One SELECT. Unless Python code gave it, it may call only functions known to be harmless."""
    query = f"select * from {text.strip()}" if is_name(text) else text.strip().rstrip("; \t\r\n")
    if len(query) > MOST_CHARACTERS:
        raise _refusal(text, f"a query has at most {MOST_CHARACTERS:,} characters")
    try:
        trees = [tree for tree in sqlglot.parse(query, read=dialect) if tree]
    except (SqlglotError, RecursionError):
        trees = []
    if len(trees) != 1 or not isinstance(trees[0], exp.Query) or trees[0].find(*_WRITES):
        raise _refusal(text, "it must be a table's name or one SELECT that only reads")
    if is_trusted:
        return query

    for node in trees[0].walk():
        if cause := _hazard(node, dialect):
            raise _refusal(text, f"{cause}. Put the query in a view, or give it to liftwise.table")
    # What runs is what was checked, even where the server would parse the text differently.
    checked = str(trees[0].sql(dialect, comments=False))
    if "${" in checked:
        raise _refusal(text, "it may not hold a ${variable}")
    return checked


def qualified_columns(query: str, dialect: str) -> list[str]:
    """Each name that follows a table's, as in u.country, in the case that the server gives it."""
    tree = normalize_identifiers(sqlglot.parse_one(query, read=dialect), dialect)
    return sorted({column.name for column in tree.find_all(exp.Column) if column.table} - {"*"})


def cause_of_change(query: str, dialect: str) -> str | None:
    """What could make a query give other rows when it is run again. Views are not looked into."""
    for node in sqlglot.parse_one(query, read=dialect).walk():
        name = function_name(node) if isinstance(node, exp.Func) else ""
        if _RANDOM.fullmatch(name) and not name.startswith("to"):
            return f"{name}()"
        is_sample = isinstance(node, exp.TableSample) and not node.args.get("seed")
        if is_sample and dialect != "clickhouse":  # which samples by a key
            return "TABLESAMPLE"
        if node.args.get("limit") and not node.args.get("order"):
            return "a LIMIT without ORDER BY"
    return None


def _hazard(node: Any, dialect: str) -> str | None:
    if node.args.get("settings") or (isinstance(node, exp.Query) and node.args.get("format")):
        return "with `db`, it may not change settings or the format"
    if isinstance(node, exp.With) and node.args.get("recursive"):
        return "with `db`, it may not be recursive, since it might never end"
    if isinstance(node, exp.Func) and not isinstance(node, _FUNCTIONS):
        return f"with `db`, the function {function_name(node)} is not among those allowed"
    is_table = isinstance(node, exp.Table)
    if isinstance(node, _INDIRECT) or (is_table and not isinstance(node.this, exp.Identifier)):
        return "with `db`, it may select only from tables, with plain columns and operators"
    if is_table and dialect == "spark" and node.db:
        is_path = not all(re.fullmatch(r"[\w-]+", part.name) for part in node.parts)
        if is_path or node.db.lower() in _FILE_FORMATS:
            return "with `db`, it may not read files"
    # A database of ClickHouse's may take a table's name for a path or a URL.
    if is_table and dialect == "clickhouse" and re.search(r"[/.:\\]", node.name):
        return "with `db`, it may not read files"
    return None


def _refusal(text: str, cause: str) -> InputError:
    shown = "A URL" if "://" in text else wording.quoted(" ".join(text.split()))
    return InputError(f"{shown} cannot be used as a table: {cause}.")
