"""A readout as flat rows of numbers: the one form behind data frames and CSV."""

import csv
import io
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

from liftwise.io.export import FORMULA_START
from liftwise.results import Effect, Reading, Result

Record = dict[str, Any]

#: Every other column holds numbers, even where all of them are missing.
TEXT_COLUMNS = frozenset(["metric", "arm", "segment", "decision", "method", "note", "adjust"])
_PLANNED = ("variance_reduction", "per_arm", "total", "days", "recommended_days")
_FOUND = ("mde", "mde_absolute", "power")


def records(result: Result) -> list[Record]:
    """A row for each effect; for `plan` each way to run the test, and for `aa` each metric."""
    if result.design == "plan":
        return _plans(result.details)
    if result.design == "aa":
        return [_placebos(each) for each in result.details["rates"]]
    return [_effect(result, each) for each in result.effects]


def _effect(result: Result, effect: Effect) -> Record:
    plain = effect.unadjusted or Reading()
    return {
        **_picked(vars(effect), "metric", "arm", "segment"),
        "decision": result.verdict.arms.get(effect.arm, result.verdict.decision),
        **_picked(vars(effect), "n_control", "n_treated", "baseline", "estimate", "se"),
        **_ends("ci", effect.ci),
        **_picked(vars(effect), "p_value", "p_adjusted", "lift"),
        **_lift_set(effect),
        "variance_reduction": effect.variance_reduction,
        **{f"unadjusted_{key}": vars(plain)[key] for key in ("estimate", "se", "p_value", "lift")},
        **_picked(vars(effect), "method", "note"),
    }


def _lift_set(reading: Reading) -> Record:
    """Two rays are written as the whole line, and the gap between them that is ruled out."""
    ends = [end for piece in reading.lift_set or () for end in piece]
    return _ends("lift", ends and (ends[0], ends[-1])) | _ends("lift_gap", ends[1:-1])


def _plans(details: Mapping[str, Any]) -> list[Record]:
    if "adjustments" not in details:
        return [_picked(each, "periods", "days", *_FOUND) for each in details["by_length"]]
    return [
        _picked(plan, "metric", "baseline")
        | _picked(each, "adjust", *_PLANNED, *_FOUND)
        | _picked(plan, "note")
        for plan in details.get("metrics", [details])
        for each in plan.get("adjustments") or [{}]
    ]


def _placebos(rate: Mapping[str, Any]) -> Record:
    return {
        **_picked(rate, "metric", "false_positive_rate"),
        **_ends("ci", rate["ci"]),
        **_picked(rate, "coverage", "power", "variance_reduction", "method"),
    }


def _picked(row: Mapping[str, Any], *keys: str) -> Record:
    return {key: row.get(key) for key in keys}


def _ends(name: str, ends: Sequence[float] | None) -> Record:
    return dict(zip((f"{name}_low", f"{name}_high"), ends or (None, None), strict=True))


def arrow_table(rows: Sequence[Record]) -> Any:
    import pyarrow as pa

    columns = {}
    for name in rows[0]:
        values = pa.array(
            [row[name] for row in rows], pa.string() if name in TEXT_COLUMNS else None
        )
        columns[name] = values.cast(pa.float64()) if pa.types.is_null(values.type) else values
    return pa.table(columns)


def csv_text(rows: Sequence[Record]) -> str:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerows([list(rows[0]), *(map(_cell, row.values()) for row in rows)])
    return text.getvalue()


def _cell(value: Any) -> Any:
    """A spreadsheet would run both =1+1 and -inf as formulas."""
    if isinstance(value, str):
        return re.sub(FORMULA_START, r"'\1", value)
    return value if value is not None and math.isfinite(value) else None
