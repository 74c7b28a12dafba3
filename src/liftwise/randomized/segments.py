"""Effects within segments, and whether they really differ."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any

import numpy as np

from liftwise import wording
from liftwise.errors import InputError
from liftwise.randomized.adjustment import Prepared
from liftwise.randomized.cupac import Cut
from liftwise.randomized.effects import Case, Reader, with_adjusted_p
from liftwise.randomized.inference import Estimated, is_testable
from liftwise.randomized.requests import Grouped
from liftwise.randomized.summary import Survey
from liftwise.results import Effect
from liftwise.stats.arrays import divide
from liftwise.stats.counts import effects_differ_p
from liftwise.stats.multiple import benjamini_hochberg
from liftwise.tables.units import Measure, Segment

MOST_SEGMENTS = 1000
_MOST_CELLS = 500_000
_MOST_EFFECTS = 50_000

#: For each segment column: its cut, and the label of each code.
Segmentation = Mapping[Segment, tuple[Cut, Mapping[int, str]]]


def find_segments(survey: Survey) -> Segmentation:
    units, found = survey.units, {}
    for segment in units.segments:
        code, column = segment.code(units.engine), segment.column
        distinct = f"select distinct {column} from {units.sql} u limit {2 * MOST_SEGMENTS}"
        rows = units.engine.rows(f"select {code}, {column} from ({distinct}) s")
        labels = dict(sorted(rows, reverse=True))
        effects = len(labels) * len(units.measures) * (len(units.arms) - 1)
        cells = len(labels) * survey.counts.size
        if len(labels) > MOST_SEGMENTS or effects > _MOST_EFFECTS or cells > _MOST_CELLS:
            raise InputError(
                f"Column {wording.quoted(segment.name)} has too many values for `segments`. The "
                f"limits are {MOST_SEGMENTS:,} values, {_MOST_EFFECTS:,} effects, and "
                f"{_MOST_CELLS:,} groups of value, arm and stratum. Group its values first."
            )
        found[segment] = Cut(code, column), labels
    return found


def segment_effects(
    reader: Reader,
    prepared: Prepared,
    segments: Segmentation,
    moments: Mapping[tuple[str, Cut], Grouped],
) -> tuple[list[Effect], list[dict[str, Any]]]:
    """The effects, corrected together for false discoveries, and the tests that they differ."""
    units, effects, tests = prepared.survey.units, [], []
    for (segment, (cut, labels)), measure in product(segments.items(), units.measures):
        codes, by_code = moments[measure.name, cut].by_code(len(units.arms))
        values = sorted((labels[code], code, place) for place, code in enumerate(codes.tolist()))
        case = partial(Case, cut.of(measure), prepared.indexes[measure.name])
        found = reader.read(
            [case(by_code[place], (segment.column, code)) for _, code, place in values]
        )
        effects += [
            _within(effect, segment, label)
            for (label, _, _), each in zip(values, found, strict=True)
            for effect in each.effects
        ]
        tests += _heterogeneity(
            segment, measure, units.arms[1:], [each.estimated for each in found]
        )
    return with_adjusted_p(effects, benjamini_hochberg), tests


def _within(effect: Effect, segment: Segment, label: str) -> Effect:
    details = {**effect.details, "column": segment.name, "value": label}
    return replace(effect, segment=f"{segment.name}={label}", details=details)


def _heterogeneity(
    segment: Segment, measure: Measure, arms: Sequence[str], found: Sequence[Estimated]
) -> list[dict[str, Any]]:
    """Absolute effects differ whenever baselines do, so the lifts are tested as well."""
    rows = []
    for each in found:
        absolute, lifts = each.adjusted, np.nan_to_num(each.adjusted.lift)
        errors = [
            np.maximum(one.se, (one.pooled or one).se) * is_testable(each.raw)
            for one in (absolute, absolute.beyond_lift(lifts))
        ]
        lift_error = divide(errors[1], np.abs(absolute.baseline), otherwise=0.0)
        rows.append([absolute.effect, errors[0], lifts, lift_error, np.asarray(absolute.df)])
    effect, error, lift, lift_error, df = np.transpose(rows, (1, 2, 0))
    return [
        {
            "column": segment.name,
            "metric": measure.name,
            "arm": arm,
            "p_value": effects_differ_p(effect[place], error[place], df[place]),
            "lift_p_value": effects_differ_p(lift[place], lift_error[place], df[place]),
        }
        for place, arm in enumerate(arms)
    ]
