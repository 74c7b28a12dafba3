"""The lifts that a project's finished tests give to `review`."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from liftwise import wording
from liftwise.decisions.verdict import Goals
from liftwise.errors import InputError
from liftwise.io.history import History, Stored
from liftwise.results import Effect, Result
from liftwise.results.ab import AbEffect, AbResult
from liftwise.results.review import PastLift
from liftwise.specs.project import RESULTS, TESTS, Project, TestFile, read_test, tokens


@dataclass(frozen=True)
class PastTest:
    file: TestFile
    stored: Stored


def stored_tests(project: Project) -> tuple[list[PastTest], list[str]]:
    """Each test that has a result, and notes on what cannot be reviewed."""
    tests, damaged, paths = [], [], project.test_paths()
    for name, path in paths.items():
        with suppress(InputError):  # which `update` reports
            history = History(project.folder, name)
            if stored := history.current():
                tests.append(PastTest(read_test(path), stored))
            damaged += history.damaged
    if not tests:
        raise InputError(f"{project.folder} has no stored results yet. Run: liftwise update")
    for test in tests:
        require_shipped_arm(test.file, test.stored.result)
    counted = {test.file.name for test in tests if is_evidence(test.stored)}
    folders = {path.name for path in (project.folder / RESULTS).glob("[!.]*/")}
    left_out = {
        "not finished, or not to be trusted": sorted(paths.keys() - counted),
        "a second reading of an experiment": sorted(_second_readings(tests)),
        "without a plan": sorted(folders - paths.keys()),
        "damaged": damaged,
    }
    return tests, [
        f"Left out, as {why}: {wording.examples(names)}."
        for why, names in left_out.items()
        if names
    ]


def is_evidence(stored: Stored) -> bool:
    """A test that was stopped on a lucky day would count only once it has finished."""
    is_trusted = stored.result.verdict.decision != "untrustworthy"
    return stored.entry.state == "finished" and is_trusted and bool(stored.result.effects)


def past_lifts(tests: Sequence[PastTest]) -> list[PastLift]:
    """A metric that tests define in different ways is as many metrics."""
    repeats = _second_readings(tests)
    lifts = [
        (_definition(test.stored, lift.metric), lift)
        for test in tests
        if is_evidence(test.stored) and test.file.name not in repeats
        for lift in _lifts(test)
    ]
    spelling = {tokens(text): text for text, _ in lifts}
    lifts = [(spelling[tokens(text)], lift) for text, lift in lifts]
    usual: dict[str, str] = {}
    for (name, text), _ in Counter((lift.metric, text) for text, lift in lifts).most_common():
        usual.setdefault(name, text)
    named = [
        lift if text == usual[lift.metric] else replace(lift, metric=text) for text, lift in lifts
    ]
    decides = Counter(goals_of(test.stored.result).primary for test in tests)
    measured = Counter(lift.metric for lift in named)
    return sorted(named, key=lambda lift: (-measured[lift.metric], -decides[lift.metric]))


def _second_readings(tests: Sequence[PastTest]) -> set[str]:
    """Plans that look again at an experiment, or at a part of it, would count its gain twice."""
    plans = {test.file.name: test.stored.entry.plan for test in tests if is_evidence(test.stored)}
    experiments = {
        name: wording.folded(plan["experiment"])
        for name, plan in plans.items()
        if "experiment" in plan
    }

    def rank(name: str) -> tuple[bool, bool, str]:
        return experiments[name] != wording.folded(name), "where" in plans[name], name

    seen, repeats = set[object](), set[str]()
    for name in sorted(experiments, key=rank):
        experiment, where = (
            (str(plans[name].get("data")), experiments[name]),
            plans[name].get("where"),
        )
        if {(experiment, None), (experiment, where)} & seen:
            repeats.add(name)
        seen.add((experiment, where))
    return repeats


def _definition(stored: Stored, metric: str) -> str:
    texts = stored.entry.plan.get("metrics") or stored.entry.plan.get("metric") or []
    texts = [texts] if isinstance(texts, str) else texts
    own = [text for text in texts if text.partition("=")[0].strip() == metric]
    return " ".join(own[0].split()) if own else metric


def _lifts(test: PastTest) -> Iterator[PastLift]:
    result, goals = test.stored.result, goals_of(test.stored.result)
    void = {check.metric for check in result.checks if check.status == "fail"}
    shipped = _shipped_arms(test)
    for effect in map(_of_all_units, result.effects):
        se = lift_error(effect)
        if effect.segment is None and effect.metric not in void and se and effect.lift is not None:
            yield PastLift(
                test=test.file.name,
                arm=effect.arm,
                metric=effect.metric,
                lift=effect.lift,
                se=se,
                shipped=effect.arm in shipped,
                lower_is_better=goals.direction(effect) < 0,
                won=goals.is_significant(effect) and goals.gain(effect) > 0,
            )


def _of_all_units(effect: Effect) -> Effect:
    """Under a trigger, only the lift over all units can be set beside other tests', or added up."""
    overall = effect.overall if isinstance(effect, AbEffect) else None
    if not overall:
        return effect
    kept = ("metric", "arm", "segment", "method", "n_control", "n_treated", "p_adjusted")
    return Effect(**overall.reading(), **{name: getattr(effect, name) for name in kept})


