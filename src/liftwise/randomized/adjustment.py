"""Chooses and fits each metric's covariate index. Nothing here looks at who is in which arm."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.randomized.cupac import Cut, Learned, scored_moments, train
from liftwise.randomized.cuped import Index, Regression, linear_indexes
from liftwise.randomized.loading import load_units
from liftwise.randomized.pilot import Profile
from liftwise.randomized.requests import Block, Grouped
from liftwise.randomized.summary import Survey
from liftwise.randomized.terms import metric_block
from liftwise.specs.units import UnitSpec
from liftwise.tables.assignment import Layout
from liftwise.tables.quantiles import as_shares
from liftwise.tables.units import KEY, Feature, Measure, UnitTable


@dataclass(frozen=True)
class Prepared:
    survey: Survey
    order: int
    indexes: Mapping[str, Index]
    learned: tuple[Learned, ...]
    #: Beside a learned index, plain CUPED on the best single covariate.
    plain: Mapping[str, Index]
    notes: tuple[str, ...]

    def reduce(self, cuts: Sequence[Cut]) -> dict[tuple[str, Cut], Grouped]:
        """Each metric's moments of (numerator, denominator, index), in each cut."""
        units = self.survey.units
        found: dict[tuple[str, Cut], Grouped] = {}
        for learned in self.learned:
            found |= scored_moments(units, self.survey.profile, learned, cuts, self.order)
        for cut in cuts:
            rest = [measure for measure in units.measures if (measure.name, cut) not in found]
            blocks = [self.block(cut.of(each), self.indexes[each.name]) for each in rest]
            grouped = self.survey.reducer.grouped(blocks, cut.code)
            found |= {(each.name, cut): sums for each, sums in zip(rest, grouped, strict=True)}
        return found

    def block(self, measure: Measure, index: Index) -> Block:
        return metric_block(self.survey.profile, measure, [index.sql], self.order)


def random_buckets(units: UnitTable, count: int) -> Cut:
    """Keyed units in about `count` random groups an arm; if they are few, each on its own.

    Groups of independent units are independent too, so resampling or reassigning the groups has
    the same limit as doing so with units, at a cost that does not grow with the table.
    """
    return Cut(KEY if max(units.counts) <= count else f"{KEY} % {count}")


def uses_learner(spec: UnitSpec, features: Sequence[Feature]) -> bool:
    if spec.adjust in ("none", "cuped") or not features:
        return False
    is_asked_for = spec.adjust == "cupac" or spec.model is not None or spec.history is not None
    return is_asked_for or len(features) > 1 or features[0].is_category


def likely_blocks(units: UnitTable, profile: Profile, spec: UnitSpec, order: int) -> list[Block]:
    """What `prepare` and `reduce` will ask for if every covariate turns out to be sound."""
    blocks = []
    for measure in units.measures:
        features = _own_features(spec, measure)
        if not features:
            blocks.append(metric_block(profile, measure, order=order))
        elif not uses_learner(spec, features) and not _may_weigh_rows(units, measure):
            blocks.append(Regression(measure, features, True).block(units, profile, order))
    return blocks


def _own_features(spec: UnitSpec, measure: Measure) -> tuple[Feature, ...]:
    if spec.adjust == "none":
        return ()
    return tuple(each for each in measure.features if not _is_outcome(each, measure))


def _is_outcome(feature: Feature, measure: Measure) -> bool:
    return not feature.is_built and measure.metric.columns == [feature.name]


def _may_weigh_rows(units: UnitTable, measure: Measure) -> bool:
    return measure.metric.form == "rows" and bool(measure.denominator) and not units.is_from_logs


def prepare(
    session: Session,
    spec: UnitSpec,
    survey: Survey,
    order: int,
    *,
    leaked: Collection[Feature] = (),
    moved_rows: Collection[str] = (),
) -> Prepared:
    """`leaked` covariates are left out. `moved_rows` are metrics whose row counts differ by arm."""
    units = survey.units
    usable = {each for each in units.features if each not in leaked and survey.varies(each)}
    requests = [
        Regression(
            measure,
            tuple(each for each in _own_features(spec, measure) if each in usable),
            is_plain=spec.adjust == "cuped",
            by_rows=_may_weigh_rows(units, measure) and measure.name not in moved_rows,
        )
        for measure in units.measures
    ]
    sharing: dict[tuple[Feature, ...], list[Regression]] = {}
    for request in requests:
        if uses_learner(spec, request.features):
            sharing.setdefault(request.features, []).append(request)
    learned = tuple(_learn(session, spec, units, group) for group in sharing.values())

    indexes = dict.fromkeys((measure.name for measure in units.measures), Index())
    linear = [each for each in requests if each.features and each.features not in sharing]
    indexes |= _by_name(survey, linear, order)
    singles = []
    for group, each in zip(sharing.values(), learned, strict=True):
        for target, request in enumerate(group):
            indexes[request.measure.name] = Index(_learned_method(spec, each, target))
            if (best := each.predictor.scorer.best_column(target)) is not None:
                singles.append(replace(request, features=(each.features[best],), is_plain=True))
    plain = _by_name(survey, singles, order)
    return Prepared(survey, order, indexes, learned, plain, _notes(spec, units, usable, leaked))


def _by_name(survey: Survey, requests: Sequence[Regression], order: int) -> dict[str, Index]:
    indexes = linear_indexes(survey, requests, order)
    return {each.measure.name: index for each, index in zip(requests, indexes, strict=True)}


def _learn(
    session: Session, spec: UnitSpec, units: UnitTable, group: Sequence[Regression]
) -> Learned:
    measures, features = tuple(each.measure for each in group), group[0].features
    by_rows = tuple(each.by_rows for each in group)
    teacher, targets = units, measures
    if spec.history is not None:
        past = replace(spec, data=spec.history, where=None, strata=(), attributes=None)
        teacher = as_shares(load_units(session, past, Layout()))[0].keyed(spec.seed)
        by_name = {measure.name: measure for measure in teacher.measures}
        targets = tuple(by_name[measure.name] for measure in measures)
        _require_alike(features, teacher)
    return Learned(measures, features, train(teacher, targets, features, by_rows, spec.model))


def _require_alike(features: Sequence[Feature], history: UnitTable) -> None:
    kinds = {(each.column, each.is_category) for each in history.features}
    for feature in features:
        if (feature.column, feature.is_category) not in kinds:
            raise InputError(
                f"Column {wording.quoted(feature.name)} holds text in one of the data and "
                "`history`, and numbers in the other."
            )


def _learned_method(spec: UnitSpec, learned: Learned, target: int) -> str:
    trained = "trained on history" if spec.history is not None else "cross-fitted"
    features = wording.counted(len(learned.features), "feature")
    model = learned.predictor.scorer.describe(target)
    return f"CUPAC on {features} ({model}, {trained})"


def _notes(
    spec: UnitSpec, units: UnitTable, usable: Collection[Feature], leaked: Collection[Feature]
) -> tuple[str, ...]:
    if spec.adjust == "none":
        return ()
    supplied = [each for each in units.features if not each.is_built]
    constant = [each.name for each in supplied if each not in usable and each not in leaked]
    notes = [f"Not used, as constant or empty: {wording.examples(constant, most=5)}."] * bool(
        constant
    )
    if not usable and len(supplied) < len(units.features):
        notes.append("No events precede exposure, so the built features are empty.")
    notes += [
        f"{measure.name} is not used as its own covariate."
        for measure in units.measures
        if any(_is_outcome(each, measure) for each in measure.features)
    ]
    return tuple(notes)
