"""Each verb's options, as one frozen spec that Python, the command line and plan files build."""

from importlib import import_module

from liftwise.specs.base import Spec

VERBS = ("ab", "did", "switchback", "surrogate", "plan", "aa", "calc", "review")


def spec_type(verb: str) -> type[Spec]:
    """The spec of a verb: `AbSpec` in the module `ab`, and so on."""
    kind: type[Spec] = getattr(import_module(f"{__name__}.{verb}"), f"{verb.capitalize()}Spec")
    return kind
