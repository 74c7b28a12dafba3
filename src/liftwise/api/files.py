"""Plan files and saved results, from Python."""

from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING

from liftwise.api import Data
from liftwise.readout import Readout, execute

if TYPE_CHECKING:
    from liftwise.results import Result


def run(
    plan: str | PathLike[str], data: Data | None = None, *, db: str | None = None
) -> "Readout[Result]":
    """Run the analysis in a plan file; with `data`, on that table in place of the plan's own.

    A plan reads a database only if you name it too, as `db` or in the variable LIFTWISE_DB.

    Example:
        >>> calc((900, 18_000), (972, 18_000)).save_plan("signup.toml")
        >>> run("signup.toml").verdict.decision
        'inconclusive'
    """
    from liftwise.project.alone import spec_to_run

    return execute(spec_to_run(plan, data, db), Path(plan).resolve(), caller="plan")


def load(path: str | PathLike[str]) -> "Readout[Result]":
    """Open a result that `Readout.save` wrote. It prints, plots and reports without its data.

    Example:
        >>> calc((900, 18_000), (972, 18_000)).save("signup.json")
        >>> load("signup.json").verdict.decision
        'inconclusive'
    """
    from liftwise.io.stored import read_result

    return Readout(read_result(path))
