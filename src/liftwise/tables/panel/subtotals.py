"""Finds the units of a panel that only add up others, such as "Total" and "North"."""

import re
from collections.abc import Sequence

import numpy as np

from liftwise import wording
from liftwise.sql.names import TOTALS
from liftwise.stats.arrays import Array

_WHOLE = re.compile(r"\(?(all|all (markets|regions|stores|cities|countries)|average|national)\)?")
_FEWEST_PERIODS = 8
_MOST_UNITS = 500
#: What a sum may miss by, as a share of one part's own noise. Chance does not come so near.
_ROUNDING = 0.1


def find_totals(names: Array, amounts: Array) -> dict[int, str]:
    """The places of such units, each with the evidence. `amounts` is units x periods."""
    labels = [name.casefold().rstrip(":") for name in names.tolist()]
    totals = {
        place: "that is what its name says"
        for place, label in enumerate(labels)
        if label in TOTALS or _WHOLE.fullmatch(label)
    }
    if not 3 <= len(names) <= 20 * _MOST_UNITS:
        return totals
    values = np.nan_to_num(amounts, posinf=0, neginf=0)
    sizes = np.abs(values).sum(axis=1)
    hinted = [
        n
        for n, label in enumerate(labels)
        if TOTALS & {*re.split(r"\W", label)} and n not in totals
    ]
    rest = np.delete(values, [*hinted, *totals], axis=0).sum(axis=0)
    if hinted and np.allclose(values[hinted].sum(axis=0), rest, rtol=0.01):
        totals |= dict.fromkeys(hinted, "the units so named add up to the others")
    if len(names) <= _MOST_UNITS:
        # From the smallest up, so that a total of subtotals is found as one of their parts.
        for place in sorted({*hinted, *_dependent(values)} - {*totals}, key=sizes.__getitem__):
            others = [n for n in np.flatnonzero(sizes < sizes[place]).tolist() if n not in totals]
            if _is_sum(values, place, parts := _parts(values, place, others)):
                totals[place] = f"it is the sum of {wording.examples(names[parts])} in every period"
    largest = int(sizes.argmax())
    others = np.setdiff1d(np.arange(len(names)), [largest, *totals]).tolist()
    if _is_sum(values, largest, others):
        totals[largest] = "it is the sum of the others in every period"
    return totals


def _dependent(values: Array) -> list[int]:
    """The units that the others all but give. With more units than periods, any would be."""
    units, periods = values.shape
    if units + 2 > periods or periods < _FEWEST_PERIODS:
        return []
    centred = values - values.mean(axis=1, keepdims=True)
    lengths = np.linalg.norm(centred, axis=1)
    directions, spreads, _ = np.linalg.svd(centred / np.maximum(lengths, 1e-300)[:, None], False)
    slack = spreads < 0.02 * np.median(spreads)
    return list(np.flatnonzero(np.linalg.norm(directions[:, slack], axis=1) > 0.05).tolist())


def _parts(values: Array, place: int, others: Sequence[int]) -> list[int]:
    """The units that come nearest to adding up to this one."""
    if len(others) < 2:
        return []
    from scipy.optimize import nnls

    weights = nnls(values[others].T, values[place], maxiter=50 * len(others))[0]
    return [other for other, weight in zip(others, weights, strict=True) if weight > 0.5]


def _is_sum(values: Array, place: int, parts: Sequence[int]) -> bool:
    total = values[place]
    if len(parts) < 2 or np.count_nonzero(total) < _FEWEST_PERIODS:
        return False
    rows = values[parts]
    miss = np.linalg.norm(total - rows.sum(axis=0))
    if miss > 0.01 * np.linalg.norm(total):
        return False
    # Units that move in step add up to one another by their sizes alone. Their noise does not.
    part = rows[np.abs(rows).sum(axis=1).argmax()]
    shared = np.column_stack([total, np.ones(len(total)), np.arange(len(total))])
    noise = np.linalg.norm(part - shared @ np.linalg.lstsq(shared, part, rcond=None)[0])
    return bool(noise > 1e-9 * np.linalg.norm(part) and miss < _ROUNDING * noise)
