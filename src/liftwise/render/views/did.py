"""A rollout: the effect, the readings that would mislead, and how it unfolded."""

from collections.abc import Sequence

from liftwise import wording
from liftwise.render.blocks import Block, Heading, Paragraph, TextTable, View
from liftwise.render.views.did_blend import blend
from liftwise.render.views.did_doubts import change, doubts
from liftwise.render.views.did_spend import label, totals
from liftwise.render.views.effects import absolute_grid, effect_notes, lift_grid
from liftwise.results import Effect
from liftwise.results.did import Bacon, DidResult, EventTime

_MOST_ROWS = 12


def view(result: DidResult) -> View:
    effect, confidence = result.effects[0], result.spec.confidence
    noun = result.spec.period or "period"
    labelled = [(label(own, result), own) for own in result.effects]
    in_units = [(name, own.decisive, own.is_rate) for name, own in labelled]
    headline: list[Block] = [
        lift_grid(labelled, confidence, "Cell" if labelled[0][0] == effect.arm else "Metric"),
        absolute_grid(in_units, confidence, "In its own units"),
        *effect_notes(result.effects),
        Paragraph(_in_all(effect, result)),
        *totals(result),
        *_scope(effect, result),
    ]
    curve, cells = _curve(effect, result, confidence, noun), _cells(effect, result)
    if len(result.cohorts) > 1:
        findings = [*curve, *_cohorts(effect, result, confidence), Heading("Overall"), *headline]
        findings += [*cells, *_two_way(effect, result.bacon)]
    else:
        findings = [*headline, *cells, *curve]
    cell_sizes = [own.n_treated for own in result.effects if own.metric == effect.metric]
    in_cells = f" in {len(cell_sizes)} cells" if len(cell_sizes) > 1 else ""
    title = (
        f"Rollout: {wording.counted(sum(cell_sizes), 'treated unit')}{in_cells} and "
        f"{wording.counted(effect.n_control, 'control')}, over "
        f"{wording.counted(len(result.series.periods), noun)}"
    )
    findings += [*blend(effect, result, noun), *doubts(effect, result, noun)]
    return View(title, findings, _method(result, noun))


def _scope(effect: Effect, result: DidResult) -> list[Block]:
    if len(result.effects) == 1:
        return []
    if (cells := len(result.verdict.arms)) == 1:
        return [Paragraph(f"The other tables and the charts are of {effect.metric}.")]
    text = (
        f"Intervals and p-values allow for there being {cells} cells. The other tables and the "
        f"charts are of {effect.metric} in {wording.quoted(effect.arm)}."
    )
    return [Paragraph(text)]


def _in_all(effect: Effect, result: DidResult) -> str:
    total = result.cumulative
    baseline = "The baseline is what the treated units would have done without the change."
    if len(result.effects) > 1 or result.added_spend:
        return baseline
    interval = f" ({wording.span(total.ci)})" if total.ci else ""
    return (
        f"{baseline} Over their {total.over:,.0f} {total.of} since launch, the effect adds "
        f"up to {wording.number(total.estimate, signed=True, digits=3)}{interval} "
        f"in {total.quantity}."
    )


def _cells(effect: Effect, result: DidResult) -> list[Block]:
    proportional = result.scale == "proportional"
    control = "Blend of controls" if result.synthetic else "Control"
    rows = [
        [
            name,
            *(wording.amount(level, rate=effect.is_rate) for level in (cell.before, cell.after)),
            wording.percent(cell.after / cell.before - 1, signed=True)
            if proportional and cell.before
            else change(effect, cell.after - cell.before),
        ]
        for name, cell in (("Treated", result.cells.treated), (control, result.cells.control))
    ]
    naive = result.naive
    readings = [
        ["Before against after", "misses the trend", change(effect, naive.before_after)],
        [
            "Treated against control",
            "misses the old gap",
            change(effect, naive.treated_vs_control),
        ],
        ["Difference in differences", "allows for both", change(effect, effect.estimate)],
    ]
    return [
        Heading("Why not a simpler comparison?"),
        TextTable(["", "Before", "After", "Change"], rows),
        TextTable(["Reading", "", "Effect"], readings, labels=2),
    ]


def _spread_out(points: Sequence[EventTime], most: int) -> list[EventTime]:
    """At most this many points, evenly spaced from the first to the last."""
    if len(points) <= most:
        return list(points)
    return [points[round(place * (len(points) - 1) / (most - 1))] for place in range(most)]


