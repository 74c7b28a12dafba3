"""What `plan` shows."""

from collections.abc import Mapping
from typing import Any, cast

from liftwise import wording
from liftwise.render.blocks import Block, Heading, Paragraph, TextTable, View
from liftwise.render.views.aa import placebo_method
from liftwise.results import Result
from liftwise.specs.plan import PlanSpec

Plan = Mapping[str, Any]

_NAMES = {"none": "None", "given": "As given", "cuped": "CUPED", "cupac": "CUPAC"}


def view(result: Result) -> View:
    spec, details = cast(PlanSpec, result.spec), result.details
    headline = "plan" if result.verdict.decision != "untrustworthy" else None
    if spec.is_panel:
        return _rollout(details, spec, headline)
    findings: list[Block] = []
    if details["kind"] == "numbers":
        title = f"A test plan for {_described(details)}"
        findings.append(_adjustments(details, spec))
    else:
        title = f"A test plan from {details['measured_units']:,} past units"
        for plan in details["metrics"]:
            findings += _metric(plan, spec)
    if details["by_length"]:
        name = f", for {details['metric']}" if "metric" in details else ""
        findings += [Heading(f"By length of test{name}"), _by_length(details, spec)]
    return View(title, findings, _method(details, spec), headline)


def _rollout(plan: Plan, spec: PlanSpec, headline: str | None) -> View:
    rows, is_rate = plan["by_length"], plan["is_rate"]
    columns = {"Periods": [f"{row['periods']:,}" for row in rows]}
    if plan["days"] and plan["days"] != plan["periods"]:
        columns["Days"] = [f"{row['days']:,}" for row in rows]
    columns["Detectable"] = [_effect(row, is_rate, spec) for row in rows]
    if spec.mde:
        powers = [wording.percent(row["power"]) for row in rows]
        columns[f"Power for {_effect(plan, is_rate, spec)}"] = powers
    method = [
        f"A detectable effect is one that {wording.level(spec.wanted_power)} of placebo rollouts "
        f"would have found, at {wording.level(spec.confidence)} confidence.",
        *placebo_method(plan, plan["method"]),
        "Units drift apart with time, so a longer test does not always find a smaller effect.",
    ]
    title = f"A rollout plan for {plan['treated']:,} of {plan['total']:,} units"
    return View(title, [_grid(columns, labels=0)], method, headline)


def _grid(columns: Mapping[str, list[str]], labels: int = 1) -> TextTable:
    return TextTable(list(columns), list(zip(*columns.values(), strict=True)), labels)


def _described(plan: Plan) -> str:
    baseline = wording.amount(plan["baseline"], rate=plan["is_rate"])
    if plan["is_rate"]:
        return f"a rate of {baseline}"
    return f"a mean of {baseline}, with standard deviation {wording.number(plan['sd'])}"


def _metric(plan: Plan, spec: PlanSpec) -> list[Block]:
    if plan["note"]:
        return [Paragraph(plan["note"])]
    blocks: list[Block] = [
        Heading(f"{plan['metric']}: {_described(plan)}"),
        _adjustments(plan, spec),
    ]
    return [*blocks, Paragraph(_worth(plan["model"]))] if plan["model"] else blocks


def _effect(row: Plan, is_rate: bool, spec: PlanSpec) -> str:
    if spec.absolute or row["mde"] is None:
        return wording.amount(row["mde_absolute"], rate=is_rate, signed=True)
    return wording.percent(row["mde"], signed=True)


def _adjustments(plan: Plan, spec: PlanSpec) -> TextTable:
    """Once the size is solved for, every row finds the same effect; the data's size tells more."""
    rows, is_rate = plan["adjustments"], plan["is_rate"]
    columns = {
        "Adjustment": [_NAMES[row["adjust"]] for row in rows],
        "Reduction": [wording.percent(row["variance_reduction"]) for row in rows],
        "Per arm" if len(set(plan["units"].values())) == 1 else "Smallest arm": [
            f"{row['per_arm']:,}" for row in rows
        ],
        "Total": [f"{row['total']:,}" for row in rows],
    }
    if plan["by_length"]:
        columns["Days"] = [f"{row['days']:,}" if row["days"] else wording.MISSING for row in rows]
    if plan["solved"] == "size" and "measured_units" in plan:
        columns[f"Detectable in {plan['measured_units']:,}"] = [
            _effect(row["as_measured"], is_rate, spec) for row in rows
        ]
    else:
        columns["Detectable"] = [_effect(row, is_rate, spec) for row in rows]
        columns["Power"] = [wording.percent(row["power"]) for row in rows]
    return _grid(columns)


def _worth(model: Plan) -> str:
    if model["saved"] <= 0:
        return "The model does not earn its keep: CUPED does as well."
    saving = f"it needs {wording.percent(model['saved'])} fewer units than CUPED"
    if model["days_saved"] is not None:
        saving += f", which saves {wording.counted(model['days_saved'], 'day')}"
    return (
        f"The model {'earns' if model['earns_its_keep'] else 'does not earn'} its keep: {saving}."
    )


def _by_length(plan: Plan, spec: PlanSpec) -> TextTable:
    target = _effect(plan, plan["is_rate"], spec)
    rows = [
        [
            wording.counted(row["days"] // 7, "week"),
            f"{row['total']:,}",
            _effect(row, plan["is_rate"], spec),
            wording.percent(row["power"]),
        ]
        for row in plan["by_length"]
    ]
    return TextTable(["Length", "Units", "Detectable", f"Power for {target}"], rows)


def _method(details: Plan, spec: PlanSpec) -> list[str]:
    sides = "two" if spec.sides == 2 else "one"
    method = [
        f"A {sides}-sided test at {wording.level(spec.confidence)} confidence. A detectable "
        f"effect is one found with {wording.level(spec.wanted_power)} power."
    ]
    if spec.sides == 1:
        method.append(
            f"ab is two-sided: read this test at {wording.level(1 - 2 * spec.alpha)} confidence."
        )
    if len(details["units"]) > 2:
        method.append("The level is shared among the arms, as Holm's correction will share it.")
    if len(set(details["units"].values())) > 1:
        sizes = [f"{count:,} in {wording.quoted(arm)}" for arm, count in details["units"].items()]
        method.append(f"Units: {wording.joined(sizes)}.")
    if details["kind"] == "numbers":
        return method + ["Weekly traffic counts each unit once, when it enters."] * bool(
            spec.per_week
        )
    if len(details["adjustments"]) > 1:
        method.append(f"The plan uses {_NAMES[details['adjust']]}, as ab would with these options.")
    method += [
        f"{row['method']}: out-of-fold correlation {row['correlation']:.3f}."
        for row in details["adjustments"][1:]
    ]
    if not (details["is_rate"] or spec.absolute):
        method.append("A lift is taken to scale every value, and so the spread too.")
    if details["kind"] == "log":
        method.append(
            f"Days include the last unit's window, so read the test with --window "
            f"{details['window']}."
        )
    return method
