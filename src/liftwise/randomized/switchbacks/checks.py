"""The trust checks of a switchback."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from liftwise import wording
from liftwise.randomized.sample_ratio import planned_shares
from liftwise.randomized.switchbacks.carryover import Horizon, p_of_any, p_of_lag
from liftwise.randomized.switchbacks.model import Model, Series
from liftwise.randomized.switchbacks.schedule import Schedule
from liftwise.randomized.switchbacks.terms import Term, centred
from liftwise.results import Check
from liftwise.stats.arrays import Array, divide
from liftwise.stats.counts import ALARM, sample_ratio_p
from liftwise.tables.blocks import Blocks, Outcome

CARRYOVER = "carryover"
_NOTABLE = 0.01
_MANY_GAPS = 0.05
_OUTLIER_SHARE, _OUTLIER_Z = 0.2, 6


def carryover(model: Model, horizon: Horizon, metric: str) -> list[Check]:
    """Where the lags were chosen from the data."""
    lags = range(1, max(horizon.seen, 1) + 1)
    p_values = [p for lag in lags if (p := p_of_lag(model, lag, horizon.far_lags)) is not None]
    if not p_values:
        return []
    p, allowed = min(1.0, len(p_values) * min(p_values)), wording.counted(horizon.lags, "block")
    if not horizon.seen and p >= _NOTABLE:
        message = (
            f"Earlier blocks' arms do not clearly move {metric} ({wording.p_equals(p)}). "
            f"Carry-over of {allowed} is allowed for all the same."
        )
        return [Check(CARRYOVER, "pass", message, p, metric)]
    seen = wording.counted(len(lags), "block")
    found = f"The effect on {metric} carries over for {seen} ({wording.p_equals(p)})"
    if horizon.seen == horizon.far_lags and p < ALARM:
        message = (
            f"{found}, and this schedule cannot show whether it goes on. Run the test again, for "
            "longer or with longer blocks."
        )
        return [Check(CARRYOVER, "fail", message, p, metric)]
    message = f"{found}. The estimate allows for that, but longer blocks would make it sharper."
    return [Check(CARRYOVER, "warn", message, p, metric)]


def beyond_washout(model: Model, lags: int, metric: str) -> list[Check]:
    """Where the user said how long the effect lingers."""
    if not model.schedule.can_measure(lags + 1):
        message = f"This schedule cannot show whether the effect on {metric} outlasts `washout`."
        return [Check(CARRYOVER, "warn", message, metric=metric)]
    if (p := p_of_lag(model, lags + 1, lags + 1)) is None:
        return []
    if p >= 0.05:
        message = f"No effect on {metric} is seen to outlast `washout` ({wording.p_equals(p)})."
        return [Check(CARRYOVER, "pass", message, p, metric)]
    message = (
        f"The effect on {metric} outlasts `washout` ({wording.p_equals(p)}), so this is not the "
        "effect of staying on. Leave `washout` at auto."
    )
    return [Check(CARRYOVER, "fail" if p < _NOTABLE else "warn", message, p, metric)]


def alternating(metric: str, p_unsettled: float | None) -> Check:
    """Where no arm stays on, given the test that the effect still moves late in the blocks."""
    cause = "An arm hardly ever stays on for two blocks running"
    if p_unsettled is None:
        message = (
            f"{cause}, so a lasting effect on {metric} cannot be told from one that only moves it "
            "between blocks. Draw each block's arm at random. Only if you know that nothing "
            f"lingers, set {wording.setting('washout', 0)}."
        )
        return Check(CARRYOVER, "fail", message, metric=metric)
    message = (
        f"{cause}, so only the second half of each block is used. There the effect on {metric}"
    )
    if p_unsettled < _NOTABLE:
        message += f" is still moving ({wording.p_equals(p_unsettled)}). Use longer blocks."
        return Check(CARRYOVER, "fail", message, p_unsettled, metric)
    message += (
        f" seems settled ({wording.p_equals(p_unsettled)}), but carry-over that lasts a whole "
        "block would not show."
    )
    return Check(CARRYOVER, "warn", message, p_unsettled, metric)


def random_schedule(model: Model, horizon: Horizon, metric: str) -> list[Check]:
    """A block's outcome cannot depend on an arm that has yet to be drawn."""
    schedule, lags = model.schedule, horizon.far_lags
    if not schedule.can_measure(lags + 1):
        return []
    fit = model.regress(np.hstack([schedule.exposure(-1), schedule.exposures(lags)]))
    if (p := p_of_any(fit, np.eye(len(fit.coefficients))[: schedule.arms - 1])) is None:
        return []
    if p >= ALARM:
        message = f"{metric} does not foretell the next block's arm ({wording.p_equals(p)})."
        return [Check("random_schedule", "pass", message, p)]
    message = (
        f"{metric} foretells the next block's arm ({wording.p_equals(p)}). The arm may have been "
        "chosen by how things were going, people may have known the schedule, or `time` may be "
        "out of step with it."
    )
    return [Check("random_schedule", "fail", message, p)]


def p_moved(
    blocks: Blocks, schedule: Schedule, terms: Sequence[Term], columns: Array, lags: int = 0
) -> float | None:
    """That no column, with a value for each block or NaN, depends on the arm or the latest few."""
    p_values, ones = [], np.ones(len(columns))
    for column in columns.T:
        if len(np.unique(column[~np.isnan(column)])) > 1:
            outcome = replace(blocks.outcomes[0], totals=column, sizes=ones, covariates={})
            fit = Model.fixed(Series(blocks, outcome, terms), schedule).with_lags(lags)
            is_moved = abs(fit.coefficients).max() > 1e-6 * np.nanstd(column)
            is_exact = is_moved and fit.residual_df > 1 and not fit.residuals.any()
            p_values.append(0.0 if is_exact else p_of_any(fit, np.eye(len(fit.coefficients))))
    known = [p for p in p_values if p is not None]
    return min(1.0, len(known) * min(known)) if known else None


