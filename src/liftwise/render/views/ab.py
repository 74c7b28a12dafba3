"""What `ab` shows."""

from collections.abc import Mapping, Sequence
from itertools import groupby
from typing import Any, cast

from liftwise import wording
from liftwise.render.blocks import Block, Heading, Paragraph, TextTable, View
from liftwise.render.views.effects import absolute_grid, effect_notes, lift_grid
from liftwise.results import Effect, Result
from liftwise.specs.ab import AbSpec

_INTERVALS = {
    "auto": "Fieller's, with critical values corrected for skew when arms are unequal",
    "fieller": "Fieller's, on Welch's test",
    "bootstrap": "from the Fieller bootstrap",
    "delta": "by the delta method",
    "delta-bc": "by the delta method, corrected for bias",
    "edgeworth": "by the delta method with an Edgeworth correction",
}


def view(result: Result) -> View:
    spec, details = cast(AbSpec, result.spec), result.details
    overall = [effect for effect in result.effects if effect.segment is None]
    findings: list[Block] = []
    for arm in list(details["units"])[1:]:
        findings += _arm(result, [effect for effect in overall if effect.arm == arm])
    findings += effect_notes(overall)
    findings += _guardrails(overall)
    findings += _adjustment(overall, spec.confidence, len(details["units"]) > 2)
    findings += _segments(result)
    findings += _by_day(details["by_day"], spec.confidence)
    units, arms = sum(details["units"].values()), len(details["units"])
    title = f"Randomized test: {wording.counted(units, 'unit')} in {arms} arms"
    return View(title, findings, _method(spec, result))


def _arm(result: Result, effects: Sequence[Effect]) -> list[Block]:
    sizes, arm, control = result.details["units"], effects[0].arm, result.details["control"]
    heading = f"{arm} ({sizes[arm]:,}) against {control} ({sizes[control]:,})"
    if len(sizes) > 2:
        heading += f": {result.verdict.arms[arm]}"
    lifts = lift_grid([(effect.metric, effect) for effect in effects], result.spec.confidence)
    changes = [wording.amount(each.estimate, rate=each.is_rate, signed=True) for each in effects]
    rows = [[*row[:2], change, *row[2:]] for row, change in zip(lifts.rows, changes, strict=True)]
    blocks: list[Block] = [
        Heading(heading),
        TextTable([*lifts.header[:2], "Effect", *lifts.header[2:]], rows),
    ]
    if no_lift := [each for each in effects if each.ci and not each.has_bounded_lift]:
        rows_without_lift = [(each.metric, each, each.is_rate) for each in no_lift]
        blocks.append(absolute_grid(rows_without_lift, result.spec.confidence))
    return blocks


def _label(effect: Effect, several_arms: bool) -> str:
    return f"{effect.metric}, {effect.arm}" if several_arms else effect.metric


def _guardrails(effects: Sequence[Effect]) -> list[Block]:
    guarded = [effect for effect in effects if "guardrail" in effect.details]
    rows = [
        [each.metric, each.arm, wording.percent(guardrail["loss"]), guardrail["state"]]
        for each in guarded
        for guardrail in [each.details["guardrail"]]
    ]
    header = ["Metric", "Arm", "Tolerated loss", "State"]
    return [Heading("Guardrails"), TextTable(header, rows, labels=2)] if rows else []


def _adjustment(effects: Sequence[Effect], confidence: float, several_arms: bool) -> list[Block]:
    rows = []
    for effect in (each for each in effects if "theta" in each.details):
        readings: list[tuple[str, Mapping[str, Any]]] = [("none", vars(effect.unadjusted))]
        readings += [("CUPED", effect.details["cuped"])] if "cuped" in effect.details else []
        readings.append((effect.method.split()[0], vars(effect)))
        for place, (name, reading) in enumerate(readings):
            label = "" if place else _label(effect, several_arms)
            rows.append([label, name, *_reading_cells(reading)])
    if not rows:
        return []
    header = ["Metric", "Method", "Lift", f"{wording.level(confidence)} interval", "p", "Variance"]
    blocks: list[Block] = [
        Heading("With and without adjustment"),
        TextTable(header, rows, labels=2),
    ]
    best = next(each for each in effects if "theta" in each.details)
    if (best.variance_reduction or 0) >= 0.005:
        blocks.append(
            Paragraph(
                f"On {best.metric}, these {best.n_control + best.n_treated:,} units are worth "
                f"{best.details['equivalent_units']:,} without adjustment: "
                f"{wording.percent(best.variance_reduction)} of the traffic is saved."
            )
        )
    return blocks


