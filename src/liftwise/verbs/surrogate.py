"""`surrogate`: learn the outcome on history, read out the test on it, and try it on past tests."""

from dataclasses import replace
from pathlib import PurePath
from typing import Any

import numpy as np

from liftwise import wording
from liftwise.decisions.verdict import Goals, decide
from liftwise.io.session import Session
from liftwise.randomized import checks
from liftwise.randomized.inference import Inference, moment_order
from liftwise.randomized.sample_ratio import sample_ratio
from liftwise.randomized.summary import take_survey
from liftwise.randomized.surrogates import predictor, signals
from liftwise.randomized.surrogates.effects import read_effects
from liftwise.randomized.surrogates.predictor import Fitted, Line
from liftwise.randomized.surrogates.scoring import Scored, Scoring, with_index
from liftwise.randomized.surrogates.signals import Census
from liftwise.randomized.surrogates.validation import Validation, surrogacy, validate
from liftwise.results import Check, Effect, Result
from liftwise.specs.surrogate import SurrogateSpec
from liftwise.sql.expressions.metrics import find_metric
from liftwise.sql.table import Source
from liftwise.stats.arrays import divide, finite
from liftwise.tables import observations as cases
from liftwise.tables.observations import Cases
from liftwise.verbs.ab import stratum_notes


def analyse(spec: SurrogateSpec) -> Result:
    with Session(spec) as session:
        # Every table is loaded before anything is learned, so that bad input is refused quickly.
        source = None if spec.history is None else session.open(spec.history, "the history")
        history = cases.load_history(spec, source) if source else None
        test = cases.load_test(spec, session.open(spec.data), _events(session, spec.events))
        past_tests = _past_tests(session, spec, history)
        name = cases.find_outcome(spec, source).name if source else spec.outcome or spec.prediction
        lower = [find_metric(each, [str(name)], "lower_is_better") for each in spec.lower_is_better]
        test, by_rows, found = _check_assignment(spec, test)

        fitted, learned_from, notes = _fit(spec, test, history)
        known = fitted.predictor.signals
        census = signals.take_census(test, known)
        scored = _score(test, fitted, by_rows=by_rows)
        validation = Validation()
        for label, past in past_tests:
            counts = signals.take_census(past, known)
            notes += signals.past_notes(past, counts, known)
            inference, direction = Inference(spec.alpha), -1 if lower else 1
            validation += validate(label, past, counts, fitted, inference, direction)

    is_rate, r2 = fitted.is_rate and not test.is_summed, _r2(fitted, scored)
    method = _method(fitted, test)
    template = Effect(
        metric=str(name), arm="", method=method, n_control=0, n_treated=0, is_rate=is_rate
    )
    effects = read_effects(template, test.units.arms[1:], scored.estimates(), spec.alpha, r2 or 0)
    found.append(_missing_values(spec, census, fitted, scored))
    if learned_from:
        found.append(signals.signal_range(census, known, learned_from.cases.sum()))
    found.append(surrogacy(validation, str(name), is_rate))
    predicted = f"predicted {name}" if spec.outcome else str(name)
    goals = Goals(predicted, spec.alpha, [predicted] if lower else [])
    return Result(
        spec=spec,
        verdict=decide([replace(each, metric=predicted) for each in effects], found, goals),
        effects=tuple(effects),
        checks=tuple(found),
        details={"outcome": name, "lower_is_better": lower, "r2": r2}
        | _details(test, census, fitted, learned_from, validation)
        | {"naive": [{"arm": each.arm, **each.details["naive"]} for each in effects]},
        notes=tuple(dict.fromkeys([*test.units.notes, *_cluster_notes(test, fitted), *notes])),
        queries=tuple(session.queries),
    )


def _events(session: Session, data: Any) -> Source | None:
    return None if data is None else session.open(data, "the events")


def _past_tests(
    session: Session, spec: SurrogateSpec, history: Cases | None
) -> list[tuple[str, Cases]]:
    tables, logs = spec.validation or {}, list((spec.validation_events or {}).items())
    found: list[tuple[str, Cases]] = []
    for place, (name, data) in enumerate(tables.items()):
        unnamed = f"past test {name}" if len(tables) > 1 else "the past test"
        source = session.open(data, unnamed if name.isdigit() else name)
        events = _events(session, dict(logs).get(name, logs[place][1]) if logs else None)
        label = PurePath(source.name).name if name.isdigit() else name
        label += f" ({name})" * any(label == taken for taken, _ in found)
        found.append((label, cases.load_past_test(spec, source, events, history)))
    return found


