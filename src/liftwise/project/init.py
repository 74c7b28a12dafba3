"""Writes a commented project that runs, from a look at the data."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import tomli_w

from liftwise import wording
from liftwise.errors import InputError
from liftwise.io.session import Session
from liftwise.io.writing import write_text
from liftwise.specs.init import InitSpec
from liftwise.specs.plans import relative, with_paths
from liftwise.specs.project import FORMAT, MOST_TESTS, SETTINGS, TESTS
from liftwise.specs.spelling import written_options
from liftwise.sql.executor import fetch
from liftwise.sql.requests import Aggregates
from liftwise.sql.source import Selection, Source
from liftwise.tables.roles import Roles, likely_control, suggest_roles

_DATA_FILES = (".csv", ".tsv", ".parquet", ".jsonl", ".xlsx", ".gz")
_MOST_FILES, _MOST_KINDS, _MOST_METRICS = 20, 8, 6
_COMMENTS = {
    "data": "Who was in which arm. Paths start at this file.",
    "events": "What they did, with the time of each event.",
    "unit": "What was randomized.",
    "experiment_column": "Names each row's test. A plan is for the test that has its file's name.",
    "window": "How long after its first exposure a unit's events count.",
    "metrics": "For a test that names none. The first decides.",
    "covariates": "From before the test. Remove any that the change could have moved.",
    "db": "Name this server as --db, or in LIFTWISE_DB, to let the plans read it.",
}
_OPENING = "# Run `liftwise update` to read out every test in tests/.\n" + f"format = {FORMAT}\n"
_ABOUT_DEFAULTS = "# Any option of a plan file. A test's own wins, and false takes one away."
_ABOUT_METRICS = (
    "# Metrics mean the same in every test that names them. Beside sql, each may have a\n"
    '# description, lower_is_better = true, guardrail = "2%", cap = 0.99 and its own window.'
)
_ABOUT_TEST = """
# description = "What changed, and why"
# metrics = ["..."]        # the first decides
# split = { ... }          # each arm's planned share, unless they are equal
# While it runs there is no decision, unless its planned size makes daily looks safe:
# planned_units = 100_000
"""


def init(folder: Path, spec: InitSpec) -> list[str]:
    """Write the project, and say what was written and what was guessed."""
    if (folder / SETTINGS).exists():
        raise InputError(f"{folder / SETTINGS} exists already. Edit it, or name another folder.")
    with Session() as session:
        spec = spec if spec.data else _with_files_in(folder, spec, session)
        if not spec.data:
            _write(folder, _settings({}, {}), {})
            return [f"Wrote {folder / SETTINGS}. No data were given or found: name them in it."]
        source = session.open(spec.data, spec)
        roles = suggest_roles(source)
        logs = {key: session.open(data, spec) for key, data in (spec.events or {}).items()}
        event_roles = {key: suggest_roles(log) for key, log in logs.items()}
        spec = _with_columns(spec, source, roles, logs, event_roles)
        tests, notes = _tests(spec, source)
    metrics = _event_metrics(spec, event_roles) if logs else _column_metrics(roles)
    if not metrics:
        raise InputError(f"{source.name} has no column of numbers to measure. Give `events`.")
    defaults = {name: value for name, value in written_options(spec).items() if name != "window"}
    defaults |= {"window": spec.window} if logs else {}
    defaults |= {"covariates": list(roles.covariates)} if roles.covariates else {}
    defaults["metrics"] = list(metrics)[:_MOST_METRICS]
    defaults = with_paths(InitSpec, defaults, lambda file: relative(file, folder))
    if logs and all(key.isdigit() for key in logs):
        files = list(defaults["events"].values())
        defaults["events"] = files if files[1:] else files[0]
    _write(folder, _settings(defaults, metrics), tests)
    columns = [name for name in ("unit", "arm", "time", "experiment_column") if name in defaults]
    guesses = [f"{name} is {wording.quoted(defaults[name])}" for name in columns]
    guesses.append(f"{wording.quoted(next(iter(metrics)))} decides")
    wrote = (
        f"Wrote {folder / SETTINGS} with {wording.counted(len(metrics), 'metric')}, and "
        f"{wording.counted(len(tests), 'plan')} in {folder / TESTS}."
    )
    return [wrote, f"Check these: {wording.joined(guesses)}.", *notes]


def _with_files_in(folder: Path, spec: InitSpec, session: Session) -> InitSpec:
    """The exposures are the file that has arms, and events the others that have their units."""
    paths = [path for pattern in ("*", "data/*") for path in sorted(folder.glob(pattern))]
    found: dict[str, tuple[Source, Roles]] = {}
    for path in [path for path in paths if path.suffix.lower() in _DATA_FILES][:_MOST_FILES]:
        with suppress(InputError):
            source = session.open(str(path), spec)
            found[str(path)] = source, suggest_roles(source)
    with_arms = [
        path for path, (source, roles) in found.items() if source.match(spec.arm or roles.arm or "")
    ]
    named = [path for path in with_arms if re.search("assign|expos", Path(path).name.lower())]
    if not (candidates := named or with_arms):
        return spec
    if len(candidates) > 1:
        raise InputError(f"{wording.examples(candidates)} each have arms. Name one as `data`.")
    roles = found.pop(candidates[0])[1]
    unit = spec.unit or roles.unit or ""
    events = [
        path for path, (log, own) in found.items() if roles.time and own.time and log.match(unit)
    ]
    return replace(spec, data=candidates[0], events=spec.events or events or None)


def _with_columns(
    spec: InitSpec,
    source: Source,
    roles: Roles,
    logs: Mapping[str, Source],
    event_roles: Mapping[str, Roles],
) -> InitSpec:
    shared = [name for name in source.columns if all(log.match(name) for log in logs.values())]
    others = [
        name for name in shared if name not in (roles.time, roles.arm, roles.experiment_column)
    ]
    unit = roles.unit if roles.unit in shared or not logs else next(iter(others), None)
    guesses = {"arm": roles.arm, "unit": unit, "experiment_column": roles.experiment_column}
    columns = {}
    for option, guess in (guesses | ({"time": roles.time} if logs else {})).items():
        if name := getattr(spec, option) or guess:
            columns[option] = source.find(name, option)
        elif option == "arm" or (logs and option != "experiment_column"):
            raise InputError(
                f"No column of {source.name} looks like the {option}. Name it as `{option}`. "
                f"The choices are {wording.examples(source.columns, most=12)}."
            )
    times = [event_roles[key].time for key, log in logs.items() if not log.match(columns["time"])]
    if None in times and not spec.event_time:
        raise InputError("No column of the events looks like their time. Name it as `event_time`.")
    event_time = spec.event_time or next(iter(times), None)
    return InitSpec.build(vars(spec) | columns | {"event_time": event_time})


def _tests(spec: InitSpec, source: Source) -> tuple[dict[str, dict[str, str]], list[str]]:
    """Each test's options by the name of its file, and notes on the controls that were guessed."""
    columns = [*filter(None, [spec.experiment_column]), str(spec.arm)]
    table = source.load(Selection(labels=columns))
    request = Aggregates(
        table, ["count(*)"], by=list(map(table.label, columns)), limit=10 * MOST_TESTS
    )
    arms, spelt = defaultdict(list), dict[str, str]()
    # The commonest spelling of a name comes first.
    for *test, arm, _ in sorted(filter(all, fetch(request)), key=lambda row: (-row[-1], row)):
        name = test[0] if test else Path(str(spec.data)).name.split(".")[0]
        arms[spelt.setdefault(name.lower(), name)].append(arm)
    if len(arms) > MOST_TESTS:
        raise InputError(f"There are over {MOST_TESTS:,} tests. Is `experiment_column` an id?")
    tests: dict[str, dict[str, str]] = {}
    guessed = []
    for name, labels in arms.items():
        control = spec.control or likely_control(labels)
        guessed += [] if control else [name]
        own = {} if spec.control or control == "control" else {"control": control or min(labels)}
        file = _unused(re.sub(r"[^\w-]+", "_", name).strip("_-")[:80] or "test", tests)
        tests[file] = own | (
            {"experiment": name} if spec.experiment_column and file != name else {}
        )
    note = (
        f"No arm of {wording.examples(guessed)} is named like a control, so check `control` there."
    )
    return tests, [note] if guessed else []


