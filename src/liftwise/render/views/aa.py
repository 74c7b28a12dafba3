"""What `aa` shows."""

from collections.abc import Sequence

import numpy as np

from liftwise import wording
from liftwise.render.blocks import Block, Heading, TextTable, View
from liftwise.results import Interval
from liftwise.results.aa import (
    AaResult,
    AaRolloutsResult,
    AaSplitsResult,
    AaSwitchbackResult,
    ErrorRates,
    PlaceboRollouts,
    PlaceboSchedules,
)

_BANDS = 5
PLACEBO_SCHEDULES = (
    "Each placebo draws every market's arm afresh for every block of the past, and is read as "
    "switchback would read it."
)


def view(result: AaSplitsResult | AaRolloutsResult | AaSwitchbackResult) -> View:
    spec, rates = result.spec, result.rates
    false_positives = [(rate.false_positive_rate, rate.ci) for rate in rates]
    findings: list[Block] = [
        _rates(result, "False positives", false_positives, is_last=not spec.effect)
    ]
    if spec.effect:
        size = wording.number if spec.absolute else wording.percent
        findings += [
            Heading(f"With {size(spec.effect, signed=True)} planted"),
            _rates(result, "Power", [(rate.power, rate.power_ci) for rate in rates], is_last=True),
        ]
    if not spec.monitor:  # p-values that allow for every look are not meant to be even
        findings += [Heading("Placebo p-values, which should spread evenly"), _histogram(rates)]
    if isinstance(result, AaSwitchbackResult):
        title, method = _schedules(result.placebos)
    elif isinstance(result, AaRolloutsResult):
        title, method = _rollouts(result)
    else:
        title, method = _splits(result)
    is_trusted = result.verdict.decision != "untrustworthy"
    method.append("Intervals show the simulation's own error, at 95%.")
    return View(title, findings, method, headline="placebos" if is_trusted else None)


def _rates(
    result: AaResult,
    title: str,
    shares: Sequence[tuple[float | None, Interval | None]],
    *,
    is_last: bool,
) -> TextTable:
    """Coverage is of the planted lift if there is one, so it stands in the last table."""
    columns = {
        "Metric": [rate.metric for rate in result.rates],
        title: [wording.percent(share) for share, _ in shares],
        "Interval": [" to ".join(map(wording.percent, ends or [None])) for _, ends in shares],
    }
    if is_last:
        covered = f"Lift covered ({wording.level(result.spec.confidence)})"
        columns[covered] = [wording.percent(rate.coverage) for rate in result.rates]
    return TextTable.of(columns)


def _histogram(rates: Sequence[ErrorRates]) -> TextTable:
    header = ["Metric", *(f"{band / _BANDS:g}-{(band + 1) / _BANDS:g}" for band in range(_BANDS))]
    rows = []
    for rate in rates:
        bands = np.reshape(rate.p_histogram, (_BANDS, -1)).sum(axis=1).tolist()
        shares = [count / sum(bands) if any(bands) else None for count in bands]
        rows.append([rate.metric, *map(wording.percent, shares)])
    return TextTable(header, rows)


def _splits(result: AaSplitsResult) -> tuple[str, list[str]]:
    split = "/".join(f"{100 * share:.3g}" for share in result.split.values())
    title = f"{result.draws:,} placebo splits of {result.units:,} units, {split}"
    method = [f"Each split is read as ab would read it, with the {result.spec.interval} interval."]
    method += [
        f"{rate.metric}: {rate.method}, which removes "
        f"{wording.percent(rate.variance_reduction)} of the variance."
        for rate in result.rates
        if rate.variance_reduction
    ]
    if looks := result.spec.looks:
        title += f", each at {looks} looks"
        method.append(
            f"The units arrive in a random order, and all {result.units:,} are the planned size. "
            "An effect counts if any look finds it, and a lift is covered if every look covers it."
        )
    if len(result.split) > 2:
        correction = "Bonferroni" if result.spec.monitor else "Dunnett"
        method.append(
            f"A false positive is any arm that is significant after {correction}'s correction. "
            "Coverage and power are those of the smallest arm after the control."
        )
    return title, method


def _rollouts(result: AaRolloutsResult) -> tuple[str, list[str]]:
    placebos = result.placebos
    title = (
        f"{placebos.draws:,} placebo rollouts: {placebos.treated:,} of {placebos.units:,} units, "
        f"for {wording.counted(placebos.periods, 'period')}"
    )
    return title, placebo_method(placebos, result.rates[0].method)


def _schedules(placebos: PlaceboSchedules) -> tuple[str, list[str]]:
    title = (
        f"{placebos.draws:,} placebo schedules: {placebos.periods:,} blocks of {placebos.block} "
        f"in {wording.counted(placebos.markets, 'market')}"
    )
    return title, [PLACEBO_SCHEDULES]


def placebo_method(placebos: PlaceboRollouts, method: str | None) -> list[str]:
    who = "units at random"
    if placebos.is_by_design:
        who = "units at random, keeping to the strata and clusters"
    elif placebos.is_named:
        who = "the named units or others most like them in size and noise"
    lines = [
        f"Each placebo treats {who}, from a random launch within {placebos.history:,} periods "
        "that are taken to hold no real change."
    ]
    if method:
        lines.append(f"They are read as did would read them, most often by {method}.")
    return lines
