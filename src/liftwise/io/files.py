"""Finds the files that a path or glob names, and opens each by what it holds."""

import glob
import gzip
import re
import shutil
import sys
import zlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io.delimited import Delimited, encoding_notes, find_encoding, open_text
from liftwise.io.layout import Sheet
from liftwise.io.numbers import Mark, marks_shown
from liftwise.io.source import Field, LocalSource, Part
from liftwise.io.workbook import read_workbook
from liftwise.specs.base import DataSpec
from liftwise.sql.columns import named_fields
from liftwise.sql.engines.embedded import Embedded
from liftwise.sql.executor import fetch
from liftwise.sql.requests import Aggregates, Relation
from liftwise.sql.source import Source

_PARQUET, _GZIP = b"PAR1", b"\x1f\x8b"
_WORKBOOKS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


def open_files(pattern: str, engine: Embedded, spec: DataSpec) -> Source:
    name = "standard input" if pattern == "-" else pattern
    try:
        files = [(title, _unpacked(title, path, engine)) for title, path in _find(pattern, engine)]
        if all(_start(path) == _PARQUET for _, path in files):
            parts = [_parquet(files, name, engine, spec)]
        else:
            parts = [_part(path, title, engine, spec) for title, path in files]
    except OSError as error:
        raise InputError(f"{name} cannot be read: {error.strerror or error}.") from None
    return LocalSource(engine, name, parts, spec)


def _find(pattern: str, engine: Embedded) -> list[tuple[str, Path]]:
    if re.match(r"[\w+]{2,}://", pattern):
        raise InputError(
            "The data is a URL, and liftwise reads no files over a network. Download the file, "
            "or for a database, give its URL as `db` and a table's name as the data."
        )
    if pattern == "-":
        copy = engine.scratch_file()
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file)
        return [("standard input", copy)]
    path = Path(pattern).expanduser() if pattern.startswith("~/") else Path(pattern)
    if path.is_dir():
        raise InputError(
            f"{wording.quoted(pattern)} is a folder. Name its files, "
            f'as in "{path / "*.csv"}" or "{path / "**" / "*.parquet"}".'
        )
    if path.exists():
        return [(pattern, path)]
    matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207 (it may be absolute)
    if files := [(match, Path(match)) for match in matches if Path(match).is_file()]:
        return files
    raise InputError(f"There is no file {pattern}.")