def _unused(name: str, taken: Mapping[str, Any]) -> str:
    folded = set(map(wording.folded, taken))
    names = (name, *(f"{name}_{number}" for number in range(2, len(taken) + 3)))
    return next(name for name in names if wording.folded(name) not in folded)


def _column_metrics(roles: Roles) -> dict[str, str]:
    return {_name(column): column for column in roles.metrics}


def _event_metrics(spec: InitSpec, logs: Mapping[str, Roles]) -> dict[str, str]:
    metrics: dict[str, str] = {}
    for key, roles in logs.items():
        if len(logs) > 1 and key.isdigit():
            key = Path(spec.events[key]).name.split(".")[0]
        for name, sql in _of_one_log(spec, roles, f"{_identifier(key)}." if len(logs) > 1 else ""):
            metrics[_unused(_name(name), metrics)] = sql
    return metrics


def _of_one_log(spec: InitSpec, roles: Roles, prefix: str) -> Iterator[tuple[str, str]]:
    places = {column.name: place for place, column in enumerate(roles.columns)}
    named = [
        name for name in roles.categories if re.search("kind|type|event|name|action", name.lower())
    ]
    kind = next(iter(named), None)

    def only(label: str) -> str:
        literal = label.replace("'", "''")
        return f" filter (where {prefix}{_identifier(str(kind))} = '{literal}')"

    for column in [name for name in roles.metrics if name != spec.unit]:
        kinds = {row[places[kind]] for row in roles.rows if row[places[column]]} if kind else set()
        yield (
            column,
            f"sum({prefix}{_identifier(column)})" + (only(*kinds) if len(kinds) == 1 else ""),
        )
    rows = f"count({prefix}{_identifier(str(spec.unit))})" if prefix else "count(*)"
    for label in roles.columns[places[kind]].labels[:_MOST_KINDS][::-1] if kind else ():
        yield f"any {label}", f"{rows}{only(label)} > 0"
    yield prefix[:-1] or "events", rows