def covariate_balance(
    blocks: Blocks, schedule: Schedule, terms: Sequence[Term]
) -> tuple[list[Check], list[str]]:
    """The check, and the covariates that must not be used."""
    covariates = {name: own for each in blocks.outcomes for name, own in each.covariates.items()}
    lags = int(schedule.can_measure(1))
    p_values = {
        name: min(1.0, p * len(covariates))
        for name, means in covariates.items()
        if (p := p_moved(blocks, schedule, terms, centred(means), lags)) is not None
    }
    if not p_values:
        return [], []
    p, leaked = min(p_values.values()), [name for name, p in p_values.items() if p < ALARM]
    if not leaked:
        message = f"The arms agree on {wording.counted(len(p_values), 'covariate')}."
        return [Check("covariate_balance", "pass", message, p)], []
    message = (
        f"The arms differ on {wording.examples(leaked)} ({wording.p_equals(p)}), which is "
        "left out of the adjustment. If the change can move it, take it out of `covariates`. If "
        "it cannot, the schedule was not random."
    )
    return [Check("covariate_balance", "fail", message, p)], leaked


def missing_values(
    blocks: Blocks, schedule: Schedule, terms: Sequence[Term], outcome: Outcome
) -> list[Check]:
    blanks = np.where(np.isnan(outcome.totals), blocks.rows, outcome.blanks)
    name, shares = outcome.metric.name, divide(blanks, blocks.rows)
    if (p := p_moved(blocks, schedule, terms, shares[:, None])) is None:
        return []
    if p >= ALARM:
        message = f"{name} is missing about as often in every arm ({wording.p_equals(p)})."
        return [Check("missing_values", "pass", message, p, name)]
    message = (
        f"{name} is missing more often in one arm ({wording.p_equals(p)}), so the rows that have "
        "it are not alike. If a blank means zero, write that with coalesce."
    )
    return [Check("missing_values", "fail", message, p, name)]


def composition(blocks: Blocks, schedule: Schedule, terms: Sequence[Term]) -> list[Check]:
    """An average may move only because the change drew in, or put off, some kinds of row."""
    if not any(outcome.metric.denominator for outcome in blocks.outcomes):
        return []
    if (p := p_moved(blocks, schedule, terms, np.sqrt(blocks.rows)[:, None])) is None:
        return []
    if p >= ALARM:
        message = f"Blocks have about as many rows in every arm ({wording.p_equals(p)})."
        return [Check("composition", "pass", message, p)]
    message = (
        f"Blocks have more rows in one arm ({wording.p_equals(p)}), so an average may have moved "
        "only because other rows are in it. Measure a total too, such as orders=count(*)."
    )
    return [Check("composition", "warn", message, p)]


def missing_blocks(
    blocks: Blocks, schedule: Schedule, arms: Sequence[str], split: Mapping[str, float]
) -> list[Check]:
    """Blocks without rows have no arm, so only the split of the rest can show whose they were."""
    shares = np.array(list(planned_shares(arms, split).values()))
    steps = np.diff(blocks.period)[np.diff(blocks.market) == 0]
    gaps, counts = int((steps - 1).sum()), np.bincount(blocks.arm, minlength=len(shares))
    if not (gaps or split):
        return []
    drawn = np.pad(schedule.counts(np.zeros_like(blocks.arm))[0], (0, len(shares) - len(arms)))
    p, seen = sample_ratio_p(drawn, shares), " / ".join(f"{count:,}" for count in counts[:8])
    plan = "the planned split" if split else "an equal split"
    lost = f" Another {wording.counted(gaps, 'block')} had no rows." if gaps else ""
    if p >= ALARM:
        message = f"{seen} blocks fit {plan} ({wording.p_equals(p)}).{lost}"
        return [Check("sample_ratio", "pass", message, p), *_empty_blocks(blocks, gaps)]
    if not split and gaps < (counts.max() - counts).sum() / 2:
        return _empty_blocks(blocks, gaps)  # too few to be the cause, so it was the design
    message = (
        f"{seen} blocks do not fit {plan} ({wording.p_equals(p)}).{lost} Blocks may be lost from "
        "an arm. If the arms were set up unequal, give `split` from those settings."
    )
    return [Check("sample_ratio", "fail", message, p)]


def _empty_blocks(blocks: Blocks, gaps: int) -> list[Check]:
    totals = [own.metric.name for own in blocks.outcomes if not own.metric.denominator]
    if not totals or gaps < _MANY_GAPS * len(blocks.arm):
        return []
    message = (
        f"{wording.joined(totals)} cannot count as zero in blocks without rows, whose arm is "
        "unknown. If the markets were open then, add a row for each, or effects will look small."
    )
    return [Check("empty_blocks", "warn", message)]


def outliers(models: Mapping[str, Model]) -> list[Check]:
    heavy = []
    for name, model in models.items():
        squares = model.with_lags(0).residuals ** 2
        share = float(divide(squares.max(), squares.sum(), otherwise=0.0))
        is_far_out = share > _OUTLIER_SHARE and share * len(squares) > _OUTLIER_Z**2
        if is_far_out and not model.series.has_gaps_in_sizes:
            heavy.append(f"{wording.percent(share)} in {name}")
    message = (
        f"One block holds much of the variance: {wording.joined(heavy[:5])}. Check that it is "
        "real, or cap the metric with least()."
    )
    return [Check("outliers", "warn", message)] if heavy else []
