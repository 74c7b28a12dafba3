"""The commands of a project folder: `init` and `update`."""

from pathlib import Path
from typing import Any

import click

from liftwise.cli.commands import parameter, reporting_errors, verb_command
from liftwise.cli.once import single_option
from liftwise.render.text import wrapped
from liftwise.specs.init import InitSpec
from liftwise.specs.spelling import respelled
from liftwise.specs.update import UpdateSpec


def init_command() -> click.Command:
    def callback(folder: Path, **given: Any) -> None:
        from liftwise.project.init import init

        with reporting_errors(InitSpec):
            said = init(folder, InitSpec(**{key: item for key, item in given.items() if item}))
        for line in [*said, f"Next: liftwise update {folder}"]:
            click.echo(wrapped(respelled(line, InitSpec, "plan")))

    options = [
        parameter(InitSpec, name, declared)
        for name, declared in InitSpec.options().items()
        if name not in ("confidence", "draws", "seed", "where")
    ]
    return click.Command(
        "init",
        callback=callback,
        params=[click.Argument(["folder"], type=Path, default=Path()), *options],
        help=respelled(InitSpec.__doc__ or "", InitSpec, "command"),
        epilog=f"\b\nExample:\n  {InitSpec.example}",
    )


def update_command() -> click.Command:
    command = verb_command(UpdateSpec)
    unused = ("report", "show_sql", "save_plan", "export_units")
    command.params = [option for option in command.params if option.name not in unused]
    text = "Write a static site: an index, each test with its history, the metrics and the review."
    command.params.insert(1, single_option(["--report"], type=Path, metavar="FOLDER", help=text))
    return command
