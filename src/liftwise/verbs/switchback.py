"""`switchback`: roll rows up to blocks, allow for carry-over, check and decide."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from liftwise import runs, wording
from liftwise.decisions.verdict import Goals, decide
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.randomized.switchbacks import checks
from liftwise.randomized.switchbacks.carryover import Horizon
from liftwise.randomized.switchbacks.design import (
    Allowance,
    load_blocks,
    when_alternating,
    while_switching,
)
from liftwise.randomized.switchbacks.effects import build_up, effects_of
from liftwise.randomized.switchbacks.model import Model, Series, sharpest
from liftwise.randomized.switchbacks.schedule import Schedule
from liftwise.randomized.switchbacks.terms import Term, time_terms
from liftwise.results import Check, Presumption
from liftwise.results.switchback import SwitchbackEffect, SwitchbackResult
from liftwise.specs.switchback import SwitchbackSpec
from liftwise.sql.expressions.metrics import find_metric
from liftwise.stats.arrays import divide
from liftwise.tables.assignment import Design
from liftwise.tables.blocks import Blocks, read_blocks, record_fates
from liftwise.tables.blocks.rows import TimedRows, load_rows


def analyse(spec: SwitchbackSpec, session: Session) -> SwitchbackResult:
    rows = load_rows(session.open(spec.data, spec), spec, Design(spec.arm, spec.control))
    arms, goals = rows.arms.labels, _goals(spec, [metric.name for metric in rows.metrics])
    runs.step("Rolling up to blocks")
    everything, allowance = load_blocks(rows, spec)
    blocks, schedule = while_switching(everything, arms)
    if allowance.lags and not schedule.can_measure(allowance.lags):
        raise InputError(
            f"`washout` reaches back {wording.counted(allowance.lags, 'block')}, and the arms "
            "too seldom stay on for longer. Leave `washout` at auto."
        )
    is_alternating = allowance.lags is None and not schedule.can_measure(1)
    if is_alternating:
        everything, allowance = when_alternating(rows, everything, allowance)
        blocks, schedule = while_switching(everything, arms)

    runs.step("Estimating the effect")
    terms = time_terms(blocks, schedule)
    balance, leaked = checks.covariate_balance(blocks, schedule, terms)
    models: dict[str, Model] = {}
    horizons: dict[str, Horizon] = {}
    effects: list[SwitchbackEffect] = []
    for outcome in blocks.outcomes:
        runs.stop_if_cancelled()
        name = outcome.metric.name
        models[name] = sharpest(Series(blocks, outcome, terms, leaked), schedule)
        horizons[name] = allowance.horizon(models[name])
        effects += effects_of(models[name], horizons[name], outcome, arms, spec.alpha)

    runs.step("Running the checks")
    primary = goals.primary
    trust = [
        *(
            _alternating(rows, blocks, schedule, terms, allowance)
            if is_alternating
            else _carryover(models, horizons, allowance)
        ),
        *checks.random_schedule(models[primary], horizons[primary], primary),
        *checks.missing_blocks(blocks, schedule, arms, spec.split),
        *(
            c
            for own in blocks.outcomes
            for c in checks.missing_values(blocks, schedule, terms, own)
        ),
        *checks.composition(blocks, schedule, terms),
        *balance,
        *checks.outliers(models),
    ]
    clock = blocks.clock
    return SwitchbackResult(
        spec=spec,
        verdict=decide(effects, trust, goals),
        effects=tuple(_annotated(goals.with_chance(effect), goals) for effect in effects),
        checks=tuple(trust),
        notes=tuple(record_fates(rows, blocks)),
        presumptions=_presumed(spec, blocks, allowance, horizons[primary], primary),
        control=arms[0],
        blocks=dict(zip(arms, np.bincount(blocks.arm).tolist(), strict=True)),
        markets=len(np.unique(blocks.market)),
        schedules=len(np.unique(schedule.groups)),
        block=clock.spell(clock.length),
        washout=clock.spell(allowance.washout) if allowance.washout else None,
        primary=primary,
        lower_is_better=tuple(goals.lower_is_better),
        metrics={metric.name: metric.meaning("block") for metric in rows.metrics},
        build_up=tuple(build_up(models[primary], horizons[primary], arms, spec.alpha)),
    )


def _goals(spec: SwitchbackSpec, names: Sequence[str]) -> Goals:
    return Goals(
        find_metric(spec.primary, names, "primary") if spec.primary else names[0],
        spec.alpha,
        [find_metric(name, names, "lower_is_better") for name in spec.lower_is_better],
        {find_metric(name, names, "guardrails"): loss for name, loss in spec.guardrails.items()},
    )


def _annotated(effect: SwitchbackEffect, goals: Goals) -> SwitchbackEffect:
    guardrail = goals.guardrail(effect) if effect.metric in goals.guardrails else None
    return replace(goals.with_chance(effect), guardrail=guardrail)


def _carryover(
    models: dict[str, Model], horizons: dict[str, Horizon], allowance: Allowance
) -> list[Check]:
    found = []
    for name, model in models.items():
        if allowance.lags is None:
            found += checks.carryover(model, horizons[name], name)
        else:
            found += checks.beyond_washout(model, allowance.lags, name)
    return found


def _alternating(
    rows: TimedRows, blocks: Blocks, schedule: Schedule, terms: Sequence[Term], allowance: Allowance
) -> list[Check]:
    """Whether the effect has settled shows in the change from the third quarter to the fourth."""
    if not allowance.washout:
        return [checks.alternating(metric.name, None) for metric in rows.metrics]
    clock, found = blocks.clock, []
    third, fourth = (
        while_switching(
            read_blocks(rows, clock, *np.multiply(ends, clock.length)), rows.arms.labels
        )[0]
        for ends in ((0.5, 0.75), (0.75, 1))
    )
    for early, late in zip(third.outcomes, fourth.outcomes, strict=True):
        change = divide(late.totals, late.sizes) - divide(early.totals, early.sizes)
        p = checks.p_moved(blocks, schedule, terms, change[:, None])
        found.append(checks.alternating(late.metric.name, p))
    return found


def _presumed(
    spec: SwitchbackSpec, blocks: Blocks, allowance: Allowance, horizon: Horizon, primary: str
) -> tuple[Presumption, ...]:
    if spec.washout != "auto" or not (horizon.lags or allowance.washout):
        return ()
    length = blocks.clock.spell(allowance.washout or horizon.far_lags * blocks.clock.length)
    evidence = "the carryover check shows how long it was seen to last"
    return (
        Presumption("washout", f"that the effect on {primary} lingers {length} at most", evidence),
    )
