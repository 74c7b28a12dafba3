"""Did the change work, and can that answer be trusted?"""

from importlib import import_module
from typing import TYPE_CHECKING

from liftwise.errors import InputError
from liftwise.version import __version__

#: Where each other name lives. They load on first use, so that a command loads only its own verb.
_HOMES = {
    "api.aa": ("aa",),
    "api.ab": ("ab",),
    "api.calc": ("calc",),
    "api.did": ("did",),
    "api.files": ("load", "run"),
    "api.plan": ("plan",),
    "api.review": ("review",),
    "api.surrogate": ("surrogate",),
    "api.switchback": ("switchback",),
    "api.update": ("update",),
    "project.overview": ("Overview",),
    "readout": ("Readout",),
    "results": ("Check", "Effect", "Reading", "Result", "Verdict"),
    "results.aa": ("AaResult",),
    "results.ab": ("AbEffect", "AbResult"),
    "results.calc": ("CalcResult",),
    "results.did": ("DidEffect", "DidResult"),
    "results.plan": ("PlanResult", "RolloutPlanResult", "SwitchbackPlanResult"),
    "results.review": ("ReviewResult",),
    "results.surrogate": ("SurrogateEffect", "SurrogateResult"),
    "results.switchback": ("SwitchbackEffect", "SwitchbackResult"),
    "results.update": ("UpdateResult",),
    "sql.engines": ("table",),
}

if TYPE_CHECKING:
    from liftwise.api.aa import aa
    from liftwise.api.ab import ab
    from liftwise.api.calc import calc
    from liftwise.api.did import did
    from liftwise.api.files import load, run
    from liftwise.api.plan import plan
    from liftwise.api.review import review
    from liftwise.api.surrogate import surrogate
    from liftwise.api.switchback import switchback
    from liftwise.api.update import update
    from liftwise.project.overview import Overview
    from liftwise.readout import Readout
    from liftwise.results import Check, Effect, Reading, Result, Verdict
    from liftwise.results.aa import AaResult
    from liftwise.results.ab import AbEffect, AbResult
    from liftwise.results.calc import CalcResult
    from liftwise.results.did import DidEffect, DidResult
    from liftwise.results.plan import PlanResult, RolloutPlanResult, SwitchbackPlanResult
    from liftwise.results.review import ReviewResult
    from liftwise.results.surrogate import SurrogateEffect, SurrogateResult
    from liftwise.results.switchback import SwitchbackEffect, SwitchbackResult
    from liftwise.results.update import UpdateResult
    from liftwise.sql.engines import table
else:

    def __getattr__(name: str) -> object:
        for module, names in _HOMES.items():
            if name in names:
                return getattr(import_module(f"{__name__}.{module}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


__all__ = [
    "AaResult",
    "AbEffect",
    "AbResult",
    "CalcResult",
    "Check",
    "DidEffect",
    "DidResult",
    "Effect",
    "InputError",
    "Overview",
    "PlanResult",
    "Reading",
    "Readout",
    "Result",
    "ReviewResult",
    "RolloutPlanResult",
    "SurrogateEffect",
    "SurrogateResult",
    "SwitchbackEffect",
    "SwitchbackPlanResult",
    "SwitchbackResult",
    "UpdateResult",
    "Verdict",
    "__version__",
    "aa",
    "ab",
    "calc",
    "did",
    "load",
    "plan",
    "review",
    "run",
    "surrogate",
    "switchback",
    "table",
    "update",
]
