"""What `ab` shows."""

from collections.abc import Sequence
from itertools import groupby

from liftwise import wording
from liftwise.render.blocks import Block, Heading, Paragraph, TextTable, View
from liftwise.render.views import factorial, triggered
from liftwise.render.views.adopters import adopters
from liftwise.render.views.effects import absolute_grid, effect_notes, guardrails, lift_grid
from liftwise.render.views.worth import chance_method, chances, yearly
from liftwise.results import Effect, Reading
from liftwise.results.ab import AbEffect, AbResult, DayReading, Heterogeneity, Timeline
from liftwise.specs.ab import AbSpec

_INTERVALS = {
    "auto": "Fieller's, with critical values corrected for skew when arms are unequal",
    "fieller": "Fieller's, on Welch's test",
    "bootstrap": "from the Fieller bootstrap",
    "delta": "by the delta method",
    "delta-bc": "by the delta method, corrected for bias",
    "edgeworth": "by the delta method with an Edgeworth correction",
}


def view(result: AbResult) -> View:
    spec, overall = result.spec, [effect.decisive for effect in result.overall]
    findings: list[Block] = []
    for arm in dict.fromkeys(effect.arm for effect in overall):
        findings += _arm(result, [effect for effect in overall if effect.arm == arm])
    findings += effect_notes(overall)
    findings += guardrails(overall, result.lower_is_better)
    findings += factorial.factorial(result)
    findings += _adjustment(result.overall, spec.confidence, len(result.units) > 2)
    findings += _segments(result)
    findings += _by_day(result.by_day, spec.confidence)
    units, arms = sum(result.units.values()), len(result.units)
    # A plan file's name would make its text differ from that of the same options typed out.
    name = (
        f" {wording.quoted(result.name)}"
        if result.name and (spec.experiment or not overall)
        else ""
    )
    title = f"Randomized test{name}: {wording.counted(units, 'unit')} in {arms} arms"
    if result.timeline and result.timeline.dates:
        title += ", " + " to ".join(result.timeline.dates)
    if not overall:
        is_running = result.verdict.decision == "inconclusive"
        return View(title, _progress(result.timeline), [], "running" if is_running else None)
    if result.monitor and result.monitor.action == "continue":
        findings = list(map(_without_p, findings))
    return View(title, findings, _method(spec, result))


def _without_p(block: Block) -> Block:
    """A p-value that allows for every look stays at 1 for most of a test. The interval informs."""
    if not (isinstance(block, TextTable) and "p" in block.header[block.labels :]):
        return block
    place = list(block.header).index("p", block.labels)
    header, *rows = ([*row[:place], *row[place + 1 :]] for row in (block.header, *block.rows))
    return TextTable(header, rows, block.labels)


def _progress(timeline: Timeline | None) -> list[Block]:
    if not timeline:
        return []
    exposed = wording.counted(timeline.exposed, "unit")
    return [Paragraph(f"Of {exposed} exposed, {timeline.finished:,} have finished their window.")]


def _arm(result: AbResult, effects: Sequence[AbEffect]) -> list[Block]:
    arm, control = effects[0].arm, result.control_of(effects[0].arm)
    heading = f"{arm} ({result.size(arm):,}) against {control} ({result.size(control):,})"
    if result.spec.trigger:
        first = effects[0]
        heading = f"Triggered: {arm} ({first.n_treated:,}) against {control} ({first.n_control:,})"
    if result.factors:
        heading += factorial.averaged_over(result, arm)
    elif len(result.units) > 2:
        heading += f": {result.verdict.arms[arm]}"
    lifts = lift_grid([(effect.metric, effect) for effect in effects], result.spec.confidence)
    changes = [
        wording.amount(effect.estimate, rate=effect.is_rate, signed=True) for effect in effects
    ]
    rows = [[*row[:3], change, *row[3:]] for row, change in zip(lifts.rows, changes, strict=True)]
    blocks: list[Block] = [
        Heading(heading),
        TextTable([*lifts.header[:3], "Effect", *lifts.header[3:]], rows),
    ]
    if no_lift := [effect for effect in effects if effect.ci and not effect.has_bounded_lift]:
        rows_without_lift = [(effect.metric, effect, effect.is_rate) for effect in no_lift]
        blocks.append(absolute_grid(rows_without_lift, result.spec.confidence))
    blocks += triggered.over_all_units(effects, result.spec.confidence)
    blocks += chances(effects)
    blocks += yearly(effects, result.spec.per_year, result.spec.confidence)
    return blocks + adopters(effects, result.spec.took, result.spec.confidence)


def _label(effect: Effect, several_arms: bool) -> str:
    return f"{effect.metric}, {effect.arm}" if several_arms else effect.metric


def _adjustment(effects: Sequence[AbEffect], confidence: float, several_arms: bool) -> list[Block]:
    adjusted, rows = [effect for effect in effects if effect.adjustment], []
    for effect in adjusted:
        rows.append([_label(effect, several_arms), "none", *_cells(effect.unadjusted or effect)])
        if effect.cuped:
            rows.append(["", "CUPED", *_cells(effect.cuped, effect.cuped.variance_reduction)])
        rows.append(["", effect.method.split()[0], *_cells(effect, effect.variance_reduction)])
    if not rows:
        return []
    header = ["Metric", "Method", "Lift", f"{wording.level(confidence)} interval", "p", "Variance"]
    blocks: list[Block] = [
        Heading(f"With and without adjustment{', each arm taken alone' if several_arms else ''}"),
        TextTable(header, rows, labels=2),
    ]
    best = adjusted[0]
    if best.adjustment and (best.variance_reduction or 0) >= 0.005:
        blocks.append(
            Paragraph(
                f"On {best.metric}, these {best.n_control + best.n_treated:,} units are worth "
                f"{best.adjustment.equivalent_units:,} without adjustment: "
                f"{wording.percent(best.variance_reduction)} of the traffic is saved."
            )
        )
    return blocks


