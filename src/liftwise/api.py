"""Runs a spec, and turns each spec into the Python function of its verb."""

import inspect
from collections.abc import Callable
from importlib import import_module
from os import PathLike
from pathlib import Path
from typing import Any, ParamSpec, cast

from liftwise import progress
from liftwise.interrupts import interruptible
from liftwise.readout import Readout
from liftwise.specs.base import Spec
from liftwise.specs.plans import read_plan

P = ParamSpec("P")


def execute(spec: Spec, plan: Path | None = None) -> Readout:
    """A design, and the libraries that it needs, load on first use."""
    with interruptible(), progress.showing("Reading the data"):
        return Readout(import_module(f"liftwise.verbs.{spec.verb}").analyse(spec), plan)


def run(plan: str | PathLike[str], data: Any = None) -> Readout:
    """Run the analysis in a plan file; with `data`, on that table in place of the plan's own."""
    return execute(read_plan(plan, data), Path(plan).resolve())


def as_function(make_spec: Callable[P, Spec]) -> Callable[P, Readout]:
    """The function that takes a spec's options as its own, for editors and help() too."""
    spec_type = cast(type[Spec], make_spec)

    def verb(*arguments: P.args, **options: P.kwargs) -> Readout:
        return execute(spec_type.build(arguments, options))

    described = [f"{name}: {each.help}" for name, each in spec_type.options().items()]
    verb.__name__ = verb.__qualname__ = spec_type.verb
    verb.__doc__ = "\n".join([inspect.getdoc(spec_type) or "", "", *described])
    signature = inspect.signature(spec_type).replace(return_annotation=Readout)
    verb.__signature__ = signature  # type: ignore[attr-defined]
    return verb
