"""The verbs as Python functions, one module each, and the types of their arguments.

Their specs declare what each option means and how it is read. A test holds the signatures to
those declarations.
"""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import date
from functools import wraps
from typing import Any, Literal, TypeAlias, TypeVar, cast

from liftwise.readout import Readout, execute
from liftwise.specs import spec_type

#: A path, a glob, a dict of columns, a pandas, Polars, Arrow, DuckDB or Spark table, or `table()`.
Data: TypeAlias = object
#: One of those, a list of them, or a mapping from name to table.
Tables: TypeAlias = object
Names = str | Collection[str]
#: Each `[name=]expression`, or a mapping from name to expression.
Metrics = Names | Mapping[str, str]
Label = str | float | bool
Labels = Label | Collection[Label]
#: Such as 0.05 or "5%".
Share = float | str
#: A number for each name: a mapping, or texts such as "new=10%".
ByName = Mapping[Any, Share] | Names
Period = str | float | date
#: Conversions and visitors: (900, 18_000) or "900/18000".
Counts = Sequence[int] | str

Adjust = Literal["auto", "none", "cuped", "cupac"]
IntervalMethod = Literal["auto", "fieller", "bootstrap", "delta", "delta-bc", "edgeworth"]
Absent = Literal["zero", "missing"]
Baseline = Literal["auto", "average", "last"]
Controls = Literal["auto", "not-yet", "never", "synthetic"]
Scale = Literal["auto", "level", "proportional"]
Inference = Literal["auto", "permutation", "cluster", "collapse"]
PeriodLength = Literal["day", "week", "month"]
DecimalMark = Literal["point", "comma"]
DateOrder = Literal["dmy", "mdy", "ymd"]
Dash = Literal["zero", "missing"]

F = TypeVar("F", bound=Callable[..., Any])


def verb(function: F) -> F:
    """Adds the options' help to the docstring. A missing or unknown one is an InputError."""
    kind, signature = spec_type(function.__name__), inspect.signature(function)

    @wraps(function)
    def explaining(*arguments: Any, **options: Any) -> Any:
        try:
            signature.bind(*arguments, **options)
        except TypeError:
            kind.build(dict(zip(signature.parameters, arguments, strict=False)) | options)
        return function(*arguments, **options)

    described = [f"    {name}: {declared.help}" for name, declared in kind.options().items()]
    explaining.__doc__ = "\n".join([inspect.getdoc(function) or "", "", "Args:", *described])
    return cast(F, explaining)


def run_verb(name: str, options: Mapping[str, Any]) -> Readout[Any]:
    return execute(spec_type(name).build(options))
