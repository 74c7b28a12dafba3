"""The command line: parse options, call a verb, print."""

import os
import sys
from contextlib import suppress
from typing import Any

import click

from liftwise.cli.commands import demo_command, run_command, verb_command
from liftwise.cli.output import NO_OUTPUT
from liftwise.cli.project import init_command, update_command
from liftwise.cli.serve import serve_command
from liftwise.cli.signals import exiting_on_signals
from liftwise.specs import VERBS, spec_type
from liftwise.version import __version__

_OTHERS = {"init": init_command, "update": update_command}
_OTHERS |= {"run": run_command, "demo": demo_command, "serve": serve_command}


class _Verbs(click.Group):
    """Builds a command only when it is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        return [*VERBS, *_OTHERS]

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name in VERBS:
            return verb_command(spec_type(cmd_name))
        return _OTHERS[cmd_name]() if cmd_name in _OTHERS else None

    def main(self, *arguments: Any, **options: Any) -> Any:
        try:
            with exiting_on_signals():
                return super().main(*arguments, **options)
        except OSError as error:
            if error.filename:  # the standard streams have none
                raise
            with suppress(OSError):
                click.echo(f"Error: Cannot print the output: {error.strerror}.", err=True)
            # Or Python would try again as it exits, and report that too.
            for stream in filter(None, (sys.stdout, sys.stderr)):
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
            raise SystemExit(NO_OUTPUT) from None


@click.group(cls=_Verbs, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="liftwise")
def main() -> None:
    """Did the change work, and can that answer be trusted?

    Start with `liftwise demo`. The exit status is 0 for a readout, 3 for a readout with a failed
    trust check, and 2 for bad input.
    """