def _identifier(name: str) -> str:
    return (
        name
        if re.fullmatch(r"[a-z]\w*_\w+|amount|kind", name)
        else '"' + name.replace('"', '""') + '"'
    )


def _name(text: str) -> str:
    return re.sub(r"\W+", "_", text.lower()).strip("_") or "metric"


def _settings(defaults: Mapping[str, Any], metrics: Mapping[str, str]) -> str:
    lines = [_OPENING, _ABOUT_DEFAULTS, "[defaults]"]
    for name, value in defaults.items():
        lines += [*([f"# {_COMMENTS[name]}"] if name in _COMMENTS else []), _setting(name, value)]
    if not defaults:
        example = {"data": "assignments.parquet", "events": "events.parquet", "unit": "user_id"}
        example |= {"arm": "variant", "time": "ts", "window": "14d", "experiment_column": "flag"}
        lines += [f"# {_setting(name, value)}" for name, value in example.items()]
    lines += ["", _ABOUT_METRICS]
    lines += [tomli_w.dumps({"metrics": {name: {"sql": sql}}}) for name, sql in metrics.items()]
    lines += [] if metrics else ['# [metrics.revenue]\n# sql = "sum(amount)"\n']
    return "\n".join(lines)


def _setting(name: str, value: Any) -> str:
    """On one line, so that a mapping opens no section of its own."""
    if isinstance(value, Mapping):
        return f"{name} = {{ {', '.join(_setting(key, item) for key, item in value.items())} }}"
    return re.sub(
        r",?\n *", lambda gap: ", " if "," in gap[0] else "", tomli_w.dumps({name: value})
    ).replace(", ]", "]")


def _write(folder: Path, settings: str, tests: Mapping[str, Mapping[str, str]]) -> None:
    try:
        (folder / TESTS).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}.") from error
    for name, options in tests.items():
        if not os.path.lexists(path := folder / TESTS / f"{name}.toml"):
            write_text(path, tomli_w.dumps({"verb": "ab", **options}) + _ABOUT_TEST)
    write_text(folder / SETTINGS, settings)
