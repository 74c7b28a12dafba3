"""The verbs, as Python functions.

Their specs declare what each option means and how it is read. A test holds the signatures here to
those declarations.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date, timedelta
from functools import wraps
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar, cast

from liftwise.readout import Readout, execute
from liftwise.specs import spec_type
from liftwise.specs.plans import plan_to_run

if TYPE_CHECKING:
    from liftwise.results import Result
    from liftwise.results.aa import AaResult
    from liftwise.results.ab import AbResult
    from liftwise.results.calc import CalcResult
    from liftwise.results.did import DidResult
    from liftwise.results.plan import PlanResult, RolloutPlanResult
    from liftwise.results.surrogate import SurrogateResult

#: A path, a glob, a dict of columns, a pandas, Polars, Arrow, DuckDB or Spark table, or `table()`.
Data: TypeAlias = object
#: One of those, a list of them, or a mapping from name to table.
Tables: TypeAlias = object
Names = str | Collection[str]
#: Each `[name=]expression`, or a mapping from name to expression.
Metrics = Names | Mapping[str, str]
Label = str | float | bool
Labels = Label | Collection[Label]
#: Such as 0.05 or "5%".
Share = float | str
#: A number for each name: a mapping, or texts such as "new=10%".
ByName = Mapping[Any, Share] | Names
Period = str | float | date
#: Conversions and visitors: (900, 18_000) or "900/18000".
Counts = Sequence[int] | str

Adjust = Literal["auto", "none", "cuped", "cupac"]
IntervalMethod = Literal["auto", "fieller", "bootstrap", "delta", "delta-bc", "edgeworth"]
Baseline = Literal["average", "last"]
Controls = Literal["not-yet", "never", "synthetic"]
Scale = Literal["auto", "level", "proportional"]
Inference = Literal["auto", "permutation", "cluster", "collapse"]
PeriodLength = Literal["day", "week", "month"]
DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Dash = Literal["zero", "missing"]

F = TypeVar("F", bound=Callable[..., Any])


def _verb(function: F) -> F:
    """Adds the options' help to the docstring. A missing or unknown one is an InputError."""
    kind, signature = spec_type(function.__name__), inspect.signature(function)

    @wraps(function)
    def explaining(*arguments: Any, **options: Any) -> Any:
        try:
            signature.bind(*arguments, **options)
        except TypeError:
            kind.build(dict(zip(signature.parameters, arguments, strict=False)) | options)
        return function(*arguments, **options)

    described = [f"    {name}: {declared.help}" for name, declared in kind.options().items()]
    explaining.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Args:", *described])
    return cast(F, explaining)


def _execute(verb: str, options: Mapping[str, Any]) -> Readout[Any]:
    return execute(spec_type(verb).build(options))


@_verb
def ab(
    data: Data,
    *,
    arm: str,
    metrics: Metrics,
    control: Label = "control",
    experiment_column: str | None = None,
    experiment: Label | None = None,
    split: ByName = (),
    primary: str | None = None,
    lower_is_better: Names = (),
    guardrails: ByName = (),
    segments: Names = (),
    interval: IntervalMethod = "auto",
    planned_units: int | None = None,
    by_day: bool = True,
    count: str | None = None,
    sum_squares: Mapping[str, str] | Names = (),
    variances: Mapping[str, str] | Names = (),
    unit: str | None = None,
    covariates: Names | Mapping[str, Names] = (),
    adjust: Adjust = "auto",
    model: object = None,
    history: Data | None = None,
    strata: Names = (),
    cap: Share | Mapping[str, Share] | None = None,
    events: Tables | None = None,
    attributes: Data | None = None,
    time: str | None = None,
    event_time: str | None = None,
    window: str | timedelta | None = None,
    until: str | date | None = None,
    features_before: str | date | None = None,
    where: str | None = None,
    confidence: Share = 0.95,
    draws: int | None = None,
    seed: int = 0,
    db: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    dash: Dash | None = None,
) -> "Readout[AbResult]":
    """Read out a randomized test, from a table of units, from totals or from raw logs.

    Covariates from before the test reduce its variance, by CUPED or CUPAC. The lift's interval is
    Fieller's.

    Example:
        >>> totals = {"variant": ["control", "new"], "users": [9000, 9000], "buyers": [900, 1035]}
        >>> readout = ab(totals, arm="variant", metrics="buyers", count="users")
        >>> readout.verdict.decision, round(readout.effects[0].lift, 2)
        ('ship', 0.15)
    """
    return _execute("ab", locals())