def _reading_cells(reading: Mapping[str, Any]) -> list[str]:
    reduction = reading.get("variance_reduction")
    return [
        wording.percent(reading["lift"], signed=True),
        wording.lifts(reading["lift_set"]),
        wording.p_value(reading["p_value"]),
        "" if reduction is None else f"{-100 * reduction:+z.1f}%".replace("+0.0%", "0%"),
    ]


def _segments(result: Result) -> list[Block]:
    blocks: list[Block] = []
    within: dict[tuple[str, str, str], list[Effect]] = {}
    for each in (effect for effect in result.effects if effect.segment):
        within.setdefault((each.details["column"], each.metric, each.arm), []).append(each)
    for test in result.details["segments"]:
        effects = within[test["column"], test["metric"], test["arm"]]
        rows = [(effect.details["value"], effect) for effect in effects]
        blocks += [
            Heading(f"{_label(effects[0], len(result.details['units']) > 2)} by {test['column']}"),
            lift_grid(rows, result.spec.confidence, first=test["column"]),
            Paragraph(_do_they_differ(test, result.spec.alpha)),
        ]
    return blocks


def _do_they_differ(test: Mapping[str, Any], alpha: float) -> str:
    sentences = [
        f"{what} {'differ' if p < alpha else 'do not clearly differ'} ({wording.p_equals(p)})."
        for what, p in (("Lifts", test["lift_p_value"]), ("Absolute effects", test["p_value"]))
        if p is not None
    ]
    return " ".join(sentences) or "Too few segments have an error to compare them."


def _by_day(days: Sequence[Mapping[str, Any]], confidence: float) -> list[Block]:
    blocks: list[Block] = []
    header = ["Day", "Lift", f"{wording.level(confidence)} interval"]
    for arm, own in groupby(sorted(days, key=lambda day: day["arm"]), lambda day: day["arm"]):
        rows = [[_days(day), *_reading_cells(day)[:2]] for day in own]
        heading = f"{days[0]['metric']} by day since exposure, {arm}, unadjusted"
        blocks += [Heading(heading), TextTable(header, rows)]
    return blocks


def _days(day: Mapping[str, Any]) -> str:
    return str(day["day"]) + (f"-{day['last_day']}" if day["last_day"] > day["day"] else "")


def _method(spec: AbSpec, result: Result) -> list[str]:
    details = result.details
    adjusted = {each.metric: each for each in reversed(result.effects) if each.segment is None}
    lines = [_about(name, meaning, adjusted[name]) for name, meaning in details["metrics"].items()]
    lines.append(f"Lift intervals are {_INTERVALS[spec.interval]}.")
    if details["quantiles"]:
        lines.append("Intervals for quantiles come from order statistics, with units as clusters.")
    if spec.planned_units:
        lines.append(
            f"Intervals and p-values stay valid however often you look; they are tuned for "
            f"{spec.planned_units:,} units."
        )
    if len(details["units"]) > 2:
        lines.append("Each arm's p-values are corrected for the number of arms (Holm).")
    if details["segments"]:
        lines.append(
            "Segments never decide, and their p-values are corrected for false discoveries."
        )
    return lines


def _about(name: str, meaning: str, effect: Effect) -> str:
    text = f"{name} is {meaning}"
    if "theta" not in effect.details:
        return text + "."
    theta, rho = wording.number(effect.details["theta"], digits=3), effect.details["correlation"]
    text += f", adjusted by {effect.method}; correlation {rho or 0:.2f}, theta {theta}."
    plain = effect.details.get("cuped")
    return f"{text} It is compared with {plain['method']}." if plain else text