def _cells(reading: Reading, reduction: float | None = None) -> list[str]:
    return [
        wording.percent(reading.lift, signed=True),
        wording.lifts(reading.lift_set),
        wording.p_value(reading.p_value),
        "" if reduction is None else f"{-100 * reduction:+z.1f}%".replace("+0.0%", "0%"),
    ]


def _segments(result: AbResult) -> list[Block]:
    blocks: list[Block] = []
    within: dict[tuple[str | None, str, str], list[AbEffect]] = {}
    for effect in result.effects:
        within.setdefault((effect.column, effect.metric, effect.arm), []).append(effect)
    for test in result.segments:
        effects = within[test.column, test.metric, test.arm]
        rows = [(str(effect.value), effect) for effect in effects]
        lifts = lift_grid(rows, result.spec.confidence, first=test.column)
        sizes = [f"{effect.n_control:,} / {effect.n_treated:,}" for effect in effects]
        cells = [[row[0], size, *row[1:]] for row, size in zip(lifts.rows, sizes, strict=True)]
        void = [effect.note for effect in effects if (effect.note or "").startswith("Void")]
        blocks += [
            Heading(f"{_label(effects[0], len(result.units) > 2)} by {test.column}"),
            TextTable([test.column, "Units", *lifts.header[1:]], cells),
            Paragraph(str(void[0]) if void else _do_they_differ(test, result.spec.alpha)),
        ]
    return blocks


def _do_they_differ(test: Heterogeneity, alpha: float) -> str:
    sentences = [
        f"{what} {'differ' if p < alpha else 'do not clearly differ'} ({wording.p_equals(p)})."
        for what, p in (("Lifts", test.lift_p_value), ("Absolute effects", test.p_value))
        if p is not None
    ]
    return " ".join(sentences) or "Too few segments have an error to compare them."


def _by_day(days: Sequence[DayReading], confidence: float) -> list[Block]:
    blocks: list[Block] = []
    header = ["Day", "Lift", f"{wording.level(confidence)} interval"]
    for arm, own in groupby(sorted(days, key=lambda day: day.arm), lambda day: day.arm):
        rows = [[_days(day), *_cells(day)[:2]] for day in own]
        heading = f"{days[0].metric} by day since exposure, {arm}, unadjusted"
        blocks += [Heading(heading), TextTable(header, rows)]
    return blocks


def _days(day: DayReading) -> str:
    return str(day.day) + (f"-{day.last_day}" if day.last_day > day.day else "")


def _method(spec: AbSpec, result: AbResult) -> list[str]:
    adjusted = {effect.metric: effect for effect in reversed(result.overall)}
    lines = [_about(name, meaning, adjusted[name]) for name, meaning in result.metrics.items()]
    lines.append(f"Lift intervals are {_INTERVALS[spec.interval]}.")
    if spec.trigger:
        lines.append(triggered.METHOD)
    if result.quantiles:
        lines.append("Intervals for quantiles come from order statistics, with units as clusters.")
    lines += _looks(spec, result)
    lines.append(chance_method(is_monitored=bool(spec.planned_units)))
    if any(effect.adjustment for effect in result.overall):
        lines.append("Treated is the baseline plus the effect, and so is adjusted as that is.")
    if spec.per_year:
        measured = "for its window only" if spec.window else "as it was measured"
        capped = ", with any cap," if spec.cap else ","
        lines.append(
            f"A yearly total counts each unit {measured}{capped} and takes the effect to last."
        )
    if result.factors:
        lines.append(f"{factorial.METHOD} ({'Bonferroni' if spec.planned_units else 'Sidak'}).")
    elif len(result.units) > 2:
        method = "Bonferroni" if spec.planned_units else "Dunnett"
        lines.append(f"Intervals and p-values are corrected for the number of arms ({method}).")
    if result.segments:
        lines.append(
            "Segments never decide, and their p-values are corrected for false discoveries."
        )
    return lines


def _looks(spec: AbSpec, result: AbResult) -> list[str]:
    if not spec.planned_units:
        return []
    valid = (
        f"Intervals and p-values stay valid however often you look; they are tuned for "
        f"{spec.planned_units:,} units."
    )
    if not result.timeline:
        return [f"{valid} That takes a unit's values to be final once it is counted."]
    return [valid]


def _about(name: str, meaning: str, effect: AbEffect) -> str:
    text = f"{name} is {meaning}"
    if not effect.adjustment:
        return text + "."
    theta, rho = wording.number(effect.adjustment.theta, digits=3), effect.adjustment.correlation
    text += f", adjusted by {effect.method}; correlation {rho or 0:.2f}, theta {theta}."
    plain = effect.cuped
    return f"{text} It is compared with {plain.method}." if plain else text
