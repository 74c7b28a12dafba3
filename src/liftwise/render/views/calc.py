"""What `calc` shows."""

from liftwise import wording
from liftwise.render.blocks import Block, TextTable, View
from liftwise.render.views.effects import absolute_grid, lift_grid
from liftwise.render.views.worth import chance_method, chances
from liftwise.results import NaiveReadings
from liftwise.results.calc import CalcResult


def view(result: CalcResult) -> View:
    effect, confidence = result.effects[0], result.spec.confidence
    if result.rates_before and result.naive:
        return _rollout(result, result.rates_before, result.naive)
    control, treatment = (wording.amount(rate, rate=True) for rate in result.rates)
    findings: list[Block] = [
        lift_grid([(effect.metric, effect)], confidence),
        absolute_grid([(effect.metric, effect, True)], confidence),
        *chances([effect]),
    ]
    method = [
        f"The p-value is from {'' if effect.method[0].isupper() else 'a '}{effect.method}.",
        "The intervals hold the effects that the same test would not reject.",
        "Assumes that visitors were randomized one by one, and that each is counted once.",
        chance_method(),
        *filter(None, [effect.note]),
    ]
    return View(f"Two rates: control {control}, treatment {treatment}", findings, method)


def _rollout(result: CalcResult, earlier: tuple[float, float], naive: NaiveReadings) -> View:
    effect = result.effects[0]
    rates = zip(("Control", "Treatment"), earlier, result.rates, strict=True)
    cells = [
        [
            name,
            *(wording.amount(rate, rate=True) for rate in (before, after)),
            _points(after - before),
        ]
        for name, before, after in rates
    ]
    readings = [
        ["Difference-in-differences", _points(effect.estimate)],
        ["Before against after (misleading)", _points(naive.before_after)],
        ["Treatment against control (misleading)", _points(naive.treated_vs_control)],
    ]
    findings = [
        TextTable(["", "Before", "After", "Change"], cells),
        TextTable(["Reading", "Effect"], readings),
    ]
    method = ["Assumes that both groups would have changed by the same amount without the launch."]
    return View("A rollout, from four totals", findings, method)


def _points(change: float | None) -> str:
    return wording.amount(change, rate=True, signed=True)
