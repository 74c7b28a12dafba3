"""A readout as flat rows of numbers: the one form behind data frames and CSV."""

import csv
import io
import math
import re
from collections.abc import Sequence
from typing import Any

from liftwise.io.export import FORMULA_START
from liftwise.results import Effect, Reading, Result
from liftwise.results.aa import AaResult, ErrorRates
from liftwise.results.plan import MetricPlan, PlanResult, RolloutPlanResult, SwitchbackPlanResult
from liftwise.results.review import ReviewedLift, ReviewResult
from liftwise.results.update import TestLine, UpdateResult

Record = dict[str, Any]

#: Every other column holds numbers, even where all of them are missing.
TEXT_COLUMNS = frozenset(
    ["test", "metric", "arm", "segment", "decision", "method", "note", "adjust"]
) | {"state", "date", "failed_checks"}
_PLANNED = ("variance_reduction", "per_arm", "total", "days", "recommended_days")
_FOUND = ("mde", "mde_absolute", "power")


def records(result: Result) -> list[Record]:
    """A row for each effect; for `plan` each way to run the test, and for `aa` each metric."""
    if isinstance(result, RolloutPlanResult | SwitchbackPlanResult):
        return [_picked(row, "periods", "days", *_FOUND) for row in result.by_length]
    if isinstance(result, PlanResult):
        return [row for planned in result.metrics for row in _sizings(planned)]
    if isinstance(result, AaResult):
        return list(map(_placebos, result.rates))
    if isinstance(result, ReviewResult):
        return list(map(_past_lift, result.tests))
    if isinstance(result, UpdateResult):
        return list(map(_test, result.tests or [TestLine(test="", state="planned")]))
    effects = result.effects or _unread(result)
    return [_effect(result, effect) for effect in effects]


def _unread(result: Result) -> list[Effect]:
    """Before any effect is read, each arm still has its row, with the same columns."""
    return [
        Effect(metric="", arm=arm, method="", n_control=0, n_treated=0, note=result.verdict.reason)
        for arm in result.verdict.arms
    ]


def _effect(result: Result, effect: Effect) -> Record:
    plain = effect.unadjusted or Reading()
    return {
        **_picked(effect, "metric", "arm", "segment"),
        "decision": result.verdict.arms.get(effect.arm, result.verdict.decision),
        **_picked(effect, "n_control", "n_treated", "baseline", "estimate", "se"),
        **_ends("ci", effect.ci),
        **_picked(effect, "p_value", "p_adjusted", "lift"),
        **_lift_set(effect.lift_set, "lift"),
        "variance_reduction": effect.variance_reduction,
        **{
            f"unadjusted_{key}": getattr(plain, key)
            for key in ("estimate", "se", "p_value", "lift")
        },
        **_picked(effect, "method", "note"),
        **_ends("ci_adjusted", effect.ci_adjusted),
        **_lift_set(effect.lift_set_adjusted, "lift_adjusted"),
        **_picked(effect, "treated_value", "chance_better"),
        "yearly": effect.yearly and effect.yearly.estimate,
        **_ends("yearly", effect.yearly.ci if effect.yearly else None),
    }


def _lift_set(pieces: Sequence[Sequence[float]] | None, name: str) -> Record:
    """Two rays are written as the whole line, and the gap between them that is ruled out."""
    ends = [end for piece in pieces or () for end in piece]
    return _ends(name, ends and (ends[0], ends[-1])) | _ends(f"{name}_gap", ends[1:-1])


def _sizings(planned: MetricPlan) -> list[Record]:
    return [
        {"metric": planned.metric, **_picked(planned.plan, "baseline")}
        | _picked(sizing, "adjust", *_PLANNED, *_FOUND)
        | {"note": planned.note}
        for sizing in (planned.plan.adjustments if planned.plan else [None])
    ]


def _placebos(rate: ErrorRates) -> Record:
    return {
        **_picked(rate, "metric", "false_positive_rate"),
        **_ends("ci", rate.ci),
        **_picked(rate, "coverage", "power", "variance_reduction", "method"),
    }


def _past_lift(arm: ReviewedLift) -> Record:
    return {
        **_picked(arm, "test", "arm", "metric", "lift", "se", "won", "shipped", "shrunk_lift"),
        **_ends("shrunk", arm.shrunk_interval),
        "chance_better": arm.chance_better,
    }


def _test(line: TestLine) -> Record:
    return {
        **_picked(line, "test", "state", "decision", "metric", "arm", "lift"),
        **_lift_set(line.lift_set, "lift"),
        **_picked(line, "shrunk_lift", "units", "days_left", "date"),
        "failed_checks": ", ".join(line.failed_checks),
        "note": line.reason,
    }


def _picked(part: object, *names: str) -> Record:
    return {name: part and getattr(part, name) for name in names}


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
