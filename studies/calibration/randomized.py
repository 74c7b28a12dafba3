"""False positives, coverage and power of `ab`'s default interval, beside the peers' defaults."""

import warnings

import numpy as np
import pandas as pd
import pyfixest
import tea_tasting as tt
from cluster_experiments import ClusteredOLSAnalysis
from tea_tasting.aggr import Aggregates

import liftwise as lw
from liftwise.randomized.inference import Inference, estimate
from studies.calibration.populations import cells, p_values, populations
from studies.calibration.tables import ALPHA, share, table

DRAWS = 4000
# The peer takes milliseconds a draw, so it gets only the first of them.
PEER_DRAWS = 800
DEFAULT = Inference(ALPHA)
SPLITS = {
    "20, 50/50": (10, 10),
    "100, 90/10": (90, 10),
    "400, 50/50": (200, 200),
    "2,000, 99/1": (1980, 20),
    "3,000, 90/10": (2700, 300),
    "20,000, 99/1": (19_800, 200),
    "1M, 99/1": (990_000, 10_000),
}


def tea_tasting(drawn, covariate=None):
    """The peer's result on each of the same draws, or None where it fails."""
    metric = tt.RatioOfMeans("y", "d", covariate)
    mean, n = drawn.mean[:, :, 0].tolist(), drawn.n[:, :, 0].astype(int).tolist()
    cov = (drawn.scatter / (drawn.n - 1)[..., None, None])[:, :, 0].tolist()

    def arm(draw, place):
        c = cov[draw][place]
        variances = {name: max(c[i][i], 0) for i, name in enumerate("ydx")}
        pairs = {("d", "y"): c[0][1], ("x", "y"): c[0][2], ("d", "x"): c[1][2]}
        return Aggregates(
            n[draw][place], dict(zip("ydx", mean[draw][place], strict=True)), variances, pairs
        )

    def result(draw):
        try:
            return metric.analyze_aggregates(arm(draw, 0), arm(draw, 1))
        except (ArithmeticError, ValueError):
            return None

    return [result(draw) for draw in range(PEER_DRAWS)]


def rejections(drawn):
    """Percent rejected by (liftwise, tea-tasting), without and with the covariate."""
    found = estimate(drawn, 0.0, is_pooled=False)
    ours = [
        np.mean(p_values(DEFAULT, found.raw, each) < ALPHA)
        for each in (found.raw.estimate, found.adjusted)
    ]
    peers = [
        np.mean([bool(each) and each.pvalue < ALPHA for each in tea_tasting(drawn, x)])
        for x in (None, "x")
    ]
    return [f"{100 * a:.1f} ({100 * b:.1f})" for a, b in zip(ours, peers, strict=True)]


def false_positives():
    rng = np.random.default_rng(1)
    rates = {
        name: [rejections(cells(each, each, sizes, DRAWS, rng)) for sizes in SPLITS.values()]
        for name, each in populations().items()
    }
    for place, how in enumerate(("no adjustment", "one covariate")):
        title = f"False positives, %, {how}: liftwise ± 0.35 (tea-tasting ± 0.8)"
        table(
            title,
            ["Units, split", *SPLITS],
            ([name, *(cell[place] for cell in row)] for name, row in rates.items()),
        )


def covered(control, treated, sizes, rng):
    drawn = cells(control, treated, sizes, DRAWS, rng)
    raw = estimate(drawn, 0.0, is_pooled=False).raw
    effect, found = treated.mean - control.mean, raw.estimate
    absolute = p_values(DEFAULT, raw, found, found.shifted(-effect)) >= ALPHA
    is_rate = np.isin(control.y, (0, 1)).all()
    for draw in np.flatnonzero(~absolute):  # the interval may reach further than the test
        low, high = DEFAULT.read(raw[draw, 0], found[draw, 0], is_rate=is_rate).ci
        absolute[draw] = low <= effect <= high
    lift = effect / abs(control.mean)
    ours = p_values(DEFAULT, raw, found, found.beyond_lift(lift)) >= ALPHA
    # The sets for a baseline of unknown sign, and for an arm of zeros, are not a plain inversion.
    for draw in np.flatnonzero(~ours):
        pieces = DEFAULT.read(raw[draw, 0], found[draw, 0]).lift_set
        ours[draw] = pieces is None or any(low <= lift <= high for low, high in pieces)
    peer = [
        bool(each)
        and not (lift < each.rel_effect_size_ci_lower or lift > each.rel_effect_size_ci_upper)
        for each in tea_tasting(drawn)
    ]
    return f"{100 * ours.mean():.0f} ({100 * np.mean(peer):.0f}), {100 * absolute.mean():.0f}"


def coverage():
    rng, splits = np.random.default_rng(2), list(SPLITS.items())[:6]
    rows = (
        [name, *(covered(each, each.lifted(-0.5, rng), sizes, rng) for _, sizes in splits)]
        for name, each in populations().items()
    )
    title = "Coverage under a true -50%, %: the lift (tea-tasting's), then the absolute effect"
    table(title, ["Units, split", *(label for label, _ in splits)], rows)


def power():
    rng = np.random.default_rng(3)
    cases = [("Normal", 0.02, (200, 200)), ("10% conversion", -0.4, (2700, 300))]
    cases += [
        (name, lift, sizes)
        for name in ("CDNOW spend", "Online retail spend")
        for lift, sizes in ((0.3, (3000, 3000)), (0.5, (5400, 600)), (-0.5, (5400, 600)))
    ]
    rows = []
    for name, lift, sizes in cases:
        control = populations()[name]
        drawn = cells(control, control.lifted(lift, rng), sizes, DRAWS, rng)
        rows.append([name, f"{lift:+.0%}", f"{sizes[0]:,} and {sizes[1]:,}", *rejections(drawn)])
    header = ["Metric", "Lift", "Control and treated", "No adjustment", "One covariate"]
    table("Power, %: liftwise (tea-tasting)", header, rows)


def few_clusters(draws=600):
    rng, rows = np.random.default_rng(4), []
    for control, treated, spread in ((3, 3, 0.5), (5, 5, 1), (16, 4, 1), (20, 20, 1)):
        p = []
        for _ in range(draws):
            sizes = np.ceil(rng.lognormal(3, spread, control + treated)).astype(int)
            school = np.repeat(np.arange(len(sizes)), sizes)
            y = 10 + rng.normal(0, 0.5, len(sizes))[school] + rng.normal(size=len(school))
            data = pd.DataFrame(
                {"school": school, "y": y, "treatment": np.where(school < control, "A", "B")}
            )
            ours = lw.ab(data, arm="treatment", control="A", unit="school", metrics="y").effects[0]
            fit = pyfixest.feols("y ~ treatment", data, vcov={"CRV1": "school"})
            peer = ClusteredOLSAnalysis(["school"], target_col="y").get_pvalue(data)
            p.append([ours.p_value or 1, peer, fit.pvalue().iloc[1]])
        rows.append([f"{control} and {treated}", *map(share, np.transpose(p) < ALPHA)])
    header = ["Clusters", "liftwise", "cluster-experiments", "pyfixest"]
    table("False positives with few clusters of lognormal size, %", header, rows)


if __name__ == "__main__":
    warnings.filterwarnings("ignore", module="scipy")  # the peer's, on arms without variance
    false_positives()
    coverage()
    power()
    few_clusters()