def _start(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(4)


def _unpacked(name: str, path: Path, engine: Embedded) -> Path:
    """A plain file that can be read more than once, which a pipe or an archive is not."""
    if not path.is_file():
        with path.open("rb") as pipe, (path := engine.scratch_file()).open("wb") as copy:
            shutil.copyfileobj(pipe, copy)
    if _start(path).startswith(_GZIP):
        try:
            with gzip.open(path) as packed, (path := engine.scratch_file()).open("wb") as copy:
                shutil.copyfileobj(packed, copy, 1 << 20)
        except (EOFError, zlib.error, gzip.BadGzipFile):
            raise InputError(f"{name} is a gzip file that is cut short or damaged.") from None
    if not _start(path):
        raise InputError(f"{name} is empty.")
    return path


def _literal(path: Path, engine: Embedded) -> str:
    """The path as the engine must be given it, or it would expand it as a glob again."""
    return engine.dialect.string(glob.escape(str(path.absolute())))


def _part(path: Path, name: str, engine: Embedded, spec: DataSpec) -> Part:
    if _start(path) == _PARQUET:
        return _parquet([(name, path)], name, engine, spec)
    if _start(path) in _WORKBOOKS:
        grid, fractions = read_workbook(path, name, spec.sheet, engine.scratch_file())
        return _grid(grid, name, engine, _presumed_mark(grid, "", spec), fractions)
    text = Delimited(path, name, find_encoding(path, name, spec.encoding))
    if re.match(r'\s*(\[\s*)?\{\s*["}]', "".join(_uncommented(text.lines))):
        return _json(text, engine, spec)

    def tidied() -> Part:
        grid = text.tidied(engine.scratch_file())
        return _grid(grid, name, engine, _presumed_mark(grid, text.separator, spec))

    if (clean := text.as_it_is()) is None:
        return tidied()
    part = _grid(clean, name, engine, _presumed_mark(clean, text.separator, spec))
    return replace(part, tidied=tidied)


def _presumed_mark(grid: Sheet, separator: str, spec: DataSpec) -> Mark:
    """How to read 1.234 or 1,234 in a column that does not settle it. None is to ask."""
    if spec.decimal:
        return spec.decimal
    shown = marks_shown(cell for row in grid.head[:50] for cell in row)
    if shown == {"point"} or (shown == {"comma"} and separator == ";"):
        return shown.pop()
    return None if separator == ";" or shown == {"comma"} else "plain"


def _beside_numbers(mark: Mark) -> Mark:
    """What was stored as a number has a point, whatever mark the text beside it has."""
    return "either" if mark == "comma" else mark or "plain"


def _grid(
    grid: Sheet, name: str, engine: Embedded, mark: Mark, pointed: Collection[int] = ()
) -> Part:
    fields = [
        Field(
            f"c{place}",
            "VARCHAR",
            _beside_numbers(mark) if place in pointed else mark,
            tuple(row[place] for row in grid.head if place < len(row)),
        )
        for place in range(len(grid.header))
    ]
    sql = (
        f"read_csv({_literal(grid.path, engine)}, auto_detect = false, header = true, "
        f"delim = {engine.dialect.string(grid.separator)}, quote = '\"', escape = '\"', "
        "compression = 'none', hive_partitioning = false, "
        f"columns = { {field.sql: field.type for field in fields} })"
    )
    return Part(name, sql, named_fields(grid.header, fields, name), grid.notes, is_saved_text=True)


def _uncommented(lines: Iterable[str]) -> Iterator[str]:
    return (line for line in lines if not line.startswith(("#", "//", "```")))


def _json(text: Delimited, engine: Embedded, spec: DataSpec) -> Part:
    """JSON Lines, or an array of objects. Values are read as text, so that none is rounded."""
    path = engine.scratch_file()
    with (
        open_text(text.path, text.name, text.encoding) as lines,
        path.open("w", encoding="utf-8", newline="") as copy,
    ):
        copy.writelines(_uncommented(lines))
    form = "array" if "".join(_uncommented(text.lines)).lstrip().startswith("[") else "unstructured"
    source = f"{_literal(path, engine)}, format = '{form}', hive_partitioning = false"
    try:
        objects = Relation(engine, f"read_json_objects({source})")
        lists = fetch(Aggregates(objects, [], by=["json_keys(json)"]))
    except InputError as error:
        cause = re.sub(r'.*?in file ".*?", ', "", str(error))
        raise InputError(f"{text.name} is cut short or is not JSON Lines: {cause}") from None
    keys = list(dict.fromkeys(key for (names,) in sorted(lists) for key in names))
    mark = _beside_numbers(spec.decimal or "plain")
    fields = [Field(f"c{place}", "VARCHAR", mark) for place in range(len(keys))]
    pointers = ["/" + key.replace("~", "~0").replace("/", "~1") for key in keys]
    listed = ", ".join(map(engine.dialect.string, pointers))
    picked = ", ".join(f"cells[{place + 1}] as {field.sql}" for place, field in enumerate(fields))
    cells = (
        f"select json_extract_string(json, [{listed}]) as cells from read_json_objects({source})"
    )
    return Part(
        text.name,
        f"(select {picked} from ({cells}))",
        named_fields(keys, fields, text.name),
        encoding_notes(text.name, text.encoding),
        is_saved_text=True,
    )


def _parquet(
    files: Sequence[tuple[str, Path]], name: str, engine: Embedded, spec: DataSpec
) -> Part:
    for title, path in files:
        with path.open("rb") as file:
            file.seek(-len(_PARQUET), 2)
            if file.read() != _PARQUET or file.tell() < 12:
                raise InputError(f"{title} is a Parquet file that is cut short or damaged.")
    # Folders such as variant=new give a glob a column, whose text is typed like any other.
    options = "union_by_name = true, hive_types_autocast = false"
    paths = ", ".join(_literal(path, engine) for _, path in files)
    sql = f"read_parquet([{paths}], {options if len(files) > 1 else 'hive_partitioning = false'})"
    try:
        described = dict(engine.describe(sql))
    except InputError as error:
        raise InputError(f"{name} is damaged or cannot be read as Parquet. {error}") from None
    mark = spec.decimal or "plain"
    fields = [Field(engine.dialect.identifier(key), kind, mark) for key, kind in described.items()]
    return Part(name, sql, named_fields(list(described), fields, name))
