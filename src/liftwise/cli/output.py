"""What the command line prints and writes once a verb has run."""

import json
import os
import sys
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any, Self

import click

from liftwise.demos import Demo
from liftwise.render.text import printable, render_text, wrapped
from liftwise.specs.base import Spec
from liftwise.specs.plans import save_plan
from liftwise.specs.spelling import command
from liftwise.verbs import execute

CHECK_FAILED = 3


def _file(flag: str, text: str) -> click.Option:
    return click.Option([flag], type=Path, metavar="FILE", help=text)


@dataclass(frozen=True)
class Output:
    as_json: bool
    show_sql: bool
    save_plan: Path | None
    export_units: Path | None

    @staticmethod
    def parameters() -> list[click.Parameter]:
        return [
            click.Option(["--json", "as_json"], is_flag=True, help="Print the readout as JSON."),
            click.Option(["--show-sql"], is_flag=True, help="Print the queries on standard error."),
            _file("--save-plan", "Write the options as a plan file, before the data are read."),
            _file("--export-units", "For ab, write the unit table as CSV or Parquet."),
        ]

    @classmethod
    def take_from(cls, given: dict[str, Any]) -> Self:
        return cls(**{entry.name: given.pop(entry.name) for entry in fields(cls)})

    def deliver(self, spec: Spec, demo: Demo | None = None) -> None:
        if self.save_plan:
            save_plan(spec, self.save_plan)
        readout = execute(spec)
        if self.export_units:
            readout.export_units(self.export_units)
        if self.show_sql:
            click.echo("\n".join(map(printable, readout.sql.split("\n"))), err=True)
        if self.as_json:
            click.echo(json.dumps(readout.to_dict(), indent=2, allow_nan=False))
        else:
            colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR")
            click.echo(render_text(readout.result, colour=colour))
        if demo:
            lines = ["", *wrapped(demo.story), "", "Repeat it with:", f"  {command(spec)}"]
            click.echo("\n".join(lines), err=self.as_json)
        if any(check.status == "fail" for check in readout.checks):
            raise SystemExit(CHECK_FAILED)
