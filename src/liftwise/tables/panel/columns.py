"""What a panel's options ask of its table."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.did import DidSpec
from liftwise.sql.expressions.formulas import Aggregate, Formula, Slot
from liftwise.sql.expressions.metrics import Metric, parse_filter, parse_metrics
from liftwise.sql.names import TOTALS
from liftwise.sql.source import Selection, Source
from liftwise.tables.panel.campaign import extremes_of, spend_metric


@dataclass(frozen=True)
class Columns:
    #: With each column under its exact name.
    spec: DidSpec
    #: The metrics, then the placebo metrics.
    metrics: Sequence[Metric]
    covariates: Sequence[Metric]
    spend: Metric | None
    where: Formula
    live: Formula | None

    @classmethod
    def of(cls, source: Source, spec: DidSpec) -> "Columns":
        spec = _with_exact_names(source, spec)
        metrics = _means(source, spec.metrics, "metric")
        metrics += _means(source, spec.placebo_metrics, "placebo_metrics")
        return cls(
            spec,
            metrics,
            _means(source, spec.covariates, "covariates"),
            spend_metric(source, spec.spend),
            parse_filter(spec.where, source),
            _flag(source, spec.treated),
        )

    @property
    def weights(self) -> Formula | None:
        column = self.spec.weights
        return Formula((Aggregate("avg", Formula((Slot(column, "number"),))),)) if column else None

    @property
    def selection(self) -> Selection:
        spec = self.spec
        launches = [spec.start] if spec.start else []
        groups = [*spec.strata, *filter(None, [spec.cluster, spec.arm])]
        # NA is a market more often than not. Totals are found by `find_totals`.
        names = dict.fromkeys(groups, ("na", *TOTALS))
        selection = Selection(
            values=[*filter(None, [spec.weights])],
            labels=[spec.unit, *launches, *groups],
            periods=[spec.time, *launches],
            names=names | {spec.unit: ("na", *TOTALS, *spec.treated_units, *spec.control_units)},
        )
        measured = [*self.metrics, *self.covariates, *filter(None, [self.spend])]
        selection = selection.measuring(measured).filtered_by(self.where)
        return selection.computing([("`treated`", self.live)]) if self.live else selection

    def formulas(self, covariates: Sequence[Metric]) -> tuple[list[Formula], list[Formula]]:
        """What to work out for each cell, and what else only if it has several rows."""
        metrics = [*self.metrics, *covariates]
        totals = [metric.numerator for metric in (*metrics, self.spend) if metric]
        counts = extremes_of(self.spend)
        for metric in metrics:
            if metric.denominator:
                (counts if metric.form == "rows" else totals).append(metric.denominator)
        return [*totals, *filter(None, [self.weights])], counts


def _with_exact_names(source: Source, spec: DidSpec) -> DidSpec:
    exact = replace(
        spec,
        unit=source.find(spec.unit, "unit"),
        time=source.find(spec.time, "time"),
        weights=spec.weights and source.find(spec.weights, "weights"),
        start=spec.start and source.find(spec.start, "start"),
        strata=tuple(source.find(column, "strata") for column in spec.strata),
        cluster=spec.cluster and source.find(spec.cluster, "cluster"),
        arm=spec.arm and source.find(spec.arm, "arm"),
    )
    if exact.unit == exact.time:
        raise InputError(f"`unit` and `time` both name {wording.quoted(exact.unit)}.")
    return exact


def _means(source: Source, texts: Sequence[str], option: str) -> list[Metric]:
    metrics = parse_metrics(texts, source, option)
    for metric in metrics:
        if metric.form == "quantile":
            raise InputError(
                f"{wording.quoted(metric.text)} is a quantile, and a rollout is measured on "
                "means, totals and rates. Use a share instead, such as slow=(latency > 500)."
            )
    return metrics


def _flag(source: Source, treated: str | None) -> Formula | None:
    if treated is None:
        return None
    if column := source.match(treated):
        return Formula((Slot(column, "number"),))
    return parse_filter(treated, source, "treated").as_flag()