def require_shipped_arm(file: TestFile, result: Result) -> None:
    """A misspelt arm would drop a launch from the total."""
    arms = [*dict.fromkeys(effect.arm for effect in result.effects)]
    controls = [*(result.units if isinstance(result, AbResult) else ()), "control"]
    known = map(wording.folded, [*arms, *controls])
    if arms and isinstance(file.shipped, str) and wording.folded(file.shipped) not in known:
        raise InputError(
            f"In {TESTS}/{file.path.name}, shipped must be an arm, true or false; got "
            f"{wording.quoted(file.shipped)}. {wording.suggestion(file.shipped, arms)}"
        )


def _shipped_arms(test: PastTest) -> list[str]:
    result, said = test.stored.result, test.file.shipped
    if isinstance(said, str):
        arms = {effect.arm for effect in result.effects}
        return [arm for arm in arms if wording.folded(arm) == wording.folded(said)]
    if not (result.verdict.decision == "ship" if said is None else said):
        return []
    factors = result.factors if isinstance(result, AbResult) else ()
    best = [leading_effect(result, factor.arms) for factor in factors] or [leading_effect(result)]
    return [effect.arm for effect in best if effect]


def goals_of(result: Result) -> Goals:
    if isinstance(result, AbResult):
        return Goals(result.primary, result.spec.alpha, result.lower_is_better)
    metrics = [effect.metric for effect in result.effects] or [""]
    said = getattr(result.spec, "lower_is_better", ())
    words = {wording.folded(str(word)) for word in (said if isinstance(said, tuple) else [said])}
    falling = [name for name in metrics if {"true", wording.folded(name)} & words]
    return Goals(getattr(result, "primary", metrics[0]), result.spec.alpha, falling)


def leading_effect(result: Result, among: Sequence[str] = ()) -> Effect | None:
    """The primary metric's, in the arm that the verdict speaks of."""
    goals, verdict = goals_of(result), result.verdict
    effects = [
        effect
        for effect in result.effects
        if (effect.metric, effect.segment) == (goals.primary, None)
        and (not among or effect.arm in among)
        and verdict.arms.get(effect.arm, verdict.decision) == verdict.decision
    ]
    return max(map(_of_all_units, effects), key=goals.gain, default=None)


def lift_error(effect: Effect) -> float | None:
    """By the delta method. Intervals will not do, as some are widened for looks and arms."""
    if not (effect.has_bounded_lift and effect.se and effect.baseline and effect.lift is not None):
        return None
    if not isinstance(effect, AbEffect):
        return effect.se / abs(effect.baseline)
    (of_effect, covariance), (_, of_baseline) = effect.covariance
    ratio = (effect.estimate or 0) / effect.baseline
    variance = of_effect - 2 * ratio * covariance + ratio**2 * of_baseline
    return math.sqrt(variance) / abs(effect.baseline) if variance > 0 else None
