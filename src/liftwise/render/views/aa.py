"""What `aa` shows."""

from collections.abc import Mapping, Sequence
from typing import Any, cast

from liftwise import wording
from liftwise.render.blocks import Block, Heading, TextTable, View
from liftwise.results import Result
from liftwise.specs.aa import AaSpec

_BANDS = 5


def view(result: Result) -> View:
    spec, details = cast(AaSpec, result.spec), result.details
    rates = details["rates"]
    findings: list[Block] = [_rates(rates, "False positives", "false_positive_rate", "ci", spec)]
    if spec.effect:
        size = wording.number if spec.absolute else wording.percent
        findings += [
            Heading(f"With {size(spec.effect, signed=True)} planted"),
            _rates(rates, "Power", "power", "power_ci", spec),
        ]
    findings += [Heading("Placebo p-values, which should spread evenly"), _histogram(rates)]
    title, method = _rollouts(details) if spec.is_panel else _splits(spec, details)
    is_trusted = result.verdict.decision != "untrustworthy"
    method.append("Intervals show the simulation's own error, at 95%.")
    return View(title, findings, method, headline="placebos" if is_trusted else None)


def _rates(
    rates: Sequence[Mapping[str, Any]], title: str, key: str, ends: str, spec: AaSpec
) -> TextTable:
    """Coverage is of the planted lift if there is one, so it stands in the last table."""
    header = ["Metric", title, "Interval"]
    rows = [
        [
            rate["metric"],
            wording.percent(rate[key]),
            " to ".join(map(wording.percent, rate[ends] or [None])),
        ]
        for rate in rates
    ]
    if key == "power" or not spec.effect:
        header.append(f"Lift covered ({wording.level(spec.confidence)})")
        for row, rate in zip(rows, rates, strict=True):
            row.append(wording.percent(rate["coverage"]))
    return TextTable(header, rows)


def _histogram(rates: Sequence[Mapping[str, Any]]) -> TextTable:
    header = ["Metric", *(f"{band / _BANDS:g}-{(band + 1) / _BANDS:g}" for band in range(_BANDS))]
    rows = []
    for rate in rates:
        bands = rate["p_histogram"].reshape(_BANDS, -1).sum(axis=1).tolist()
        shares = [count / sum(bands) if any(bands) else None for count in bands]
        rows.append([rate["metric"], *map(wording.percent, shares)])
    return TextTable(header, rows)


def _splits(spec: AaSpec, details: Mapping[str, Any]) -> tuple[str, list[str]]:
    split = "/".join(f"{100 * share:.3g}" for share in details["split"].values())
    title = f"{details['draws']:,} placebo splits of {details['units']:,} units, {split}"
    method = [f"Each split is read as ab would read it, with the {spec.interval} interval."]
    method += [
        f"{rate['metric']}: {rate['method']}, which removes "
        f"{wording.percent(rate['variance_reduction'])} of the variance."
        for rate in details["rates"]
        if rate["variance_reduction"]
    ]
    if len(details["split"]) > 2:
        method.append(
            "A false positive is any arm that is significant after Holm's correction. Coverage "
            "and power are those of the smallest arm after the control."
        )
    return title, method


def _rollouts(details: Mapping[str, Any]) -> tuple[str, list[str]]:
    title = (
        f"{details['draws']:,} placebo rollouts: {details['treated']:,} of {details['units']:,} "
        f"units, for {wording.counted(details['periods'], 'period')}"
    )
    return title, placebo_method(details, details["rates"][0]["method"])


def placebo_method(details: Mapping[str, Any], method: str | None) -> list[str]:
    who = "units at random"
    if details["is_named"]:
        who = "the named units or others most like them in size and noise"
    return [
        f"Each placebo treats {who}, from a random launch within {details['history']:,} periods "
        "that are taken to hold no real change.",
        *[f"They are read as did would read them, most often by {method}."] * bool(method),
    ]