@_verb
def did(
    data: Data,
    *,
    unit: str,
    time: str,
    metric: str,
    treated_units: Labels = (),
    treated: str | None = None,
    start: str | None = None,
    launch: Period | None = None,
    control_units: Labels = (),
    end: Period | None = None,
    period: PeriodLength | None = None,
    first_period: Period | None = None,
    controls: Controls = "not-yet",
    scale: Scale = "auto",
    inference: Inference = "auto",
    weights: str | None = None,
    baseline: Baseline = "average",
    placebo_metrics: Metrics = (),
    lower_is_better: Names | bool = (),
    where: str | None = None,
    confidence: Share = 0.95,
    draws: int | None = None,
    seed: int = 0,
    db: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    dash: Dash | None = None,
) -> "Readout[DidResult]":
    """Measure a rollout that could not be randomized, by difference-in-differences.

    Say who was treated when in one of three ways: a 0/1 column in `treated`; a column of launch
    dates in `start`; or one `launch` for `treated_units` or for a group flag in `treated`.

    Example:
        >>> panel = {"city": list("aabb"), "week": [1, 2, 1, 2], "sales": [10, 15, 20, 22]}
        >>> options = {"treated_units": "a", "launch": 2, "scale": "level"}
        >>> did(panel, unit="city", time="week", metric="sales", **options).effects[0].estimate
        3.0
    """
    return _execute("did", locals())


@_verb
def surrogate(
    data: Data,
    *,
    arm: str,
    outcome: str | None = None,
    surrogates: Names = (),
    history: Data | None = None,
    validation: Tables | None = None,
    control: Label = "control",
    prediction: str | None = None,
    mse: float | None = None,
    events: Data | None = None,
    validation_events: Tables | None = None,
    unit: str | None = None,
    covariates: Names = (),
    strata: Names = (),
    split: ByName = (),
    lower_is_better: Names = (),
    model: object = None,
    where: str | None = None,
    confidence: Share = 0.95,
    draws: int | None = None,
    seed: int = 0,
    db: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    dash: Dash | None = None,
) -> "Readout[SurrogateResult]":
    """Read out a running test on a prediction of an outcome that has not arrived yet.

    The prediction is learned from `surrogates` on `history`, or is your own. Its error widens the
    interval, and finished tests in `validation` show whether it can be trusted.

    Example:
        >>> test = {"variant": ["control", "new"] * 50, "score": [0.2, 0.3, 0.4, 0.5] * 25}
        >>> readout = surrogate(test, arm="variant", prediction="score", mse=0.2)
        >>> readout.verdict.decision, round(readout.effects[0].estimate, 2)
        ('inconclusive', 0.1)
    """
    return _execute("surrogate", locals())


@_verb
def plan(
    data: Data | None = None,
    *,
    metrics: Metrics = (),
    baseline: Share | None = None,
    sd: float | None = None,
    mde: Share | None = None,
    power: Share | None = None,
    per_arm: int | None = None,
    total: int | None = None,
    days: int | None = None,
    per_week: float | None = None,
    variance_reduction: Share | None = None,
    arms: int | None = None,
    sides: Literal[1, 2] = 2,
    lower_is_better: Names | bool = (),
    split: ByName | Sequence[Share] = (),
    absolute: bool = False,
    unit: str | None = None,
    covariates: Names | Mapping[str, Names] = (),
    adjust: Adjust = "auto",
    model: object = None,
    history: Data | None = None,
    strata: Names = (),
    cap: Share | Mapping[str, Share] | None = None,
    events: Tables | None = None,
    attributes: Data | None = None,
    time: str | None = None,
    event_time: str | None = None,
    window: str | timedelta | None = None,
    until: str | date | None = None,
    features_before: str | date | None = None,
    since: str | date | None = None,
    n_treated: int | None = None,
    periods: int | None = None,
    treated_units: Labels = (),
    treated: str | None = None,
    start: str | None = None,
    launch: Period | None = None,
    control_units: Labels = (),
    end: Period | None = None,
    period: PeriodLength | None = None,
    first_period: Period | None = None,
    controls: Controls = "not-yet",
    scale: Scale = "auto",
    inference: Inference = "auto",
    weights: str | None = None,
    metric: str | None = None,
    where: str | None = None,
    confidence: Share = 0.95,
    draws: int | None = None,
    seed: int = 0,
    db: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    dash: Dash | None = None,
) -> "Readout[PlanResult | RolloutPlanResult]":
    """Find the size, the power or the detectable effect of a test, whichever is left out.

    Give a `baseline`, or past units, logs or a panel to measure it from. `metric`, as `did` spells
    it, may stand for `metrics`.

    Example:
        >>> plan(baseline="5%", mde="10%").details["per_arm"]
        31234
    """
    return _execute("plan", locals())


