"""Checks a test against the others that its units were in at the same time."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from liftwise import runs, wording
from liftwise.io.session import Session
from liftwise.project.checksums import digest, mentioned
from liftwise.project.logs import Logs, is_from_logs
from liftwise.project.standing import Standing, key_of, longest_window
from liftwise.project.survey import Survey
from liftwise.results import Check
from liftwise.specs.ab import AbSpec
from liftwise.sql.clocks import load_log
from liftwise.sql.executor import fetch, hold_shared
from liftwise.sql.requests import Aggregates, Relation
from liftwise.sql.source import Selection
from liftwise.sql.table import Kind
from liftwise.stats.arrays import Array
from liftwise.stats.counts import ALARM
from liftwise.stats.overlap import independence_p, interaction_p
from liftwise.tables.bounds import day_after, day_before
from liftwise.tables.coverage import Coverage
from liftwise.tables.exposures import EXPOSED
from liftwise.tables.units import ARM, STRATUM, UNIT_ID, Measure, UnitTable

_FEWEST_SHARED = 20


@dataclass(frozen=True)
class Rivals:
    """The tests of one exposure log that ran beside a test."""

    #: A plan that reads that log.
    spec: AbSpec
    #: Their names in the project or else in the log, by their key in it.
    names: Mapping[str, str]
    #: No exposure of theirs that matters is outside this span.
    span: tuple[int, int]
    #: As in `Basis.rivals`.
    checksums: Sequence[tuple[str, int, str]]


@dataclass(frozen=True)
class Beside:
    """What a test is checked against, and how strictly."""

    rivals: Sequence[Rivals]
    #: In the whole project: each pair of tests, seen from either side.
    comparisons: int
    alpha: float


@dataclass(frozen=True)
class Overlap:
    test: str
    units: int
    independence_p: float
    interaction_p: float | None


def find_rivals(standings: Mapping[str, Standing], logs: Logs) -> dict[str, list[Rivals]]:
    """For each test from logs. Experiments that have no plan can disturb it too."""
    specs = {name: own.spec for name, own in standings.items() if is_from_logs(own.spec)}
    places = {name: (logs.exposures(spec), _arms(spec)) for name, spec in specs.items()}
    # Of several plans for one experiment, that with its name stands for it.
    in_order = sorted(specs, key=lambda name: name.lower() == key_of(specs[name]))
    planned = {(places[name][0], key_of(specs[name])): name for name in in_order}
    readers = {place: specs[name] for name, place in places.items()}
    spans = {
        place: _spans(logs.survey(place[0]), longest_window(spec) or 0)
        for place, spec in readers.items()
    }
    rivals = defaultdict(list)
    for name, spec in specs.items():
        start, stop = standings[name].span or (0, 0)
        own = places[name][0]
        for (log, arms), reader in readers.items():
            beside = {
                key: first
                for key, (first, last) in spans[log, arms].items()
                if first < stop and start < last and (log, key) != (own, key_of(spec))
                # An extract of a log holds the same test, and no rival.
                if (key or planned[log, key].lower()) != (key_of(spec) or name.lower())
            }
            if beside and log.source.engine is own.source.engine and log.unit == own.unit:
                survey = logs.survey(log)
                names = {key: planned.get((log, key), survey.names[key]) for key in beside}
                columns = mentioned(log.source, {"arms": arms}) | {log.unit}
                checksums = [
                    (names[key], first, digest(survey.checksum(key, columns, first, stop)))
                    for key, first in beside.items()
                ]
                rivals[name].append(Rivals(reader, names, (min(beside.values()), stop), checksums))
    return rivals


def with_rivals(standing: Standing, rivals: Sequence[Rivals]) -> Standing:
    """A test's checks depend on their exposures too, which may arrive late."""
    checksums = tuple(sorted(own for log in rivals for own in log.checksums))
    return replace(standing, inputs=standing.inputs and replace(standing.inputs, rivals=checksums))


def _spans(survey: Survey, window: int) -> dict[str, tuple[int, int]]:
    """From each test's first exposure until its last window closes."""
    days = {key: survey.days(key) for key in survey.slices}
    return {key: (own[0].first, Coverage.of(own).last + window) for key, own in days.items() if own}


def _arms(spec: AbSpec) -> tuple[str, ...]:
    return (spec.arm,) if isinstance(spec.arm, str) else tuple(spec.arm)


def overlaps(
    session: Session, spec: AbSpec, units: UnitTable, primary: str | None, rivals: Sequence[Rivals]
) -> Iterator[Overlap]:
    """Without a `primary` metric, only the assignments are compared."""
    runs.step("Comparing tests that overlap")
    measures = [m for m in units.measures if m.name == primary and m.metric.form != "quantile"]
    for log in rivals:
        cells = defaultdict(list)
        for test, *row in fetch(_cells(session, spec, units, measures, log)):
            if test in log.names:
                cells[test].append(row)
        for test, rows in sorted(cells.items()):
            counts, *sums = _as_arrays(rows, len(units.arms))
            is_comparable = len(counts) > 1 and np.count_nonzero(counts.sum((0, 1))) > 1
            if is_comparable and counts.sum() >= _FEWEST_SHARED:
                interaction = interaction_p(*sums) if sums else None
                yield Overlap(
                    log.names[test], int(counts.sum()), independence_p(counts), interaction
                )


