"""The `liftwise` command, which hears Ctrl-C quietly even while it is loading."""

import os
import signal


def main() -> None:
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        # There is nothing to tidy yet, and a library might report an exception as its own fault.
        signal.signal(signal.SIGINT, lambda number, _: os._exit(128 + number))
    from liftwise import cli

    cli.main(prog_name="liftwise")


if __name__ == "__main__":
    main()