def _check_assignment(spec: SurrogateSpec, test: Cases) -> tuple[Cases, bool, list[Check]]:
    """The test with only its sound covariates, whether its rows a unit are even, and the checks."""
    survey = take_survey(test.units, lambda _: [])
    units = test.units.noting(*stratum_notes(survey))
    balance, leaked = checks.covariate_balance(survey)
    found = [
        sample_ratio(survey, spec.split),
        *checks.mixed_assignment(units),
        *checks.repeated_units(units),
        *balance,
    ]
    sound = tuple(each for each in units.features if each not in leaked and survey.varies(each))
    if idle := [each.name for each in units.features if each not in (*sound, *leaked)]:
        units = units.noting(f"Not used, as constant or empty: {wording.examples(idle, most=5)}.")
    row_count = units.measures[0]
    units = replace(units, measures=(replace(row_count, features=sound),))
    return replace(test, units=units), checks.is_balanced(survey.outcome(row_count)), found


def _fit(
    spec: SurrogateSpec, test: Cases, history: Cases | None
) -> tuple[Fitted, Census | None, list[str]]:
    if history is None:
        return predictor.stated(test, spec.mse or 0.0), None, []
    known, census = signals.survey_history(history, allow_text=not spec.prediction)
    notes = signals.past_notes(history, census, known)
    return predictor.fit(spec, history, known, census), census, notes


def _score(test: Cases, fitted: Fitted, *, by_rows: bool) -> Scored:
    units = test.units
    order = moment_order(units.counts, units.is_stratified, "auto")
    scoring = Scoring(fitted.predictor, test.is_summed, order)
    if units.features:
        scoring = with_index(scoring, test, by_rows=by_rows)
    return Scored.of(test, scoring, fitted.error)


def _r2(fitted: Fitted, scored: Scored) -> float | None:
    if fitted.r2 is not None:
        return fitted.r2
    explained = scored.prediction_variance
    return finite(divide(explained, explained + fitted.error.mse))


def _method(fitted: Fitted, test: Cases) -> str:
    base, known = fitted.predictor.base, fitted.predictor.signals
    if isinstance(base, Line):
        how = f"predicted by {known[0].name}"
    else:
        how = f"predicted from {wording.counted(len(known), 'signal')} ({base.describe(0)})"
    covariates = wording.counted(len(test.units.features), "covariate")
    return f"{how}, with its error added" + f"; CUPAC on {covariates}" * bool(test.units.features)


def _missing_values(spec: SurrogateSpec, census: Census, fitted: Fitted, scored: Scored) -> Check:
    gaps = signals.gaps(census, fitted.predictor.signals)
    if not gaps:
        return Check("missing_values", "pass", "No signal is missing in the test.")
    blind = scored.cells("blind")
    if spec.prediction:
        fate = "Those rows are left out."
    elif blind.mean[..., 0].any():
        fate = "History has no such gaps, so its mean stands in; fill in zeros if those are meant."
    else:
        fate = "They are kept, and predicted as history's rows with the same gaps were."
    if checks.is_balanced(blind):
        return Check("missing_values", "warn", f"Rows lack {gaps}. {fate}")
    return Check("missing_values", "fail", f"Rows lack {gaps}, more often in one arm. {fate}")


def _cluster_notes(test: Cases, fitted: Fitted) -> list[str]:
    if not test.is_grouped or fitted.has_pairs:
        return []
    return [
        "No history shows how far the errors within one unit go together, so they are taken to "
        "be the same, which gives the widest interval."
    ]


def _details(
    test: Cases, census: Census, fitted: Fitted, history: Census | None, validation: Validation
) -> dict[str, Any]:
    error, base = fitted.error, fitted.predictor.base
    described = [
        {
            "name": signal.name,
            "history_range": [signal.low, signal.high] if signal.levels is None else None,
            "missing_in_history": int(history.missing[0, place]) if history else None,
            "missing_in_test": int(census.missing[:, place].sum()),
            "outside_history": int(census.outside[:, place].sum()),
        }
        for place, signal in enumerate(fitted.predictor.signals)
    ]
    return {
        "mse": error.mse,
        "rmse": float(np.sqrt(error.mse)),
        "error_correlation": finite(divide(error.shared, error.mse)) if test.is_grouped else None,
        "control": test.units.arms[0],
        "units": dict(zip(test.units.arms, test.units.counts, strict=True)),
        "signals": described,
        "history": history
        and {"rows": int(history.cases.sum()), "without_outcome": history.without_outcome},
        "recalibration": vars(base) if history and isinstance(base, Line) else None,
        "validation": list(validation.comparisons),
        "calibration": list(validation.buckets),
        "agreement": validation.agreement,
    }