def _cells(
    session: Session, spec: AbSpec, units: UnitTable, measures: Sequence[Measure], log: Rivals
) -> Aggregates:
    """Sums by (other test, its arm, this test's stratum and arm)."""
    columns = {"stratum": STRATUM if units.is_stratified else "0", "arm": ARM}
    sums = ["count(*)"]
    for measure in measures:
        has_value = f"case when {measure.numerator} is not null then"
        columns |= {"y": measure.numerator, "d": f"{has_value} {measure.denominator or '1.0'} end"}
        sums += ["count(y)", "sum(y)", "sum(d)", "sum(y * y)", "sum(y * d)", "sum(d * d)"]
    others, is_integer = _exposures(session, log)
    own = session.open(spec.data, spec)
    unit = own.find(str(spec.unit), "unit")
    ids = [f"u.{UNIT_ID}", "other_unit"]
    if not (is_integer and own.read(Selection(labels=[unit])).labels[unit].kind is Kind.INTEGER):
        ids = list(map(units.dialect.text, ids))
    window = longest_window(spec)
    in_time = f" where other_time < {EXPOSED} + {window}" if window else ""
    kept = ", ".join(f"min({sql}) as {name}" for name, sql in columns.items())
    # A unit that was in several arms of the other test is in none.
    shared = units.query(
        f"select other_test, min(other_arm) as rival_arm, {kept} "
        f"from {others.sql} o join {units.sql} u on {ids[0]} = {ids[1]}{in_time} "
        f"group by other_test, {UNIT_ID} having min(other_arm) = max(other_arm)"
    )
    return Aggregates(shared, sums, by=["other_test", "rival_arm", "stratum", "arm"])


def _exposures(session: Session, log: Rivals) -> tuple[Relation, bool]:
    """The rivals' rows, and whether their ids are integers."""
    spec = log.spec
    source = session.open(spec.data, spec)
    unit, time = source.find(str(spec.unit), "unit"), source.find(str(spec.time), "time")
    arms = [source.find(name, "arm") for name in _arms(spec)]
    tests = [
        source.find(name, "experiment_column") for name in filter(None, [spec.experiment_column])
    ]
    selection = Selection(labels=[unit, *arms, *tests], times=[time])
    source = source.within(time, day_before(log.span[0]), day_after(log.span[1]))
    table, [(rows,)] = load_log(source, selection, time, lambda own: Aggregates(own, ["count(*)"]))
    is_integer = table.labels[unit].kind is Kind.INTEGER
    arm = " || '/' || ".join(f"lower({table.label(name)})" for name in arms)
    columns = {
        "other_unit": table.labels[unit].sql if is_integer else table.label(unit),
        "other_time": table.instant(time),
        "other_test": f"lower({table.label(tests[0])})" if tests else "''",
        # Arms need only be told apart, and numbers are quicker to compare.
        "other_arm": f"case when ({arm}) is not null then {table.dialect.key([arm])} end",
    }
    in_span = f"other_time >= {log.span[0]} and other_time < {log.span[1]}"
    others = hold_shared(table.select(columns), "other_unit", rows * len(columns))
    return others.where(in_span), is_integer


def _as_arrays(rows: Sequence[Sequence[object]], arms: int) -> Array:
    """Each sum by (the other test's arm, stratum, arm)."""
    labels, strata, own, *sums = zip(*rows, strict=True)
    other, stratum = (np.unique(keys, return_inverse=True)[1] for keys in (labels, strata))
    arrays = np.zeros((len(sums), other.max() + 1, stratum.max() + 1, arms))
    arrays[:, other, stratum, np.array(own, int)] = np.nan_to_num(np.array(sums, float))
    return arrays


def overlap_checks(found: Sequence[Overlap], comparisons: int, alpha: float) -> list[Check]:
    """With Bonferroni's correction for all the `comparisons`."""
    if not found:
        return []
    p = min(1.0, comparisons * min(overlap.independence_p for overlap in found))
    tests = wording.examples(dict.fromkeys(overlap.test for overlap in found))
    checks = [Check("independence", "pass", f"Its arms are independent of those of {tests}.", p)]
    if names := [o.test for o in found if comparisons * o.independence_p < ALARM]:
        checks = [_dependence([*dict.fromkeys(names)], p)]
    p_values = {o.test: comparisons * o.interaction_p for o in found if o.interaction_p is not None}
    if names := [test for test, p in p_values.items() if p < alpha]:
        message = (
            f"The effect depends on a unit's arm in {wording.examples(names)}. The lift here is "
            "the average over those arms, and will be another once one of them ships."
        )
        checks.append(Check("interaction", "warn", message, min(p_values.values())))
    elif p_values:
        message = f"The effect is alike in each arm of {wording.examples(p_values)}."
        checks.append(Check("interaction", "pass", message, min(1.0, *p_values.values())))
    return checks


def _dependence(tests: Sequence[str], p: float) -> Check:
    message = (
        f"A unit's arm here goes with its arm in {wording.examples(tests)}, so the tests' effects "
        "are mixed together. Do they share the salt of their hash? Assign afresh, and start again."
    )
    return Check("independence", "fail", message, p)
