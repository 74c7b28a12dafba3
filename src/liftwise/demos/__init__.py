"""Simulated data with a known answer. Each module has `make(folder)`, which returns a Demo."""

from dataclasses import dataclass
from importlib import import_module
from pathlib import Path

from liftwise.errors import InputError
from liftwise.specs.base import Spec

DEMOS = ("ab", "logs", "did", "switchback", "surrogate", "review", "project")


@dataclass(frozen=True)
class Demo:
    #: What was simulated, what the truth is, and where the data are.
    story: str
    spec: Spec


def make_demo(name: str, folder: Path) -> Demo:
    try:
        folder.mkdir(parents=True, exist_ok=True)
        demo: Demo = import_module(f"{__name__}.{name}").make(folder)
    except OSError as error:
        raise InputError(f"Cannot write to {folder}: {error.strerror}. Use --folder.") from error
    return demo
