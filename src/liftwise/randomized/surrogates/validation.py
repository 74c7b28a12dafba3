"""Tries the prediction on finished tests, whose outcome should not depend on the arm given it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from liftwise import wording
from liftwise.randomized.inference import Inference, is_testable
from liftwise.randomized.surrogates.predictor import Predictor
from liftwise.randomized.surrogates.scans import sample
from liftwise.randomized.surrogates.scoring import ROW_OUTCOME, ROW_PREDICTION, Scored, Scoring
from liftwise.randomized.surrogates.signals import Census
from liftwise.results import Check, Decision, Reading
from liftwise.results.surrogate import Agreement, Bias, Bucket, PastComparison, PooledBias
from liftwise.stats.arms import INDEX, Comparison, compare, imbalance_p
from liftwise.stats.arrays import divide, finite
from liftwise.stats.moments import Moments
from liftwise.stats.multiple import holm
from liftwise.stats.surrogacy import joint_p, widened
from liftwise.tables.observations import Observations

FAILS_AT = 0.01
_MOST_BUCKETS = 10
_ROWS_PER_BUCKET = 200  # in the smallest arm
_FEWEST_IN_BUCKET = 20  # effective units an arm, for a bucket to be tested
_SAMPLE_FOR_EDGES = 20_000


def bucketed_scorings(
    tests: Sequence[Observations], censuses: Sequence[Census], predictor: Predictor
) -> list[Scoring]:
    """The work on each past test, whose buckets are cut at the quantiles of its predictions."""
    shares = [_SAMPLE_FOR_EDGES / census.usable.sum() for census in censuses]
    batches = sample(list(zip(tests, shares, strict=True)), predictor.signals)
    scorings = []
    for test, census, batch in zip(tests, censuses, batches, strict=True):
        edges = predictions = predictor.score(batch)[1]
        count = int(np.clip(census.usable.min() // _ROWS_PER_BUCKET, 2, _MOST_BUCKETS))
        if len(predictions):
            edges = np.unique(np.quantile(predictions, np.arange(1, count) / count))
        scorings.append(Scoring(predictor, len(test.units.arms), test.is_summed, edges=edges))
    return scorings


def comparisons(
    test: str, arms: Sequence[str], scored: Scored, inference: Inference, lower_is_better: bool
) -> list[PastComparison]:
    """One for each of the arms but the first."""
    true = compare(scored.cells("outcome"), scored.level)
    biases, compared = _bias(scored, scored.cells("bias")), []
    for place, estimates in enumerate(scored.estimates()):
        readings = {
            "true": inference.read(true[place], true[place].estimate),
            "naive": inference.read(estimates.raw, estimates.naive),
            "corrected": inference.read(estimates.unadjusted, estimates.corrected),
        }
        bias = _read_bias(biases[place], inference)
        comparison = PastComparison(
            test=test,
            arm=arms[place + 1],
            n_control=int(estimates.raw.control.n),
            n_treated=int(estimates.raw.treated.n),
            **readings,
            bias=bias,
            t={name: _t_value(reading) for name, reading in readings.items()},
            decisions={
                name: _decision(reading, inference.alpha, lower_is_better)
                for name, reading in readings.items()
            },
            is_informative=_is_informative(bias, readings["naive"]),
        )
        compared.append(comparison)
    return compared


def agreement(compared: Sequence[PastComparison]) -> Agreement | None:
    naive, corrected = (
        sum(past.decisions[name] == past.decisions["true"] for past in compared)
        for name in ("naive", "corrected")
    )
    return Agreement(len(compared), naive, corrected) if compared else None


def _bias(scored: Scored, cells: Moments, rows: Moments | None = None) -> Comparison:
    """The arm difference in S - Y. The units' own errors are in it already; history's is not."""
    raw = compare(cells)
    added = scored.model_term(cells, rows)
    return replace(raw, estimate=widened(raw.estimate, added, scored.error.df))


def _read_bias(bias: Comparison, inference: Inference, *, is_tested: bool = True) -> Bias:
    reading = inference.read(bias, bias.estimate)
    p = finite(imbalance_p(bias.estimate)) if is_tested and is_testable(bias) else None
    return Bias(reading.estimate, reading.se, reading.ci, p)


def _t_value(reading: Reading) -> float | None:
    return reading.estimate / reading.se if reading.se and reading.estimate is not None else None


def _decision(reading: Reading, alpha: float, lower_is_better: bool) -> Decision:
    if reading.p_value is None or reading.p_value >= alpha:
        return "inconclusive"
    return "ship" if ((reading.estimate or 0) < 0) == lower_is_better else "reject"


def _is_informative(bias: Bias, naive: Reading) -> bool:
    return bool(bias.ci and naive.ci and max(map(abs, bias.ci)) < max(naive.ci[0], -naive.ci[1]))


def buckets(test: str, arms: Sequence[str], scored: Scored, inference: Inference) -> list[Bucket]:
    ends, rows = [-np.inf, *np.asarray(scored.edges).tolist(), np.inf], []
    sums = scored.sums["rows"].cells(len(arms), "bucket")
    for place, bucket in enumerate(scored.sums["rows"].levels("bucket").tolist()):
        by_arm = sums[place].total(-1)
        means, pooled = by_arm.mean + scored.level, by_arm.total(0).mean + scored.level
        bias = _bias(scored, scored.cells(f"bucket {bucket}"), sums[place])
        # Where nobody had the rare outcome, S - Y is just S, and its spread is not the noise.
        is_tested = bias.estimate.cov[..., INDEX, INDEX] > 0
        is_tested &= (
            np.fmin(bias.control.effective_n, bias.treated.effective_n) >= _FEWEST_IN_BUCKET
        )
        rows += [
            Bucket(
                test=test,
                bucket=bucket + 1,
                range=(ends[bucket], ends[bucket + 1]),
                arm=arms[arm],
                n=int(by_arm.n[arm]),
                predicted=float(means[arm, ROW_PREDICTION]),
                outcome=float(means[arm, ROW_OUTCOME]),
                ratio=finite(divide(means[arm, ROW_OUTCOME], pooled[ROW_OUTCOME])),
                bias=_read_bias(bias[arm - 1], inference, is_tested=is_tested[arm - 1])
                if arm
                else None,
            )
            for arm in np.flatnonzero(by_arm.n).tolist()
        ]
    return rows


def surrogacy(
    compared: Sequence[PastComparison],
    calibration: Sequence[Bucket],
    pooled: PooledBias | None,
    outcome: str,
    is_rate: bool,
) -> Check:
    """Prentice's (1989) criterion: given the prediction, the arm says nothing of the outcome."""
    if not compared:
        message = (
            f"Untested: the result holds only if the change reaches {outcome} through the signals "
            "alone. Give a finished test as `validation`."
        )
        return Check("surrogacy", "warn", message)
    overall, by_bucket = (
        np.array([row.bias and row.bias.p_value for row in rows], dtype=float)
        for rows in (compared, calibration)
    )
    together = [np.nan, np.nan]
    if pooled and pooled.spread_p_value is not None:
        together = [pooled.p_value, pooled.spread_p_value]
    families = [overall, by_bucket, *np.array(together)[:, None]]
    p = joint_p(*families)
    if p is not None and p < FAILS_AT:
        if (holm(overall) < FAILS_AT).any():
            finding = _in_words(compared[int(np.nanargmin(overall))], is_rate)
        elif pooled and min(together) < FAILS_AT:
            finding = _pooled_in_words(pooled, is_rate)
        else:
            worst = calibration[int(np.nanargmin(by_bucket))]
            finding = (
                f"{_place(worst)} differs from the control in {outcome} among units with the same "
                f"prediction (bucket {worst.bucket})."
            )
        advice = f"The signals miss part of the effect on {outcome} ({wording.p_equals(p)})"
        return Check("surrogacy", "fail", f"{finding} {advice}; add signals, or wait for it.", p)
    telling = [past for past in compared if past.is_informative]
    finding = _in_words(min(telling or compared, key=lambda past: past.bias.se or np.inf), is_rate)
    if not telling:
        advice = "That is too little to tell: the bias could be as large as the effect."
        return Check("surrogacy", "warn", f"{finding} {advice}", p)
    if len(compared) > 1:
        finding += f" The {len(compared)} comparisons show no bias, alone or together."
    return Check("surrogacy", "pass", finding, p)


def _pooled_in_words(pooled: PooledBias, is_rate: bool) -> str:
    among = f"the {pooled.comparisons} past comparisons"
    if pooled.p_value >= FAILS_AT:
        return f"The prediction's bias differs between {among}."
    size = wording.amount(pooled.estimate, rate=is_rate, signed=True)
    return f"Over {among} together, the predicted effect is off by {size}."


def _place(row: PastComparison | Bucket) -> str:
    return f"In {row.test}, {wording.quoted(row.arm)}"


def _in_words(past: PastComparison, is_rate: bool) -> str:
    predicted, true = (
        wording.amount(reading.estimate, rate=is_rate, signed=True)
        for reading in (past.naive, past.true)
    )
    return (
        f"{_place(past)} had a predicted effect of {predicted} and a true one of {true}; the bias "
        f"is plausibly {wording.span(past.bias.ci, rate=is_rate)}."
    )
