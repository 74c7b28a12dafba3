"""Every effect of a test: overall, beside plain CUPED, within segments and day by day."""

from collections.abc import Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any

from liftwise.randomized.adjustment import Prepared
from liftwise.randomized.bootstrap import DEFAULT_DRAWS, bootstrap_cut, resample
from liftwise.randomized.cupac import Cut
from liftwise.randomized.cuped import Index
from liftwise.randomized.effects import Case, Reader, with_adjusted_p
from liftwise.randomized.segments import find_segments, segment_effects
from liftwise.results import Effect, Reading
from liftwise.specs.ab import AbSpec
from liftwise.stats.multiple import holm


def measure_effects(
    reader: Reader, prepared: Prepared, spec: AbSpec
) -> tuple[list[Effect], dict[str, Any]]:
    """The effects, and the details that go with them."""
    survey, draws = prepared.survey, spec.draws or DEFAULT_DRAWS
    arms, segments = len(survey.units.arms), find_segments(survey)
    buckets = [bootstrap_cut(survey, draws)] if spec.interval == "bootstrap" else []
    moments = prepared.reduce([Cut(), *buckets, *(cut for cut, _ in segments.values())])

    cases = []
    for measure in survey.units.measures:
        case = Case(
            measure, prepared.indexes[measure.name], moments[measure.name, Cut()].cells(arms)
        )
        for cut in buckets:
            parts = moments[measure.name, cut]
            case = replace(case, resample=partial(resample, parts, arms, draws, spec.seed))
        cases.append(case)
    overall = [
        each for found in reader.read(cases) for each in with_adjusted_p(found.effects, holm)
    ]
    within, tests = segment_effects(reader, prepared, segments, moments)
    details = {"segments": tests, "by_day": _by_day(reader, prepared)}
    return [*_beside_cuped(overall, reader, prepared), *within], details


def _beside_cuped(effects: Sequence[Effect], reader: Reader, prepared: Prepared) -> list[Effect]:
    survey = prepared.survey
    cases = [
        Case(measure, index, survey.cells(prepared.block(measure, index)))
        for measure in survey.units.measures
        if (index := prepared.plain.get(measure.name))
    ]
    plain = {
        (each.metric, each.arm): {"cuped": _entry(each, "method", "variance_reduction")}
        for found in reader.read(cases)
        for each in found.effects
    }
    return [
        replace(each, details={**each.details, **plain[each.metric, each.arm]})
        if (each.metric, each.arm) in plain
        else each
        for each in effects
    ]


def _by_day(reader: Reader, prepared: Prepared) -> list[dict[str, Any]]:
    survey = prepared.survey
    days = survey.units.daily
    cases = [Case(day, Index(), survey.cells(prepared.block(day, Index()))) for day in days]
    return [
        _entry(effect, "metric", "arm")
        | dict(zip(("day", "last_day"), day.days or (), strict=True))
        for day, found in zip(days, reader.read(cases), strict=True)
        for effect in found.effects
    ]


def _entry(effect: Effect, *names: str) -> dict[str, Any]:
    """An effect's reading and the fields named, for `details`."""
    return {
        name: getattr(effect, name) for name in (*names, *(each.name for each in fields(Reading)))
    }
