"""What `plan` shows."""

from liftwise import wording
from liftwise.render.blocks import Block, Heading, Paragraph, TextTable, View
from liftwise.render.views.aa import PLACEBO_SCHEDULES, placebo_method
from liftwise.results.plan import (
    Detectable,
    MetricPlan,
    ModelWorth,
    Plan,
    PlanResult,
    RolloutPlanResult,
    SwitchbackPlanResult,
)
from liftwise.specs.plan import PlanSpec

_NAMES = {"none": "None", "given": "As given", "cuped": "CUPED", "cupac": "CUPAC"}


def view(result: PlanResult | RolloutPlanResult | SwitchbackPlanResult) -> View:
    headline = "plan" if result.verdict.decision != "untrustworthy" else None
    if isinstance(result, RolloutPlanResult):
        return _rollout(result, headline)
    if isinstance(result, SwitchbackPlanResult):
        return _switchback(result, headline)
    spec, plan, metric = result.spec, result.plan, result.metrics[0].metric
    findings: list[Block] = []
    if result.kind == "numbers":
        title = f"A test plan for {_described(plan)}"
        findings.append(_adjustments(plan, spec))
    else:
        title = f"A test plan from {plan.measured_units:,} past units"
        for planned in result.metrics:
            findings += _metric(planned, spec)
    if plan.by_length:
        name = f", for {metric}" if metric else ""
        findings += [Heading(f"By length of test{name}"), _by_length(plan, spec)]
    return View(title, findings, _method(result), headline)


def _by_periods(result: RolloutPlanResult | SwitchbackPlanResult, noun: str) -> TextTable:
    spec, answer, rows, is_rate = result.spec, result.answer, result.by_length, result.is_rate
    columns = {noun: [f"{row.periods:,}" for row in rows]}
    if answer.days and answer.days != answer.periods:
        columns["Days"] = [f"{row.days:,}" for row in rows]
    columns["Detectable"] = [_effect(row, is_rate, spec) for row in rows]
    if spec.mde:
        powers = [wording.percent(row.power) for row in rows]
        columns[f"Power for {_effect(answer, is_rate, spec)}"] = powers
    return TextTable.of(columns, labels=0)


def _switchback(result: SwitchbackPlanResult, headline: str | None) -> View:
    spec, placebos = result.spec, result.placebos
    method = [
        f"A detectable effect is one found with {wording.level(spec.wanted_power)} power, at "
        f"{wording.level(spec.confidence)} confidence.",
        PLACEBO_SCHEDULES,
        f"Beyond the {placebos.history:,} blocks of the past, errors are taken to fall as the "
        "root of the length.",
    ]
    if spec.washout == "auto":
        method.append("If the effect lingers for more than a block, give that as the washout.")
    markets = wording.counted(placebos.markets, "market")
    title = f"A switchback plan for {markets}, in blocks of {placebos.block}"
    return View(title, [_by_periods(result, "Blocks")], method, headline)


def _rollout(result: RolloutPlanResult, headline: str | None) -> View:
    findings: list[Block] = [_by_periods(result, "Periods")]
    if result.designs:
        findings = [_designs(result), Heading("The first of these, by length"), *findings]
    title = f"A rollout plan for {result.placebos.treated:,} of {result.placebos.units:,} units"
    return View(title, findings, _rollout_method(result), headline)


def _designs(result: RolloutPlanResult) -> TextTable:
    spec, designs = result.spec, result.designs
    columns = {
        "Units to treat": [", ".join(design.units) for design in designs],
        "Periods": [f"{design.periods:,}" for design in designs],
        "Detectable": [_effect(design, result.is_rate, spec) for design in designs],
    }
    if spec.mde:
        columns["Power"] = [wording.percent(design.power) for design in designs]
    if spec.cost_per_unit:
        columns["Budget"] = [wording.number(design.budget) for design in designs]
    return TextTable.of(columns)


def _rollout_method(result: RolloutPlanResult) -> list[str]:
    spec, launches = result.spec, result.own_launches
    power, confidence = wording.level(spec.wanted_power), wording.level(spec.confidence)
    method = [
        f"A detectable effect is one that {power} of placebo rollouts would have found, at "
        f"{confidence} confidence."
    ]
    if launches:
        method = [
            f"A detectable effect is one found with {power} power at {confidence} confidence, "
            f"going by how did read these very units at "
            f"{wording.counted(launches, 'fake launch', 'fake launches')}. Placebos check the "
            "false positives."
        ]
    if spec.choose:
        method.append(
            "Sets were ranked on the earlier part of the history. Their figures come from the "
            "rest, which that ranking did not see."
        )
    return [
        *method,
        *placebo_method(result.placebos, result.method),
        "Units drift apart with time, so a longer test does not always find a smaller effect.",
    ]


