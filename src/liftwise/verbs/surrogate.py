"""`surrogate`: learn the outcome on history, read out the test on it, and try it on past tests."""

import math
from dataclasses import replace
from itertools import zip_longest
from pathlib import PurePath
from typing import Any

from liftwise import wording
from liftwise.decisions.verdict import Goals, decide
from liftwise.io.session import Session
from liftwise.randomized import checks, covariates
from liftwise.randomized.inference import Inference, moment_order
from liftwise.randomized.sample_ratio import sample_ratio
from liftwise.randomized.summary import summarise
from liftwise.randomized.surrogates import predictor, scoring, signals, validation
from liftwise.randomized.surrogates.effects import read_effects
from liftwise.randomized.surrogates.predictor import Fitted, Line
from liftwise.results import Check
from liftwise.results.surrogate import Recalibration, SurrogateResult
from liftwise.specs.surrogate import SurrogateSpec
from liftwise.sql.expressions.metrics import find_metric
from liftwise.sql.source import Source
from liftwise.stats.arrays import divide, finite
from liftwise.tables import observations
from liftwise.tables.observations import Observations


def analyse(spec: SurrogateSpec, session: Session) -> SurrogateResult:
    # Every table is loaded and counted before anything is learned, so bad input is refused quickly.
    source = _open(session, spec, spec.history, "the history")
    history = observations.load_history(spec, source) if source else None
    events = _open(session, spec, spec.events, "the events")
    test = observations.load_test(spec, session.open(spec.data, spec), events)
    past = _past_tests(session, spec, history)
    name = (
        observations.find_outcome(spec, source).name
        if source
        else str(spec.outcome or spec.prediction)
    )
    lower = tuple(find_metric(given, [name], "lower_is_better") for given in spec.lower_is_better)
    test, by_rows, trust = _check_assignment(spec, test)
    known = signals.signals_of(history or test, allow_text=not spec.prediction)
    earlier = [*filter(None, [history]), *past.values()]
    *censuses, census = signals.take_censuses([*earlier, test], known)
    notes = [
        note
        for table, own in zip(earlier, censuses, strict=True)
        for note in signals.past_notes(table, own, known)
    ]

    learned_from = censuses.pop(0) if history else None
    if history and learned_from:
        fitted = predictor.fit(
            spec, history, signals.with_ranges(known, learned_from), learned_from
        )
    else:
        fitted = predictor.stated(test, known, spec.mse or 0.0)
    scorings = validation.bucketed_scorings([*past.values()], censuses, fitted.predictor)
    jobs = [(test, _scoring(test, fitted, by_rows)), *zip(past.values(), scorings, strict=True)]
    scored, *past_scored = scoring.score(jobs, fitted)

    inference, compared, buckets = Inference(spec.alpha), [], []
    for (label, table), work, sums in zip(past.items(), scorings, past_scored, strict=True):
        compared += validation.comparisons(
            label, table.units.arms, sums, inference, -1 if lower else 1
        )
        buckets += validation.buckets(label, table.units.arms, sums, work.edges, inference)
    is_rate, r2, error = fitted.is_rate and not test.is_summed, _r2(fitted, scored), fitted.error
    arms, method = test.units.arms, _method(fitted, test)
    effects = read_effects(
        arms[1:],
        scored.estimates(),
        spec.alpha,
        r2 or 0,
        metric=name,
        method=method,
        is_rate=is_rate,
    )

    covered, outside, base = fitted.predictor.signals, scored.sums["outside"], fitted.predictor.base
    trust.append(
        signals.missing_values(census, covered, scored.cells("blind"), bool(spec.prediction))
    )
    if learned_from:
        trust.append(signals.signal_range(census, outside, covered, learned_from.usable.sum()))
    trust.append(validation.surrogacy(compared, buckets, name, is_rate))
    predicted = f"predicted {name}" if spec.outcome else name
    goals = Goals(predicted, spec.alpha, [predicted] if lower else [])
    return SurrogateResult(
        spec=spec,
        verdict=decide([replace(effect, metric=predicted) for effect in effects], trust, goals),
        effects=effects,
        checks=tuple(trust),
        notes=tuple(dict.fromkeys([*test.units.notes, *_cluster_notes(test, fitted), *notes])),
        outcome=name,
        lower_is_better=lower,
        control=arms[0],
        units=dict(zip(arms, test.units.counts, strict=True)),
        r2=r2,
        mse=error.mse,
        rmse=math.sqrt(error.mse),
        error_correlation=finite(divide(error.shared, error.mse)) if test.is_grouped else None,
        signals=signals.coverage(census, outside, covered, learned_from),
        history=learned_from.size if learned_from else None,
        recalibration=Recalibration(**vars(base)) if history and isinstance(base, Line) else None,
        validation=tuple(compared),
        calibration=tuple(buckets),
        agreement=validation.agreement(compared),
    )