@_verb
def aa(
    data: Data,
    *,
    metrics: Metrics = (),
    effect: Share | None = None,
    interval: IntervalMethod = "auto",
    baseline: Baseline = "average",
    split: ByName | Sequence[Share] = (),
    absolute: bool = False,
    unit: str | None = None,
    covariates: Names | Mapping[str, Names] = (),
    adjust: Adjust = "auto",
    model: object = None,
    history: Data | None = None,
    strata: Names = (),
    cap: Share | Mapping[str, Share] | None = None,
    events: Tables | None = None,
    attributes: Data | None = None,
    time: str | None = None,
    event_time: str | None = None,
    window: str | timedelta | None = None,
    until: str | date | None = None,
    features_before: str | date | None = None,
    since: str | date | None = None,
    n_treated: int | None = None,
    periods: int | None = None,
    treated_units: Labels = (),
    treated: str | None = None,
    start: str | None = None,
    launch: Period | None = None,
    control_units: Labels = (),
    end: Period | None = None,
    period: PeriodLength | None = None,
    first_period: Period | None = None,
    controls: Controls = "not-yet",
    scale: Scale = "auto",
    inference: Inference = "auto",
    weights: str | None = None,
    metric: str | None = None,
    where: str | None = None,
    confidence: Share = 0.95,
    draws: int | None = None,
    seed: int = 0,
    db: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: DecimalMark | None = None,
    date_order: DateOrder | None = None,
    dash: Dash | None = None,
) -> "Readout[AaResult]":
    """Count false positives in placebo splits or rollouts of data that holds no test.

    `metric`, as `did` spells it, may stand for `metrics`.

    Example:
        >>> readout = aa({"revenue": list(range(1000))}, metrics="revenue")
        >>> 0.03 < readout.result.rates[0].false_positive_rate < 0.07
        True
    """
    return _execute("aa", locals())


@_verb
def calc(
    control: Counts,
    treatment: Counts,
    *,
    before: Sequence[Counts] | Mapping[str, Counts] | None = None,
    lower_is_better: bool = False,
    confidence: Share = 0.95,
) -> "Readout[CalcResult]":
    """Compare two conversion rates from four numbers.

    Example:
        >>> round(calc((900, 18_000), (972, 18_000)).effects[0].lift, 2)
        0.08
    """
    return _execute("calc", locals())


def run(
    plan: str | PathLike[str], data: Data | None = None, *, db: str | None = None
) -> "Readout[Result]":
    """Run the analysis in a plan file; with `data`, on that table in place of the plan's own.

    A plan reads a database only if you name it too, as `db` or in the variable LIFTWISE_DB.

    Example:
        >>> calc((900, 18_000), (972, 18_000)).save_plan("signup.toml")
        >>> run("signup.toml").verdict.decision
        'inconclusive'
    """
    return execute(plan_to_run(plan, data, db), Path(plan).resolve(), caller="plan")


def load(path: str | PathLike[str]) -> "Readout[Result]":
    """Open a result that `Readout.save` wrote. It prints, plots and reports without its data.

    Example:
        >>> calc((900, 18_000), (972, 18_000)).save("signup.json")
        >>> load("signup.json").verdict.decision
        'inconclusive'
    """
    from liftwise.io.stored import read_result

    return Readout(read_result(path))