def _described(plan: Plan) -> str:
    baseline = wording.amount(plan.baseline, rate=plan.is_rate)
    if plan.is_rate:
        return f"a rate of {baseline}"
    return f"a mean of {baseline}, with standard deviation {wording.number(plan.sd)}"


def _metric(planned: MetricPlan, spec: PlanSpec) -> list[Block]:
    if not (plan := planned.plan):
        return [Paragraph(str(planned.note))]
    blocks: list[Block] = [
        Heading(f"{planned.metric}: {_described(plan)}"),
        _adjustments(plan, spec),
    ]
    return [*blocks, Paragraph(_worth(plan.model))] if plan.model else blocks


def _effect(row: Detectable, is_rate: bool, spec: PlanSpec) -> str:
    if spec.absolute or row.mde is None:
        return wording.amount(row.mde_absolute, rate=is_rate, signed=True)
    return wording.percent(row.mde, signed=True)


def _adjustments(plan: Plan, spec: PlanSpec) -> TextTable:
    """Once the size is solved for, every row finds the same effect; the data's size tells more."""
    rows, is_rate = plan.adjustments, plan.is_rate
    columns = {
        "Adjustment": [_NAMES[row.adjust] for row in rows],
        "Reduction": [wording.percent(row.variance_reduction) for row in rows],
        "Per arm" if len(set(plan.answer.units.values())) == 1 else "Smallest arm": [
            f"{row.per_arm:,}" for row in rows
        ],
        "Total": [f"{row.total:,}" for row in rows],
    }
    if plan.by_length:
        columns["Days"] = [f"{row.days:,}" if row.days else wording.MISSING for row in rows]
    if plan.solved == "size" and plan.measured_units:
        columns[f"{_detectable(plan)} in {plan.measured_units:,}"] = [
            _effect(row.as_measured or row, is_rate, spec) for row in rows
        ]
    else:
        columns[_detectable(plan)] = [_effect(row, is_rate, spec) for row in rows]
        columns["Power"] = [wording.percent(row.power) for row in rows]
    return TextTable.of(columns)


def _detectable(plan: Plan) -> str:
    return "Rules out" if plan.is_margin else "Detectable"


def _worth(model: ModelWorth) -> str:
    if model.saved <= 0:
        return "The model does not earn its keep: CUPED does as well."
    saving = f"it needs {wording.percent(model.saved)} fewer units than CUPED"
    if model.days_saved is not None:
        saving += f", which saves {wording.counted(model.days_saved, 'day')}"
    return f"The model {'earns' if model.earns_its_keep else 'does not earn'} its keep: {saving}."


def _by_length(plan: Plan, spec: PlanSpec) -> TextTable:
    target = _effect(plan.answer, plan.is_rate, spec)
    rows = [
        [
            wording.counted((row.days or 0) // 7, "week"),
            f"{row.total:,}",
            _effect(row, plan.is_rate, spec),
            wording.percent(row.power),
        ]
        for row in plan.by_length
    ]
    return TextTable(["Length", "Units", _detectable(plan), f"Power for {target}"], rows)


def _test(spec: PlanSpec, plan: Plan) -> list[str]:
    sides = "two" if spec.sides == 2 else "one"
    power = f"A detectable effect is one found with {wording.level(spec.wanted_power)} power."
    if plan.is_margin:
        power = "Power is the chance that a change with no effect has the loss ruled out."
    method = [f"A {sides}-sided test at {wording.level(spec.confidence)} confidence. {power}"]
    if plan.looks:
        method.append(
            f"The plan allows for {wording.counted(plan.looks, 'look')}, and the test may stop at "
            f"any of them. Give ab {plan.answer.total:,} as its planned units."
        )
    if spec.sides == 1:
        method.append(
            f"ab is two-sided: read this test at {wording.level(1 - 2 * spec.alpha)} confidence."
        )
    if len(plan.answer.units) > 2:
        method.append("The level is shared equally among the arms, which errs on the safe side.")
    if len(set(plan.answer.units.values())) > 1:
        sizes = [f"{count:,} in {wording.quoted(arm)}" for arm, count in plan.answer.units.items()]
        method.append(f"Units: {wording.joined(sizes)}.")
    return method


def _method(result: PlanResult) -> list[str]:
    spec, plan = result.spec, result.plan
    method = _test(spec, plan)
    if result.kind == "numbers":
        if spec.per_week:
            method.append("Weekly traffic counts each unit once, when it enters.")
        return method
    if len(plan.adjustments) > 1:
        method.append(
            f"The plan uses {_NAMES[plan.answer.adjust]}, as ab would with these options."
        )
    method += [
        f"{row.method}: out-of-fold correlation {row.correlation:.3f}."
        for row in plan.adjustments[1:]
    ]
    if not (plan.is_rate or spec.absolute or plan.is_margin):
        method.append("A lift is taken to scale every value, and so the spread too.")
    if result.kind == "log":
        method.append(
            f"Days include the last unit's window, so read the test with a window of "
            f"{result.window}."
        )
    return method
