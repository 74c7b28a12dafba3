"""A test's whole plan: its own file, the project's defaults and the metrics that it names."""

import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io.paths import matching
from liftwise.io.session import Session
from liftwise.specs import VERBS, spec_type
from liftwise.specs.base import DataSpec, Spec
from liftwise.specs.options import Flag
from liftwise.specs.plans import located, on_named_server, spec_in, with_paths
from liftwise.specs.project import (
    SETTINGS,
    TEST_KEYS,
    TESTS,
    Project,
    SharedMetric,
    TestFile,
    require_known,
)
from liftwise.specs.units import Moment

#: Of a test whose file gives none. It stays the same while the project's own format does.
_PLAN_FORMAT = 2
_METRIC_LISTS = ("metric", "metrics", "placebo_metrics")
#: The options that mean nothing without an event log.
_OF_LOGS = ("event_time", "window", "windows", "features_before")
#: The options that name a column of the data.
_OF_COLUMNS = ("experiment_column", "time", "arm", "unit")


@dataclass(frozen=True)
class Plan:
    #: The project's.
    folder: Path
    file: TestFile
    spec: Spec
    #: The shared metrics that it uses.
    metrics: tuple[str, ...]
    #: When it stops running.
    until: str | None
    #: The column that dates its rows.
    time: str | None

    @property
    def name(self) -> str:
        return self.file.name


def whole_plan(project: Project, test: TestFile, session: Session, db: str | None) -> Plan:
    own, place = dict(test.options), f"{TESTS}/{test.path.name}"
    verb = wording.folded(str(own.pop("verb", project.defaults.get("verb", "ab"))))
    if verb not in VERBS:
        raise InputError(f"{place} names no verb of liftwise. {wording.suggestion(verb, VERBS)}")
    kind, version = spec_type(verb), own.pop("format", _PLAN_FORMAT)
    require_known(own, {*kind.options(), *TEST_KEYS, "until", "metric"}, place)
    inherited = {
        name: value
        for name, value in project.defaults.items()
        if name in (*kind.options(), "until") and name not in own
    }
    if {"metric", "metrics"} & set(own):
        inherited = _without(inherited, "metric", "metrics")
    own = {name: value for name, value in own.items() if not _is_unset(kind, name, value)}
    if db and ("db" in own | inherited or not _is_file((inherited | own).get("data"), project)):
        (own if "db" in own else inherited)["db"] = db
    if "db" not in own | inherited:
        own = with_paths(kind, own, lambda file: _beside(file, project.folder))
        inherited = with_paths(kind, inherited, lambda file: located(file, project.folder))

    def built(options: Mapping[str, Any]) -> Spec:
        spec = spec_in({"format": version, "verb": verb, **options}, test.path.absolute())
        return on_named_server(spec, place, db if "db" in options else None)

    if "data" in own and issubclass(kind, DataSpec):
        inherited = _fitting(inherited, own, session, place, db)
    options, until, time = _placed(inherited, own, kind, place)
    if "experiment_column" in options:
        options.setdefault("experiment", test.name)
    used = _define_metrics(project, options, kind)
    _apply_settings(project, test, options, kind, used)
    names = tuple(metric.name for metric in used)
    plan = Plan(project.folder, test, built(options), names, until, time)
    _require_metrics(project, plan.spec, session, place)
    return plan


def _placed(
    inherited: Mapping[str, Any], own: Mapping[str, Any], kind: type[Spec], place: str
) -> tuple[dict[str, Any], str | None, str | None]:
    """The verb's options; then `until` and `time`, which without logs only the project may use."""
    options = {**inherited, **own}
    until, time = _until(options.get("until"), place), options.get("time")
    if "events" not in options:
        options = _without(_without(inherited, *_OF_LOGS) | dict(own), "until")
        options = _without(options, "time") if kind.verb == "ab" else options
    elif "until" not in kind.options():
        options = _without(options, "until")
    return options, until, str(time) if time else None


def default_exposures(project: Project, session: Session, db: str | None) -> Any:
    """A plan that reads the shared exposure log, for a project that has no such test yet."""
    if not {"experiment_column", "events"} <= project.defaults.keys():
        return None
    options = {"verb": "ab", "metrics": "count(*)", "guardrails": False, "primary": False}
    test = TestFile("any", project.folder / TESTS / "any.toml", options)
    return whole_plan(project, test, session, db).spec


