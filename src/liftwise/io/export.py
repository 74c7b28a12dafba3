"""Writes rows as Parquet, or as CSV that a spreadsheet will not run."""

from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

from liftwise.io.writing import writing

if TYPE_CHECKING:
    import pyarrow as pa

#: Text that starts so is a formula to a spreadsheet, unless an apostrophe comes first.
FORMULA_START = r"^([=+\-@\t\r])"


def write_batches(path: Path, batches: Iterator["pa.RecordBatch"]) -> None:
    from pyarrow import csv, parquet

    is_parquet = path.suffix.lower() == ".parquet"
    rows = batches if is_parquet else map(_inert, batches)
    first = next(rows)
    open_writer = parquet.ParquetWriter if is_parquet else csv.CSVWriter
    with writing(path) as draft, open_writer(str(draft), first.schema) as writer:
        for batch in chain([first], rows):
            writer.write_batch(batch)


def _inert(batch: "pa.RecordBatch") -> "pa.RecordBatch":
    import pyarrow as pa
    from pyarrow import compute

    def defused(values: Any) -> Any:
        is_text = pa.types.is_string(values.type) or pa.types.is_large_string(values.type)
        return compute.replace_substring_regex(values, FORMULA_START, r"'\1") if is_text else values

    names = defused(pa.array(batch.schema.names)).to_pylist()
    return pa.RecordBatch.from_arrays([defused(column) for column in batch.columns], names)
