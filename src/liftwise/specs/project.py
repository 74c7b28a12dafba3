"""The files of a project folder: liftwise.toml, and a plan for each test under tests/."""

import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs import VERBS, spec_type
from liftwise.specs.losses import Loss
from liftwise.specs.options import TEXT, Flag, Kind
from liftwise.specs.plans import read_toml
from liftwise.specs.units import Cap, Span

#: Raised only with a migration here that brings every earlier format up to date.
FORMAT = 1
SETTINGS, TESTS, RESULTS = "liftwise.toml", "tests", "results"
MOST_TESTS = 5000

_METRIC_KEYS = {"sql": TEXT, "description": TEXT, "lower_is_better": Flag()}
_METRIC_KEYS |= {"guardrail": Loss(), "cap": Cap(), "window": Span()}
#: What a test's file may say beside its plan.
TEST_KEYS = {"description": TEXT, "shipped": Kind(), "archived": Flag()}


@dataclass(frozen=True)
class SharedMetric:
    """A metric that means the same in every test that names it."""

    name: str
    sql: str
    description: str = ""
    lower_is_better: bool = False
    guardrail: float | str | None = None
    cap: float | None = None
    window: str | None = None


@dataclass(frozen=True)
class TestFile:
    name: str
    path: Path
    #: Its own options, without those that it inherits.
    options: Mapping[str, Any] = field(default_factory=dict)
    description: str = ""
    #: The arm that was shipped, or true or false, where that is not what the decision said.
    shipped: str | bool | None = None
    #: Its stored result stands, and its data are not read again.
    archived: bool = False


@dataclass(frozen=True)
class Project:
    folder: Path
    defaults: Mapping[str, Any]
    metrics: Mapping[str, SharedMetric]

    def test_paths(self) -> dict[str, Path]:
        """By the test's name. Editors' hidden files and backups are no tests."""
        files = sorted((self.folder / TESTS).glob("[!.~#]*.[tT][oO][mM][lL]"))
        if len(files) > MOST_TESTS:
            raise InputError(f"{TESTS}/ has {len(files):,} plans; the limit is {MOST_TESTS:,}.")
        names = [wording.folded(path.stem) for path in files]
        if twins := [path.name for path in files if names.count(wording.folded(path.stem)) > 1]:
            raise InputError(f"{wording.examples(twins)} in {TESTS}/ name the same test.")
        return {path.stem: path for path in files}

    def metric(self, name: str) -> SharedMetric | None:
        folded = {wording.folded(key): metric for key, metric in self.metrics.items()}
        return self.metrics.get(name) or folded.get(wording.folded(name))


def is_project(folder: Any) -> bool:
    if not isinstance(folder, str | os.PathLike):
        return False
    # Unlike Path's methods, these raise on no name.
    return os.path.isfile(os.path.expanduser(Path(folder, SETTINGS)))  # noqa: PTH111, PTH113


def read_project(folder: str | os.PathLike[str]) -> Project:
    folder = Path(folder).expanduser()
    folder = folder.parent if folder.name == SETTINGS else folder
    if not is_project(folder):
        raise InputError(f"There is no {SETTINGS} in {folder.absolute()}. Run: liftwise init")
    content = read_toml(folder / SETTINGS)
    if str(version := content.get("format", FORMAT)) != str(FORMAT):
        raise InputError(f"{SETTINGS} has format {version!r}; this liftwise reads format {FORMAT}.")
    require_known(content, ("format", "defaults", "metrics"), SETTINGS)
    defaults, metrics = (_section(content, name) for name in ("defaults", "metrics"))
    options = {name for verb in VERBS for name in spec_type(verb).options()}
    require_known(defaults, {"verb", *options}, f"[defaults] of {SETTINGS}")
    shared = {name: _metric(name, definition) for name, definition in metrics.items()}
    return Project(folder.resolve(), defaults, shared)


def read_test(path: Path) -> TestFile:
    content = read_toml(path)
    own = {key: content.pop(key) for key in TEST_KEYS if key in content}
    read = _read(own, TEST_KEYS, f"{TESTS}/{path.name}")
    if not isinstance(read.get("shipped", False), bool):
        read["shipped"] = str(read["shipped"])
    return TestFile(path.stem, path, content, **read)


def tokens(formula: str) -> tuple[str, ...]:
    """Its words, signs and quoted texts: the same however it is spaced or broken into lines."""
    return tuple(re.findall(r"""'[^']*'|"[^"]*"|\w+|\S""", formula))


def require_known(keys: Collection[str], known: Collection[str], place: str) -> None:
    for key in keys:
        if key not in known:
            hint = wording.suggestion(key, sorted(known))
            raise InputError(f"There is no key {wording.quoted(key)} for {place}. {hint}")


def _section(content: Mapping[str, Any], name: str) -> dict[str, Any]:
    if not isinstance(section := content.get(name, {}), dict):
        raise InputError(f"In {SETTINGS}, {name} must be a section, as in [{name}].")
    return section


def _metric(name: str, definition: Any) -> SharedMetric:
    place = f"[metrics.{name}] of {SETTINGS}"
    keys = definition if isinstance(definition, dict) else {"sql": definition}
    require_known(keys, _METRIC_KEYS, place)
    if "sql" not in keys:
        raise InputError(f'{place} needs its definition, as in sql = "sum(amount)".')
    if not name.strip() or not (name[0].isalnum() and set(name).isdisjoint("=<>!()'\"")):
        raise InputError(f"The name in {place} must be plain words, such as order_value.")
    return SharedMetric(name, **_read(keys, _METRIC_KEYS, place))


def _read(values: Mapping[str, Any], kinds: Mapping[str, Kind], place: str) -> dict[str, Any]:
    read = {}
    for key, value in values.items():
        try:
            read[key] = kinds[key].read(value)
        except ValueError as wanted:
            got = wording.quoted(value)
            raise InputError(f"In {place}, {key} must be {wanted}; got {got}.") from None
    return read