def _without(options: Mapping[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def _is_unset(kind: type[Spec], name: str, value: Any) -> bool:
    """TOML has no null, so false takes a default away. An arm may really be called false."""
    is_flag = name in kind.options() and isinstance(kind.options()[name].kind, Flag)
    return value is False and not is_flag and name not in ("control", "experiment")


def _beside(file: str, folder: Path) -> str:
    """As in any plan, a path starts at its file; or else at the project, as the defaults' do."""
    if file.startswith("~/") or "://" in file:
        return file
    near, far = (located(os.path.normpath(Path(start, file)), folder) for start in (TESTS, ""))
    return far if matching(far) and not matching(near) else near


def _is_file(data: Any, project: Project) -> bool:
    """True too for a plan without data, which no database could serve."""
    return not isinstance(data, str) or bool(matching(_beside(data, project.folder)))


def _until(value: Any, place: str) -> str | None:
    try:
        return None if value is None else Moment().read(value)
    except ValueError as wanted:
        raise InputError(f"In {place}: `until` must be {wanted}.") from None


def _fitting(
    inherited: Mapping[str, Any], own: Mapping[str, Any], session: Session, place: str, db: Any
) -> dict[str, Any]:
    """A test with data of its own inherits no column that they lack, nor logs without a time."""
    given = {**inherited, **own}
    reading = DataSpec.build({name: given[name] for name in DataSpec.options() if name in given})
    safe = on_named_server(reading, place, db if reading.db else None)
    assert isinstance(safe, DataSpec)
    source = session.open(safe.data, safe)
    absent = [
        name for name in _OF_COLUMNS if name in inherited and not source.match(str(inherited[name]))
    ]
    if {"time", "unit"} & set(absent):
        absent.append("events")
    return _without(inherited, *absent, *(["attributes"] if "unit" in absent else []))


def _define_metrics(
    project: Project, options: dict[str, Any], kind: type[Spec]
) -> list[SharedMetric]:
    """Put each shared metric's definition in place of its name. What the test says wins."""
    declared, used = kind.options(), list[SharedMetric]()
    if "metric" in options and "metric" not in declared:
        options["metrics"] = options.pop("metric")
    if "guardrails" in declared:  # to name a shared metric there is to measure it
        named = [*_listed(options.get("primary")), *_mapping(kind, options, "guardrails")]
        texts = _listed(options.get("metrics"))
        names = [wording.folded(text.partition("=")[0]) for text in texts]
        extra = [
            name for name in named if project.metric(name) and wording.folded(name) not in names
        ]
        options["metrics"] = [*texts, *dict.fromkeys(extra)]
    for option in filter(options.__contains__, _METRIC_LISTS):
        texts = _listed(options[option])
        shared = [project.metric(text) for text in texts]
        texts = [f"{m.name}={m.sql}" if m else text for text, m in zip(texts, shared, strict=True)]
        options[option] = texts[0] if len(texts) == 1 else texts
        used += filter(None, shared) if option != "placebo_metrics" else []
    return used


def _apply_settings(
    project: Project,
    test: TestFile,
    options: dict[str, Any],
    kind: type[Spec],
    used: Sequence[SharedMetric],
) -> None:
    """Metric by metric, the test's own word comes first, then the metric's, then the defaults'."""
    declared = kind.options()
    names = [text.partition("=")[0].strip() for text in _listed(options.get("metrics"))]

    def is_of_other_tests(option: str, name: str) -> bool:
        is_measured = wording.folded(name) in map(wording.folded, [*names, *(m.name for m in used)])
        return option not in test.options and bool(project.metric(name)) and not is_measured

    if "lower_is_better" in declared and not isinstance(options.get("lower_is_better"), bool):
        said = _listed(options.pop("lower_is_better", None))
        falling = [name for name in said if not is_of_other_tests("lower_is_better", name)]
        if falling := [*falling, *(m.name for m in used if m.lower_is_better)]:
            options["lower_is_better"] = list(dict.fromkeys(falling))
    for option, key in (("guardrails", "guardrail"), ("cap", "cap"), ("windows", "window")):
        is_taken = option in declared and (option != "windows" or "events" in options)
        if not is_taken or test.options.get(option) is False:
            continue
        shared = {m.name: getattr(m, key) for m in used if getattr(m, key) is not None}
        given, is_own = _mapping(kind, options, option), option in test.options
        if isinstance(given, float) and shared and not is_own:  # one cap for all the others
            given = dict.fromkeys(names, given)
        if isinstance(given, Mapping):
            given = {n: value for n, value in given.items() if not is_of_other_tests(option, n)}
            options[option] = _merged(shared, given) if is_own else _merged(given, shared)


def _merged(under: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    names = set(map(wording.folded, over))
    return {n: value for n, value in under.items() if wording.folded(n) not in names} | dict(over)


def _listed(value: Any) -> list[str]:
    if isinstance(value, Mapping):
        if sections := [name for name, text in value.items() if isinstance(text, Mapping)]:
            raise InputError(
                f"[metrics.{sections[0]}] belongs in {SETTINGS}. A test defines one of its own as "
                f'in metrics = ["{sections[0]}=sum(amount)"].'
            )
        return [f"{name}={text}" for name, text in value.items()]
    return [] if value is None else list(map(str, value if isinstance(value, list) else [value]))


def _mapping(kind: type[Spec], options: Mapping[str, Any], name: str) -> Any:
    """An option's value as it is read. A bad one is left for the spec to refuse."""
    try:
        return kind.options()[name].kind.read(options.get(name, {}))
    except ValueError:
        return options[name] if isinstance(options[name], str) else str(options[name])


def _require_metrics(project: Project, spec: Spec, session: Session, place: str) -> None:
    """A bare name is a shared metric or a column."""
    texts = [text for name in _METRIC_LISTS for text in _texts(getattr(spec, name, None))]
    bare = [text for text in texts if re.fullmatch(r"[^\W\d]\w*", text)]
    if not (bare and isinstance(spec, DataSpec) and spec.data is not None):
        return
    events = getattr(spec, "events", None)
    tables = [*events.values()] if events else [spec.data, getattr(spec, "attributes", None)]
    sources = [session.open(table, spec) for table in tables if table is not None]
    for name in bare:
        if spec.verb == "ab" and not any(source.match(name) for source in sources):
            if events and session.open(spec.data, spec).match(name):
                raise InputError(
                    f"{place} names the metric {wording.quoted(name)}, a column of its `data`, but "
                    "it measures `events`. To read its `data` alone, set `events=False`."
                )
            known = [*project.metrics, *(column for source in sources for column in source.columns)]
            raise InputError(
                f"{place} names the metric {wording.quoted(name)}, which is neither in {SETTINGS} "
                f"nor a column. {wording.suggestion(name, known)}"
            )


def _texts(value: Any) -> list[str]:
    return [value] if isinstance(value, str) else list(value or ())
