"""Tries the prediction on finished tests, whose outcome should not depend on the arm given it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from liftwise import wording
from liftwise.randomized.inference import Inference, is_testable
from liftwise.randomized.surrogates.predictor import Fitted, Predictor
from liftwise.randomized.surrogates.scans import sample
from liftwise.randomized.surrogates.scoring import CASE_OUTCOME, CASE_PREDICTION, Scored, Scoring
from liftwise.randomized.surrogates.signals import Census
from liftwise.results import Check, Reading
from liftwise.stats.arms import INDEX, Comparison, compare, imbalance_p
from liftwise.stats.arrays import Array, divide, finite
from liftwise.stats.moments import Moments
from liftwise.stats.multiple import holm
from liftwise.stats.surrogacy import joint_p, widened
from liftwise.tables.observations import Cases

FAILS_AT = 0.01
_MOST_BUCKETS = 10
_CASES_PER_BUCKET = 200  # in the smallest arm
_FEWEST_IN_BUCKET = 20  # effective units an arm, for a bucket to be tested
_SAMPLE_FOR_EDGES = 20_000

Row = dict[str, Any]


@dataclass(frozen=True)
class Validation:
    """Rows for `details`: one for each past test and arm, and one for each of their buckets."""

    comparisons: tuple[Row, ...] = ()
    buckets: tuple[Row, ...] = ()

    def __add__(self, other: "Validation") -> "Validation":
        return Validation(self.comparisons + other.comparisons, self.buckets + other.buckets)

    @property
    def agreement(self) -> Row | None:
        """In how many comparisons each reading came to the decision that the outcome did."""
        decisions = [row["decisions"] for row in self.comparisons]
        agreeing = {
            name: sum(each[name] == each["true"] for each in decisions)
            for name in ("naive", "corrected")
        }
        return {"comparisons": len(decisions), **agreeing} if decisions else None


def validate(
    name: str, past: Cases, census: Census, fitted: Fitted, inference: Inference, direction: int
) -> Validation:
    edges = _edges(past, census, fitted.predictor)
    scored = Scored.of(past, Scoring(fitted.predictor, past.is_summed, edges=edges), fitted.error)
    true = compare(scored.cells("outcome"), scored.level)
    bias = _bias(scored, scored.cells("bias"))
    comparisons = []
    for place, found in enumerate(scored.estimates()):
        readings = {
            "true": inference.read(true[place], true[place].estimate),
            "naive": inference.read(found.raw, found.naive),
            "corrected": inference.read(found.unadjusted, found.corrected),
        }
        row = {
            "test": name,
            "arm": past.units.arms[place + 1],
            "n_control": int(found.raw.control.n),
            "n_treated": int(found.raw.treated.n),
            **{key: vars(each) for key, each in readings.items()},
            "bias": _gap(bias[place], inference),
            "t": {key: _t_value(each) for key, each in readings.items()},
            "decisions": {
                key: _decision(each, inference.alpha, direction) for key, each in readings.items()
            },
        }
        comparisons.append(row | {"is_informative": _is_informative(row)})
    buckets = _buckets(scored, past.units.arms, edges, inference)
    return Validation(tuple(comparisons), tuple({"test": name} | row for row in buckets))


def _edges(past: Cases, census: Census, predictor: Predictor) -> Array:
    rows = sample(past, predictor.signals, _SAMPLE_FOR_EDGES / census.cases.sum())
    predictions = predictor.score(rows)[1]
    count = int(np.clip(census.cases.min() // _CASES_PER_BUCKET, 2, _MOST_BUCKETS))
    if not len(predictions):
        return predictions
    return np.unique(np.quantile(predictions, np.arange(1, count) / count))


def _bias(scored: Scored, cells: Moments, cases: Moments | None = None) -> Comparison:
    """The arm difference in S - Y. The units' own errors are in it already; history's is not."""
    raw = compare(cells)
    added = scored.model_term(cells, cases)
    return replace(raw, estimate=widened(raw.estimate, added, scored.error.df))


def _gap(bias: Comparison, inference: Inference, *, is_tested: bool = True) -> Row:
    reading = inference.read(bias, bias.estimate)
    p = finite(imbalance_p(bias.estimate)) if is_tested and is_testable(bias) else None
    return {"estimate": reading.estimate, "se": reading.se, "ci": reading.ci, "p_value": p}


def _t_value(reading: Reading) -> float | None:
    return reading.estimate / reading.se if reading.se and reading.estimate is not None else None


def _decision(reading: Reading, alpha: float, direction: int) -> str:
    if reading.p_value is None or reading.p_value >= alpha:
        return "inconclusive"
    return "ship" if direction * (reading.estimate or 0) > 0 else "reject"


def _is_informative(row: Row) -> bool:
    """Whether every plausible bias is smaller than every plausible effect on the prediction."""
    bias, effect = row["bias"]["ci"], row["naive"]["ci"]
    return bool(bias and effect and max(map(abs, bias)) < max(effect[0], -effect[1]))


def _buckets(scored: Scored, arms: Sequence[str], edges: Array, inference: Inference) -> list[Row]:
    ends, rows = [-np.inf, *edges.tolist(), np.inf], []
    numbers, sums = scored.buckets
    for place, bucket in enumerate(numbers.tolist()):
        by_arm = sums[place].total(-1)
        means, pooled = by_arm.mean + scored.level, by_arm.total(0).mean + scored.level
        bias = _bias(scored, scored.cells(f"bucket {bucket}"), sums[place])
        # Where nobody had the rare outcome, S - Y is just S, and its spread is not the noise.
        is_tested = bias.estimate.cov[..., INDEX, INDEX] > 0
        is_tested &= (
            np.fmin(bias.control.effective_n, bias.treated.effective_n) >= _FEWEST_IN_BUCKET
        )
        rows += [
            {
                "bucket": bucket + 1,
                "range": ends[bucket : bucket + 2],
                "arm": arms[arm],
                "n": int(by_arm.n[arm]),
                "predicted": float(means[arm, CASE_PREDICTION]),
                "outcome": float(means[arm, CASE_OUTCOME]),
                "ratio": finite(divide(means[arm, CASE_OUTCOME], pooled[CASE_OUTCOME])),
                "bias": _gap(bias[arm - 1], inference, is_tested=is_tested[arm - 1])
                if arm
                else None,
            }
            for arm in np.flatnonzero(by_arm.n).tolist()
        ]
    return rows


def surrogacy(validation: Validation, outcome: str, is_rate: bool) -> Check:
    comparisons = validation.comparisons
    if not comparisons:
        message = (
            f"Untested: the result holds only if the change reaches {outcome} through the signals "
            "alone. Give a finished test as --validation."
        )
        return Check("surrogacy", "warn", message)
    buckets = [row for row in validation.buckets if row["bias"]]
    overall, by_bucket = _p_values(comparisons), _p_values(buckets)
    p = joint_p(overall, by_bucket)
    if p is not None and p < FAILS_AT:
        if (holm(overall) < FAILS_AT).any():
            found = _in_words(comparisons[int(np.nanargmin(overall))], is_rate)
        else:
            row = buckets[int(np.nanargmin(by_bucket))]
            found = (
                f"{_place(row)} differs from the control in {outcome} among units with the same "
                f"prediction (bucket {row['bucket']})."
            )
        advice = f"The signals miss part of the effect on {outcome} ({wording.p_equals(p)})"
        return Check("surrogacy", "fail", f"{found} {advice}; add signals, or wait for it.", p)
    telling = [row for row in comparisons if row["is_informative"]]
    best = min(telling or comparisons, key=lambda row: row["bias"]["se"] or np.inf)
    if telling:
        others = f" None of the {len(comparisons)} comparisons shows a bias." * (len(overall) > 1)
        return Check("surrogacy", "pass", _in_words(best, is_rate) + others, p)
    advice = "That is too little to tell: the bias could be as large as the effect."
    return Check("surrogacy", "warn", f"{_in_words(best, is_rate)} {advice}", p)


def _p_values(rows: Sequence[Row]) -> Array:
    return np.array([row["bias"]["p_value"] for row in rows], dtype=float)


def _place(row: Mapping[str, Any]) -> str:
    return f"In {row['test']}, {wording.quoted(row['arm'])}"


def _in_words(row: Row, is_rate: bool) -> str:
    predicted, true = (
        wording.amount(row[key]["estimate"], rate=is_rate, signed=True) for key in ("naive", "true")
    )
    return (
        f"{_place(row)} had a predicted effect of {predicted} and a true one of {true}; the bias "
        f"is plausibly {wording.span(row['bias']['ci'], rate=is_rate)}."
    )
