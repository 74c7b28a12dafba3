"""What the command line prints and writes once a verb has run."""

import errno
import json
import os
import sys
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import partial
from pathlib import Path
from typing import Any, Self

import click

from liftwise.cli.once import single_option
from liftwise.cli.waiting import wait_for
from liftwise.demos import Demo
from liftwise.errors import InputError
from liftwise.io.writing import draft_for, require_unprotected, save_plan, target_of
from liftwise.readout import Readout, execute, require_free
from liftwise.render.text import for_terminal, render_text, wrapped
from liftwise.results import Result
from liftwise.results.update import TestLine, UpdateResult
from liftwise.specs.base import Spec
from liftwise.specs.spelling import command
from liftwise.specs.update import UpdateSpec
from liftwise.wording import printable_lines

NO_OUTPUT = 1
BAD_INPUT = 2
CHECK_FAILED = 3


def _file(flag: str, text: str) -> click.Option:
    return single_option([flag], type=Path, metavar="FILE", help=text)


@dataclass(frozen=True)
class Output:
    as_json: bool
    show_sql: bool
    overwrite: bool
    report: Path | None
    markdown: Path | None
    csv: Path | None
    save: Path | None
    save_plan: Path | None
    export_units: Path | None

    @staticmethod
    def parameters() -> list[click.Parameter]:
        return [
            click.Option(["--json", "as_json"], is_flag=True, help="Print the readout as JSON."),
            _file("--report", "Write a report with charts, as one HTML file."),
            _file("--markdown", "Write the readout as Markdown, for a ticket."),
            _file("--csv", "Write the effects as CSV, for a spreadsheet."),
            click.Option(["--show-sql"], is_flag=True, help="Print the queries on standard error."),
            _file("--save", "Write the whole result, for liftwise.load to open."),
            _file("--save-plan", "Write the options as a plan file, before the data are read."),
            _file("--export-units", "For ab, write the unit table as CSV or Parquet."),
            click.Option(
                ["--overwrite"], is_flag=True, help="Replace a read-only file, or a different plan."
            ),
        ]

    @classmethod
    def take_from(cls, given: dict[str, Any]) -> Self:
        return cls(**{entry.name: given.pop(entry.name, None) for entry in fields(cls)})

    def deliver(self, spec: Spec, *, plan: Path | None = None, demo: Demo | None = None) -> None:
        self._require_writable(spec, plan)
        readout = wait_for(partial(self._run, spec, plan))
        if self.show_sql:
            click.echo(printable_lines(readout.sql), err=True)
        if sys.stdout is None:
            raise OSError(errno.EBADF, "standard output is closed")
        if self.as_json:
            click.echo(json.dumps(readout.to_dict(), indent=2, allow_nan=False))
        else:
            colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
            click.echo("\n\n".join(render_text(shown, colour=colour) for shown in _shown(readout)))
        if demo:
            repeat = f"  {for_terminal(command(spec))}"
            lines = ["", wrapped(demo.story), "", "Repeat it with:", repeat]
            click.echo("\n".join(lines), err=self.as_json)
        elif any(line.state == "error" for line in _lines(readout)):
            raise SystemExit(BAD_INPUT)
        elif any(check.status == "fail" for check in readout.checks):
            raise SystemExit(CHECK_FAILED)

    def _run(self, spec: Spec, plan: Path | None) -> Readout[Any]:
        if self.save_plan:
            save_plan(spec, self.save_plan, overwrite=self.overwrite)
        readout = _executed(spec, plan)
        for path, write in (
            (self.export_units, readout.export_units),
            (self.report, readout.report),
            (self.markdown, readout.to_markdown),
            (self.csv, readout.to_csv),
            (self.save, readout.save),
        ):
            if path:
                write(path, overwrite=self.overwrite)
        return readout

    def _require_writable(self, spec: Spec, plan: Path | None) -> None:
        """Refuse now a file that would fail only after the long work."""
        if self.export_units and spec.verb != "ab":
            raise InputError(f"--export-units is for ab, and this is {spec.verb}.")
        if self.save_plan and isinstance(spec, UpdateSpec):
            raise InputError("A project's plans are its own files, so --save-plan has no use here.")
        paths = [path for path in vars(self).values() if isinstance(path, Path)]
        for place, path in enumerate(paths):
            if path == Path("-"):
                raise InputError("Give a file name in place of -; only --json prints its result.")
            if target_of(path) in map(target_of, paths[:place]):
                raise InputError(f"Cannot write {path} twice: give each output its own file.")
            require_free(path, spec, plan)
            if isinstance(spec, UpdateSpec) and path == self.report:
                continue  # a folder, which is made if need be
            if path != self.save_plan:  # which is written first, and may hold this very plan
                require_unprotected(path, overwrite=self.overwrite)
                with draft_for(path):
                    pass


def _executed(spec: Spec, plan: Path | None) -> Readout[Any]:
    if not isinstance(spec, UpdateSpec):
        return execute(spec, plan, caller="plan" if plan else "command")
    from liftwise.project.update import update

    return update(spec)


def _lines(readout: Readout[Any]) -> Sequence[TestLine]:
    return readout.result.tests if isinstance(readout.result, UpdateResult) else ()


def _shown(readout: Any) -> list[Result]:
    """After an update's overview, the whole readout of each test that was asked for."""
    asked = [line for line in _lines(readout) if line.file and readout.result.spec.tests]
    return [readout.result, *(readout.test(line.test).result for line in asked)]