def _curve(effect: Effect, result: DidResult, confidence: float, noun: str) -> list[Block]:
    points = result.event_study
    if len(points) <= 2:
        return []
    shown = _spread_out([point for point in points if point.period < 0], 5)
    shown += _spread_out([point for point in points if point.period >= 0], _MOST_ROWS)
    rows = [
        [
            f"{point.period:+d}" if point.period else "launch",
            change(effect, point.estimate),
            wording.span(point.band, rate=effect.is_rate),
            f"{point.n_treated:,}",
        ]
        for point in shown
    ]
    header = [noun.capitalize(), "Effect", f"{wording.level(confidence)} band", "Units"]
    some = (
        f" {len(shown)} of {len(points):,} {noun}s are shown." if len(shown) < len(points) else ""
    )
    text = f"Before launch the effect should be near zero. The bands hold for all {noun}s at once."
    return [Heading("Effect by time since launch"), TextTable(header, rows), Paragraph(text + some)]


def _cohorts(effect: Effect, result: DidResult, confidence: float) -> list[Block]:
    cohorts = result.cohorts
    by_weight = sorted(cohorts, key=lambda cohort: -cohort.weight)[:_MOST_ROWS]
    rows = [
        [
            str(cohort.launch),
            f"{cohort.n_treated:,}",
            change(effect, cohort.estimate),
            wording.span(cohort.ci, rate=effect.is_rate),
            wording.percent(cohort.weight),
        ]
        for cohort in cohorts
        if cohort in by_weight
    ]
    header = ["Launch", "Units", "Effect", f"{wording.level(confidence)} interval", "Weight"]
    text = (
        f"The cohort launched in {by_weight[0].launch} carries the most of the overall effect: "
        f"{wording.percent(by_weight[0].weight)} of its weight."
    )
    if len(rows) < len(cohorts):
        text += f" The {len(rows)} weightiest of {len(cohorts):,} cohorts are shown."
    return [Heading("Effect by cohort"), TextTable(header, rows), Paragraph(text)]


def _two_way(effect: Effect, bacon: Bacon | None) -> list[Block]:
    if bacon is None:
        return []
    rows = [
        [
            kind.kind.capitalize(),
            change(effect, kind.estimate),
            wording.percent(kind.weight),
        ]
        for kind in bacon.by_kind
    ]
    text = (
        f"A regression with unit and period effects would say {change(effect, bacon.twfe)}. "
        f"{wording.percent(bacon.already_treated_weight)} of its weight is on controls that "
        "were already treated, which misleads when effects change with time."
    )
    heading = Heading("Two-way fixed effects, as a diagnostic only")
    return [heading, Paragraph(text), TextTable(["Comparison", "Effect", "Weight"], rows)]


def _comparison(result: DidResult, noun: str) -> str:
    spec, base, controls = result.spec, "its average before launch", "the untreated units"
    if result.backtest and result.backtest.chosen == "blend":
        base = f"a weighted average of earlier {noun}s"
        controls = "the blend of controls that did best in the backtest"
    elif spec.controls == "synthetic":
        base = f"the most telling earlier {noun}s"
        controls = "a blend of controls chosen to match the earlier trend"
    elif spec.control_units:
        controls = "the named controls"
    elif spec.controls == "never":
        controls = "units that were never treated"
    elif len(result.cohorts) > 1:
        controls = "units not yet treated"
    if spec.baseline == "last":
        base = f"the last {noun} before launch"
    if spec.strata:
        controls += f" of the same {wording.joined(spec.strata)}"
    if spec.covariates:
        controls += f", allowing for {wording.joined(spec.covariates)} (doubly robust)"
    text = f"Each treated unit's change from {base} is compared with that of {controls}."
    if result.no_backtest_reason:
        text += f" No blend of controls was tried, since {result.no_backtest_reason}."
    return text


def _method(result: DidResult, noun: str) -> list[str]:
    staggered, periods = len(result.cohorts) > 1, result.series.periods
    weighted = (
        f" Units are weighted by {result.weighted_by} before launch." if result.weighted_by else ""
    )
    weighted += " Totals are not weighted." if result.spec.weights else ""
    return [
        f"{result.effects[0].metric} is {result.meaning}.{weighted}",
        f"The {noun}s run from {periods[0]} to {periods[-1]}, and the "
        f"{'first ' if staggered else ''}launch is in {result.cohorts[0].launch}.",
        _comparison(result, noun),
        f"The scale is {result.scale}: {result.scale_reason}.",
        result.inference_reason,
        "This assumes that treated and control units would have moved together, and that the "
        "change did not spill over to the controls. Neither can be tested.",
    ]
