"""What `surrogate` shows."""

from collections.abc import Sequence

import numpy as np

from liftwise import wording
from liftwise.render.blocks import Block, Bullets, Heading, Paragraph, TextTable, View
from liftwise.render.views.effects import effect_notes
from liftwise.results.surrogate import (
    Agreement,
    Bucket,
    PastComparison,
    SurrogateEffect,
    SurrogateResult,
)
from liftwise.specs.surrogate import SurrogateSpec

_HOPELESS_TRAFFIC = 1000


def view(result: SurrogateResult) -> View:
    sizes = result.units
    findings = [block for effect in result.effects for block in _arm(result, effect)]
    findings += effect_notes(result.effects)
    findings += _validation(result)
    units = wording.counted(sum(sizes.values()), "unit")
    title = f"Surrogate test of {result.outcome}: {units} in {len(sizes)} arms"
    return View(title, findings, _method(result.spec, result))


def _arm(result: SurrogateResult, effect: SurrogateEffect) -> list[Block]:
    control, rate = result.control, effect.is_rate
    heading = f"{effect.arm} ({effect.n_treated:,}) against {control} ({effect.n_control:,})"
    if len(result.effects) > 1:
        heading += f": {result.verdict.arms[effect.arm]}"
    level = wording.level(result.spec.confidence)
    readings = {"corrected": effect.decisive, "validated": effect.validated, "naive": effect.naive}
    rows = [
        [
            label,
            wording.amount(reading.baseline, rate=rate),
            wording.amount(reading.estimate, rate=rate, signed=True),
            wording.percent(reading.lift, signed=True),
            wording.span(reading.ci, rate=rate)
            if reading.note
            else wording.lifts(reading.lift_set),
            wording.p_value(reading.p_value),
        ]
        for label, reading in readings.items()
        if reading
    ]
    header = ["Reading", "Baseline", "Effect", "Lift", f"{level} interval", "p"]
    remarks = [*_other_arms(effect), *_overturning(effect), *_settling(effect, result.r2)]
    return [Heading(heading), TextTable(header, rows), *([Bullets(remarks)] if remarks else [])]


def _other_arms(effect: SurrogateEffect) -> list[str]:
    if effect.p_adjusted == effect.p_value:
        return []
    return ["The corrected reading allows for the number of arms (Bonferroni); the others do not."]


def _overturning(effect: SurrogateEffect) -> list[str]:
    sensitivity = effect.sensitivity
    if not sensitivity:
        return []
    size = wording.amount(sensitivity.direct_effect, rate=effect.is_rate, signed=True)
    direct = f"A direct effect of {size}, one that bypasses the signals,"
    if effect.to_settle:
        return [f"{direct} would make the result significant."]
    share = wording.percent(sensitivity.share_of_effect)
    return [f"{direct} would overturn the result. That is {share} of the estimate."]


def _settling(effect: SurrogateEffect, r2: float | None) -> list[str]:
    needs = effect.to_settle
    if not needs:
        return []
    just, likely = needs.traffic, needs.traffic_for_power
    if just is None or just > _HOPELESS_TRAFFIC:
        traffic = "No amount of traffic within reach settles an effect of this size"
        traffic += " without more history." if just is None else "."
    else:
        traffic = f"If the estimate holds, {just:,.2f} times the traffic would settle it"
        power = wording.level(needs.power)
        traffic += f"; {likely:,.1f} times gives {power} power." if likely else "."
    if needs.r2 is None:
        return [traffic, "No gain in R2 alone would settle it."]
    return [traffic, f"An R2 of {needs.r2:.3f}, up from {r2:.3f}, would settle it."]


