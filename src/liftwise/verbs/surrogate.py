"""`surrogate`: learn the outcome on history, read out the test on it, and try it on past tests."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from pathlib import PurePath
from typing import Any

from liftwise import wording
from liftwise.decisions.verdict import Goals, decide
from liftwise.io.session import Session
from liftwise.randomized import attrition, checks, covariates
from liftwise.randomized.inference import Inference, moment_order
from liftwise.randomized.sample_ratio import sample_ratio
from liftwise.randomized.summary import summarise
from liftwise.randomized.surrogates import predictor, scoring, signals, validation
from liftwise.randomized.surrogates.effects import read_effects
from liftwise.randomized.surrogates.pooled_bias import PastBias
from liftwise.randomized.surrogates.predictor import Fitted, Line
from liftwise.results import Check
from liftwise.results.surrogate import Recalibration, SurrogateResult
from liftwise.specs.surrogate import SurrogateSpec
from liftwise.sql.expressions.metrics import find_metric
from liftwise.sql.source import Source
from liftwise.stats.arrays import divide, finite
from liftwise.tables import observations
from liftwise.tables.observations import Observations


@dataclass(frozen=True)
class _Tables:
    #: The outcome's name.
    outcome: str
    test: Observations
    history: Observations | None
    #: The finished tests, by their labels.
    past: Mapping[str, Observations]


@dataclass(frozen=True)
class _Censuses:
    test: signals.Census
    history: signals.Census | None
    past: Sequence[signals.Census]
    #: What was left out of history and the past tests, or is missing there.
    notes: Sequence[str]


def analyse(spec: SurrogateSpec, session: Session) -> SurrogateResult:
    # Every table is loaded and counted before anything is learned, so bad input is refused quickly.
    tables = _load(spec, session)
    name = tables.outcome
    lower = tuple(find_metric(given, [name], "lower_is_better") for given in spec.lower_is_better)
    test, trust = _check_assignment(spec, tables.test)
    known = signals.signals_of(tables.history or test, allow_text=not spec.prediction)
    censuses = _count(tables, known)

    if tables.history and censuses.history:
        fitted = predictor.fit(spec, tables.history, known, censuses.history)
    else:
        fitted = predictor.stated(test, known, spec.mse or 0.0)
    past = list(tables.past.values())
    scorings = validation.bucketed_scorings(past, censuses.past, fitted.predictor)
    jobs = [(test, _scoring(test, fitted)), *zip(past, scorings, strict=True)]
    scored, *past_scored = scoring.score(jobs, fitted)

    inference, compared, buckets = Inference(spec.alpha), [], []
    for label, table, sums in zip(tables.past, past, past_scored, strict=True):
        compared += validation.comparisons(label, table.units.arms, sums, inference, bool(lower))
        buckets += validation.buckets(label, table.units.arms, sums, inference)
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
    pooled = None
    if bias := PastBias.of(past_scored):
        pooled, pairs = bias.summary(), zip(effects, bias.validated(scored, inference), strict=True)
        effects = tuple(replace(effect, validated=reading) for effect, reading in pairs)
    trust += _check_signals(spec, censuses, fitted, scored)
    trust.append(validation.surrogacy(compared, buckets, pooled, name, is_rate))

    predicted, base = f"predicted {name}" if spec.outcome else name, fitted.predictor.base
    goals = Goals(predicted, spec.alpha, [predicted, name] if lower else [])
    notes = [*test.units.notes, *_cluster_notes(test, fitted), *censuses.notes]
    return SurrogateResult(
        spec=spec,
        verdict=decide([replace(effect, metric=predicted) for effect in effects], trust, goals),
        effects=tuple(map(goals.with_chance, effects)),
        checks=tuple(trust),
        notes=tuple(dict.fromkeys(notes)),
        outcome=name,
        lower_is_better=lower,
        control=arms[0],
        units=dict(zip(arms, test.units.counts, strict=True)),
        r2=r2,
        mse=error.mse,
        rmse=math.sqrt(error.mse),
        error_correlation=finite(divide(error.shared, error.mse)) if test.is_grouped else None,
        signals=signals.coverage(
            censuses.test, scored.sums["outside"], fitted.predictor.signals, censuses.history
        ),
        history=censuses.history.size if censuses.history else None,
        recalibration=Recalibration(**vars(base))
        if tables.history and isinstance(base, Line)
        else None,
        validation=tuple(compared),
        calibration=tuple(buckets),
        agreement=validation.agreement(compared),
        pooled_bias=pooled,
    )


def _load(spec: SurrogateSpec, session: Session) -> _Tables:
    source = _open(session, spec, spec.history, "the history")
    history = observations.load_history(spec, source) if source else None
    events = _open(session, spec, spec.events, "the events")
    test = observations.load_test(spec, session.open(spec.data, spec), events)
    name = (
        observations.find_outcome(spec, source).name if source else spec.outcome or spec.prediction
    )
    return _Tables(str(name), test, history, _past_tests(session, spec, history))


def _count(tables: _Tables, known: Sequence[signals.Signal]) -> _Censuses:
    earlier = [*filter(None, [tables.history]), *tables.past.values()]
    *censuses, test = signals.take_censuses([*earlier, tables.test], known)
    pairs = zip(earlier, censuses, strict=True)
    notes = [note for table, census in pairs for note in signals.past_notes(table, census, known)]
    return _Censuses(test, censuses.pop(0) if tables.history else None, censuses, notes)


def _check_signals(
    spec: SurrogateSpec, censuses: _Censuses, fitted: Fitted, scored: scoring.Scored
) -> Iterator[Check]:
    census, known = censuses.test, fitted.predictor.signals
    yield signals.missing_values(census, known, scored.cells("blind"), bool(spec.prediction))
    if censuses.history:
        yield signals.signal_range(
            census, scored.sums["outside"], known, censuses.history.size.rows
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


def _check_assignment(spec: SurrogateSpec, test: Observations) -> tuple[Observations, list[Check]]:
    """The test with only its usable covariates, and the checks."""
    units, (row_count,) = test.units, test.units.measures
    summary = summarise(units)
    balance, leaked = checks.covariate_balance(summary)
    trust = [
        sample_ratio(units, summary, spec.split),
        *attrition.exclusions(units, spec.split),
        *attrition.mixed_assignment(units),
        *checks.repeated_units(units),
        *balance,
    ]
    usable, notes = covariates.usable_covariates(units, summary, leaked)
    units = units.noting(*checks.stratum_notes(units, summary), *notes)
    units = replace(units, measures=(replace(row_count, features=usable),))
    return replace(test, units=units), trust


def _scoring(test: Observations, fitted: Fitted) -> scoring.Scoring:
    units = test.units
    order = moment_order(units.counts, units.is_stratified, "auto")
    work = scoring.Scoring(fitted.predictor, len(units.arms), test.is_summed, order)
    return scoring.with_index(work, test) if units.features else work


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
