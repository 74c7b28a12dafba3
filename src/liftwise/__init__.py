"""Did the change work, and can that answer be trusted?"""

from liftwise.errors import InputError
from liftwise.readout import Readout
from liftwise.specs.ab import AbSpec
from liftwise.specs.calc import CalcSpec
from liftwise.verbs import as_function, run
from liftwise.version import __version__

ab = as_function(AbSpec)
calc = as_function(CalcSpec)

__all__ = ["InputError", "Readout", "__version__", "ab", "calc", "run"]