def _validation(result: SurrogateResult) -> list[Block]:
    rate = result.effects[0].is_rate
    comparisons = result.validation
    if not comparisons:
        return []
    rows = [
        [
            _label(row),
            wording.amount(row.naive.estimate, rate=rate, signed=True),
            wording.amount(row.true.estimate, rate=rate, signed=True),
            wording.span(row.bias.ci, rate=rate),
        ]
        for row in comparisons
    ]
    header = ["Past test", "Predicted", "True", f"Bias, {wording.level(result.spec.confidence)}"]
    blocks: list[Block] = [Heading("Effects in past tests"), TextTable(header, rows)]
    if len({row.test for row in comparisons}) == 1:
        blocks += _calibration(result.calibration, result.outcome, rate)
    return blocks + (
        _t_values(comparisons, result.agreement) if result.agreement and comparisons[1:] else []
    )


def _label(row: PastComparison) -> str:
    return f"{row.test}, {row.arm}"


def _calibration(buckets: Sequence[Bucket], outcome: str, rate: bool) -> list[Block]:
    arms = list(dict.fromkeys(row.arm for row in buckets))
    rows = []
    for number in dict.fromkeys(row.bucket for row in buckets):
        own = {row.arm: row for row in buckets if row.bucket == number}
        sizes = [row.n for row in own.values()]
        pooled = np.average([(row.predicted, row.outcome) for row in own.values()], 0, sizes)
        means = [wording.amount(mean, rate=rate) for mean in pooled]
        ratios = [_figure(own[arm].ratio if arm in own else None) for arm in arms]
        rows.append([str(number), *means, *ratios])
    return [
        Heading(f"Each arm's {outcome} over the pooled one, by prediction (1 is ideal)"),
        TextTable(["Bucket", "Predicted", "True", *arms], rows),
    ]


def _figure(value: float | None) -> str:
    return wording.MISSING if value is None else f"{value:.2f}"


def _t_values(comparisons: Sequence[PastComparison], agreement: Agreement) -> list[Block]:
    keys = ("naive", "corrected", "true")
    rows = [[_label(row), *(_figure(row.t[key]) for key in keys)] for row in comparisons]
    return [
        Heading("t-values in past tests"),
        TextTable(["Past test", *(key.capitalize() for key in keys)], rows),
        Paragraph(
            f"The corrected decision agrees with the true outcome's in {agreement.corrected} of "
            f"{agreement.comparisons} comparisons, and the naive one in {agreement.naive}."
        ),
    ]


def _method(spec: SurrogateSpec, result: SurrogateResult) -> list[str]:
    first = result.effects[0]
    history, outcome = result.history, result.outcome
    measured = f"measured on {history.rows:,} rows of history" if history else "as stated"
    lines = [
        f"{outcome} is {first.method}.",
        f"R2 is {_figure(result.r2)} and the typical error (RMSE) is "
        f"{wording.number(result.rmse, digits=3)}, {measured}.",
        "The naive reading treats the prediction as the outcome. The corrected one adds each "
        f"unit's error{' and that of learning from a finite history' if history else ''}. Lift "
        "intervals are Fieller's.",
    ]
    if pooled := result.pooled_bias:
        bias = wording.amount(pooled.estimate, rate=first.is_rate, signed=True)
        spread = (
            "and its spread between them"
            if pooled.comparisons > 1
            else "but one comparison cannot show how it differs between changes"
        )
        lines.append(
            f"The validated reading takes off the bias of {bias} seen in "
            f"{wording.counted(pooled.comparisons, 'past comparison')}. It adds that bias's error, "
            f"{spread}. It holds for changes like those, and does not decide."
        )
    if line := result.recalibration:
        lines.append(
            f"The prediction is recalibrated on history, where {outcome} moves by "
            f"{wording.number(line.slope, digits=3)} for each 1 of {spec.prediction}."
        )
    if spec.events is not None:
        lines.append("Each event gets a prediction, and a unit's value is the sum of its own.")
    if first.variance_reduction:
        saved = wording.percent(first.variance_reduction)
        lines.append(f"Covariates take {saved} off the corrected variance.")
    return lines
