"""The command that opens the local page."""

from pathlib import Path

import click

from liftwise.cli.commands import reporting_errors
from liftwise.specs.base import Spec
from liftwise.specs.project import is_project


def serve_command() -> click.Command:
    def callback(folder: Path | None, port: int, no_browser: bool) -> None:
        from liftwise.web.server import serve

        if folder is None and is_project("."):
            folder = Path()
        with reporting_errors(Spec):
            serve(folder, port, _announce, browse=not no_browser)

    port = click.Option(
        ["--port"],
        type=click.IntRange(0, 65535),
        default=0,
        metavar="N",
        help="The port to listen on; by default any free one.",
    )
    return click.Command(
        "serve",
        callback=callback,
        params=[
            click.Argument(["folder"], type=Path, required=False),
            port,
            click.Option(["--no-browser"], is_flag=True, help="Only print the link."),
        ],
        help="Open liftwise in the browser, on this computer alone.\n\n"
        "The page can read what you upload, and the files or the project in FOLDER. "
        "Inside a project, FOLDER may be left out.",
    )


def _announce(link: str) -> None:
    click.echo(link)
    click.echo("liftwise is at that link until you press Ctrl-C. Keep it to yourself.", err=True)
