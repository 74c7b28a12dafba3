"""Says in words which test was used, why, and when it is not to be relied on."""

from liftwise import wording
from liftwise.panel.estimators.backtested import obstacle
from liftwise.panel.estimators.clustered import fewest_clusters, pairs_of
from liftwise.panel.estimators.differences import MANY
from liftwise.panel.estimators.inference import Measurement
from liftwise.panel.trends import Drifting
from liftwise.results import Check
from liftwise.specs.did import DidSpec

_TESTS = {
    "size-aware": "size-aware permutation test",
    "permutation": "permutation test",
    "cluster": "errors clustered by {cluster}",
    "paired": "t-test on one difference per stratum",
    "collapse": "t-test on one change per unit",
    "placebo": "placebo test",
    "backtest": "t-test on placebos and fake launches",
}
_FEW = 15


def _test(fit: Measurement, cluster: str | None) -> str:
    independent = "stratum" if pairs_of(fit.rollout) is not None else cluster or "unit"
    test = _TESTS[fit.inference].format(cluster=independent)
    return f"{test} by {cluster}" if cluster and fit.inference == "size-aware" else test


def method_name(fit: Measurement, cluster: str | None = None) -> str:
    scale = "proportional " if fit.rollout.proportional else ""
    return f"{scale}{fit.fitted.name}, {_test(fit, cluster)}"


def why_inference(fit: Measurement, spec: DidSpec) -> str:
    test = _test(fit, spec.cluster)
    test = test[0].upper() + test[1:]
    if fit.inference == "backtest":
        return (
            f"{test} ({fit.estimate.df:.0f} degrees of freedom): controls take the treated units' "
            "place, and each result is scaled by how well the two sets were predicted before."
        )
    if fit.placebos:
        draws = wording.counted(len(fit.placebos.noise), "placebo")
        every = "all " if fit.placebos.complete else ""
        test += f" ({every}{draws}; smallest possible {wording.p_equals(fit.smallest_p)})"
    if fit.inference == "placebo":
        return f"{test}: controls take the treated units' place, and the weights are fitted again."
    if spec.inference != "auto":
        return f"{test}, as asked."
    if fit.inference == "paired":
        return f"{test}, since a stratum has too few controls to show their noise."
    if fit.inference == "cluster" and spec.cluster:
        return f"{test}, with a correction for the number and sizes of the clusters."
    if fit.inference == "cluster":
        return f"{test}, since there are at least {MANY} units on each side."
    return (
        f"{test}, since with few or very unequal units clustered errors are too narrow, and "
        "plain permutation overlooks that small units are noisier."
    )


def why_no_backtest(fit: Measurement, spec: DidSpec) -> str | None:
    """As a clause, if the choice of controls was left open."""
    if spec.controls != "auto":
        return None
    return f"{spec.plain_options[0]} is given" if spec.plain_options else obstacle(fit.rollout)


def without_p_value(fit: Measurement, alpha: float) -> str | None:
    """Why there is no p-value, or none that could be significant."""
    units = len(fit.rollout.launch)
    if units == 2 and not fit.estimate.se > 0:
        return "With one unit on each side there is an estimate, but no valid p-value."
    if not fit.estimate.se > 0:
        return "The units' changes do not vary, so there is no p-value."
    if fit.smallest_p >= alpha:
        scarce = fit.placebos and fit.placebos.floor < alpha and fit.inference != "placebo"
        cause = "so few draws" if scarce else wording.counted(units, "unit")
        return (
            f"With {cause} the p-value cannot fall below {wording.p_value(fit.smallest_p)}, "
            "so no result can be significant."
        )
    return None


def why_widened(fit: Measurement, is_rate: bool) -> str | None:
    if not isinstance(fit.rule, Drifting):
        return None
    drift = wording.amount(fit.rule.shift * float(fit.estimate.se), rate=is_rate, signed=True)
    return (
        "Treated and control units were clearly drifting apart before launch. Had that gone on, "
        f"it alone would show as {drift}, so the interval and p-value allow for it."
    )


def with_drift(reason: str, fit: Measurement) -> str:
    """The verdict's sentence, and why a result that looks clear is not."""
    if not isinstance(fit.rule, Drifting):
        return reason
    return f"{reason} The drift before launch could account for the result."


def few_units(fit: Measurement, spec: DidSpec) -> list[Check]:
    """A warning when analytic errors were asked for where they are known to fail."""
    count = fewest_clusters(fit.rollout)
    if spec.inference not in ("cluster", "collapse") or count >= _FEW:
        return []
    few = wording.counted(round(count), "cluster" if spec.cluster else "unit")
    message = (
        f"One side has in effect only {few}, so this test finds effects far too often. The "
        "default inference allows for that."
    )
    return [Check("few_units", "warn", message)]
