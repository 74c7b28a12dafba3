"""What `review` shows."""

from collections import Counter
from collections.abc import Sequence

from liftwise import wording
from liftwise.render.blocks import Block, Heading, Paragraph, TextTable, View
from liftwise.results import Interval
from liftwise.results.review import (
    FEWEST_TESTS,
    ONLY_METRIC,
    MetricReview,
    ReviewedLift,
    ReviewResult,
)

_MOST_ROWS = 15


def view(result: ReviewResult) -> View:
    metrics, level = result.metrics, wording.level(result.spec.confidence)
    totals = {
        "Metric": [metric.metric for metric in metrics],
        "Win rate": [wording.percent(metric.win_rate) for metric in metrics],
        "Claimed": [_lift(metric.claimed_total) for metric in metrics],
        "Honest": [_lift(metric.shrunk_total) for metric in metrics],
        f"{level} interval": [_span(metric.shrunk_total_interval) for metric in metrics],
        "Plan for": [_lift(metric.effect_to_plan) for metric in metrics],
    }
    findings: list[Block] = [TextTable.of(totals), Paragraph(_advice(metrics[0]))]
    for metric in metrics:
        findings += _tests(result, metric)
    tests = len({arm.test for arm in result.tests})
    return View(wording.counted(tests, "past test"), findings, _method(result), headline="review")


def ranked(result: ReviewResult, metric: MetricReview) -> list[ReviewedLift]:
    """What was shipped and then the rest, each from the best claim down."""
    worse = 1 if metric.lower_is_better else -1
    arms = [arm for arm in result.tests if arm.metric == metric.metric]
    return sorted(arms, key=lambda arm: (not arm.shipped, worse * arm.lift))


def of_metric(title: str, metric: MetricReview) -> str:
    return title if metric.metric == ONLY_METRIC else f"{title}: {metric.metric}"


def _advice(metric: MetricReview) -> str:
    if metric.tests < FEWEST_TESTS:
        return f"Nothing is shrunk for a metric with fewer than {FEWEST_TESTS} tests."
    if metric.effect_to_plan is None:
        return (
            "These tests show no gains beyond what noise would give, so they suggest no size to "
            "plan for. Run larger tests, or try bolder changes."
        )
    return (
        f"Size the next test to detect {_lift(metric.effect_to_plan)}. Half of all the true gain "
        "came from lifts at least that large."
    )


def _tests(result: ReviewResult, metric: MetricReview) -> Sequence[Block]:
    arms = ranked(result, metric)
    shown, sizes = arms[:_MOST_ROWS], Counter(arm.test for arm in arms)
    columns = {
        "Test": [arm.name if sizes[arm.test] > 1 else arm.test for arm in shown],
        "Shipped" if result.knows_shipped else "Winner": [
            "yes" if arm.shipped else "no" for arm in shown
        ],
        "Lift": [_lift(arm.lift) for arm in shown],
    }
    if metric.shrunk_total is not None:
        level = wording.level(result.spec.confidence)
        columns["Shrunk"] = [_lift(arm.shrunk_lift) for arm in shown]
        columns[f"{level} interval"] = [_span(arm.shrunk_interval) for arm in shown]
        columns["Chance better"] = [_chance(arm.chance_better or 0) for arm in shown]
    blocks: list[Block] = [Heading(of_metric("Each test", metric)), TextTable.of(columns, labels=2)]
    if len(arms) > len(shown):
        blocks.append(Paragraph(f"The CSV and the JSON have all {len(arms):,}."))
    return blocks


def _method(result: ReviewResult) -> list[str]:
    counted = "what was shipped" if result.knows_shipped else "each winning test's best arm"
    method = [
        "A test won if an arm was significantly better than its control. The totals add up the "
        f"lifts of {counted}.",
        "Winners are partly lucky. So the spread of true lifts is fitted to all the tests of a "
        "metric, and each lift is shrunk by it. The intervals allow for doubt about that spread.",
        "Assumes that the tests which lost are here too, and that effects add up and last.",
    ]
    if len({arm.name for arm in result.tests}) > len({arm.test for arm in result.tests}):
        method.append(
            "The arms of a test are taken to share a control of their own size. Wins have "
            "Dunnett's correction."
        )
    if falling := [metric.metric for metric in result.metrics if metric.lower_is_better]:
        method.append(f"Lower is better for {wording.joined(falling)}.")
    return method


def _lift(lift: float | None) -> str:
    return wording.percent(lift, signed=True)


def _span(interval: Interval | None) -> str:
    return wording.lifts([interval] if interval else None)


def _chance(chance: float) -> str:
    return ">99%" if chance > 0.99 else "<1%" if chance < 0.01 else f"{chance:.0%}"
