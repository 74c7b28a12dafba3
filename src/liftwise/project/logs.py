"""The logs of all a project's tests. Each is surveyed once, for every column that any test uses."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from typing import Any, TypeGuard

import msgspec

from liftwise import runs
from liftwise.errors import InputError
from liftwise.io.history import results_folder
from liftwise.io.paths import files_of
from liftwise.io.session import Session
from liftwise.io.writing import write_text
from liftwise.project.checksums import digest, mentioned, plain_options
from liftwise.project.plans import Plan, default_exposures
from liftwise.project.survey import Log, Survey, take_survey
from liftwise.specs.ab import AbSpec
from liftwise.specs.base import DataSpec, Spec
from liftwise.specs.project import Project
from liftwise.sql.instants import instant
from liftwise.version import __version__

_CACHE = ".cache"


def is_from_logs(spec: Spec) -> TypeGuard[AbSpec]:
    return isinstance(spec, AbSpec) and bool(spec.events)


class Logs:
    def __init__(
        self,
        session: Session,
        project: Project,
        plans: Sequence[Plan],
        replay: str | None,
        *,
        is_cached: bool = True,
    ) -> None:
        self.session, self.project, self._is_cached = session, project, is_cached
        self.replay = instant(replay) if replay else None
        self._columns: dict[Log, set[str]] = defaultdict(set)
        self._reading: dict[Log, DataSpec] = {}
        self._surveys: dict[Log, Survey | InputError] = {}
        for spec in filter(is_from_logs, (plan.spec for plan in plans)):
            with suppress(InputError):  # which the test meets again when its turn comes
                for log in self.of(spec):
                    self._columns[log] |= mentioned(log.source, plain_options(spec))

    def of(self, spec: AbSpec) -> list[Log]:
        """The exposures, then each log of events."""
        events = [
            self._log(data, spec, [spec.event_time, spec.time]) for data in spec.events.values()
        ]
        return [self.exposures(spec), *events]

    def exposures(self, spec: AbSpec) -> Log:
        return self._log(spec.data, spec, [spec.time], spec.experiment_column)

    def _log(self, data: str, spec: AbSpec, times: Sequence[Any], tests: str | None = None) -> Log:
        source = self.session.open(data, spec)
        time = source.match(times[0] or "") or source.find(times[-1], "time")
        unit = source.find(str(spec.unit), "unit")
        tests = tests and source.find(tests, "experiment_column")
        log = Log(source, None if spec.db else data, unit, time, tests)
        self._reading[log] = spec
        return log

    def survey(self, log: Log) -> Survey:
        if log not in self._surveys:
            runs.step(f"Reading {log.source.name}")
            try:
                self._surveys[log] = self._cached(log)
            except InputError as error:
                self._surveys[log] = error
        if isinstance(survey := self._surveys[log], InputError):
            raise survey
        return survey

    def _cached(self, log: Log) -> Survey:
        """Files that have not been touched since the last update are not read again."""
        columns, spec = sorted(self._columns[log]), self._reading[log]
        if self.replay or not (log.files and self._is_cached):
            return take_survey(log, columns, self.replay)
        reading = spec.encoding, spec.sheet, spec.decimal, spec.date_order, spec.dash
        name = digest([log.files, log.unit, log.time, log.experiment_column, reading])
        path = results_folder(self.project.folder, _CACHE) / f"{name}.txt"
        files = {str(file): file.stat() for file in files_of(log.files)}
        stamps = {name: (s.st_size, s.st_mtime_ns, s.st_ctime_ns) for name, s in files.items()}
        key = digest([__version__, stamps, columns])
        with suppress(OSError, msgspec.MsgspecError, KeyError):
            return msgspec.json.decode(path.read_bytes(), type=dict[str, Survey])[key]
        survey = take_survey(log, columns, None)
        with suppress(OSError, InputError):  # it only saves time
            path.parent.mkdir(parents=True, exist_ok=True)
            texts = {".gitignore": "*\n", path.name: msgspec.json.encode({key: survey}).decode()}
            for file, text in texts.items():
                if not (path.parent / file).is_symlink():  # which could lead to any file
                    write_text(path.parent / file, text)
        return survey

    def unplanned(self, planned: Iterable[str], db: str | None) -> list[str]:
        """The other experiments in the exposure logs."""
        logs = [log for log in self._columns if log.experiment_column]
        with suppress(InputError):
            if not logs and (spec := default_exposures(self.project, self.session, db)):
                logs = [self.exposures(spec)]
        names: dict[str, str] = {}
        for log in logs:
            with suppress(InputError):
                names |= self.survey(log).names
        known = {name.strip().lower() for name in planned}
        return sorted(name for key, name in names.items() if key not in known)