def _open(session: Session, spec: SurrogateSpec, data: Any, role: str) -> Source | None:
    return None if data is None else session.open(data, spec, role)


def _past_tests(
    session: Session, spec: SurrogateSpec, history: Observations | None
) -> dict[str, Observations]:
    tables, logs = spec.validation or {}, spec.validation_events or {}
    tests = {}
    for (name, data), in_order in zip_longest(tables.items(), logs.values()):
        unnamed = f"past test {name}" if len(tables) > 1 else "the past test"
        source = session.open(data, spec, unnamed if name.isdigit() else name)
        events = _open(session, spec, logs.get(name, in_order), "the events")
        label = PurePath(source.name).name if name.isdigit() else name
        label = f"{label} ({name})" if label in tests else label
        tests[label] = observations.load_past_test(spec, source, events, history)
    return tests


def _check_assignment(
    spec: SurrogateSpec, test: Observations
) -> tuple[Observations, bool, list[Check]]:
    """The test with only its usable covariates, whether rows may weigh them, and the checks."""
    units, (row_count,) = test.units, test.units.measures
    summary = summarise(units)
    balance, leaked = checks.covariate_balance(summary)
    trust = [
        sample_ratio(units, summary, spec.split),
        *checks.mixed_assignment(units),
        *checks.repeated_units(units),
        *balance,
    ]
    usable, notes = covariates.usable_covariates(units, summary, leaked)
    units = units.noting(*checks.stratum_notes(units, summary), *notes)
    units = replace(units, measures=(replace(row_count, features=usable),))
    by_rows = covariates.may_weigh_by_rows(summary.outcomes[row_count.name])
    return replace(test, units=units), by_rows, trust


def _scoring(test: Observations, fitted: Fitted, by_rows: bool) -> scoring.Scoring:
    units = test.units
    order = moment_order(units.counts, units.is_stratified, "auto")
    work = scoring.Scoring(fitted.predictor, len(units.arms), test.is_summed, order)
    return scoring.with_index(work, test, by_rows=by_rows) if units.features else work


def _r2(fitted: Fitted, scored: scoring.Scored) -> float | None:
    if fitted.r2 is not None:
        return fitted.r2
    explained = scored.prediction_variance
    return finite(divide(explained, explained + fitted.error.mse))


def _method(fitted: Fitted, test: Observations) -> str:
    base, known = fitted.predictor.base, fitted.predictor.signals
    if isinstance(base, Line):
        method = f"predicted by {known[0].name}"
    else:
        method = f"predicted from {wording.counted(len(known), 'signal')} ({base.describe(0)})"
    method += ", with its error added"
    if count := len(test.units.features):
        method += f"; CUPAC on {wording.counted(count, 'covariate')}"
    return method


def _cluster_notes(test: Observations, fitted: Fitted) -> list[str]:
    if not test.is_grouped or fitted.has_pairs:
        return []
    return [
        "No history shows how far the errors within one unit go together, so they are taken to "
        "be the same, which gives the widest interval."
    ]
