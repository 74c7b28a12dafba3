"""Did the change work, and can that answer be trusted?"""

from liftwise.api import as_function, run
from liftwise.errors import InputError
from liftwise.readout import Readout
from liftwise.specs.aa import AaSpec
from liftwise.specs.ab import AbSpec
from liftwise.specs.calc import CalcSpec
from liftwise.specs.did import DidSpec
from liftwise.specs.plan import PlanSpec
from liftwise.specs.surrogate import SurrogateSpec
from liftwise.sql.engines import table
from liftwise.version import __version__

ab = as_function(AbSpec)
plan = as_function(PlanSpec)
aa = as_function(AaSpec)
calc = as_function(CalcSpec)
did = as_function(DidSpec)
surrogate = as_function(SurrogateSpec)

__all__ = [
    "InputError",
    "Readout",
    "__version__",
    "aa",
    "ab",
    "calc",
    "did",
    "plan",
    "run",
    "surrogate",
    "table",
]
