"""The kinds of value an option can take, and how each is read and written as text."""

import math
import numbers
import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from liftwise import wording


class Kind:
    """Reads a value from Python, a plan file or the command line; raises ValueError if it can't.

    Reading a value that has been read must return it unchanged.
    """

    metavar = "TEXT"
    repeated = False

    def read(self, value: Any) -> Any:
        return value

    def words(self, value: Any) -> list[str]:
        """The command-line values that give this one: one for each use of the flag."""
        return [str(value)]


class Object(Kind):
    """A Python object that has no spelling on the command line or in a plan file."""


@dataclass(frozen=True)
class Omitted:
    """In a result's spec, stands for a table or a model that was in memory."""

    #: A model's repr, which is part of the analysis's fingerprint.
    description: str

    def __repr__(self) -> str:
        return self.description


class Flag(Kind):
    def read(self, value: Any) -> bool:
        if value not in (True, False):
            raise ValueError("true or false")
        return bool(value)


@dataclass(frozen=True)
class Text(Kind):
    metavar: str = "TEXT"

    def read(self, value: Any) -> str:
        """Numbers, booleans and dates read as the labels that the engines give them."""
        if hasattr(value, "item") and not hasattr(value, "__len__"):
            value = value.item()
        if isinstance(value, bool):
            return str(value).lower()
        if isinstance(value, float) and value.is_integer():
            return str(int(value))
        if not isinstance(value, str) and isinstance(value, Iterable):
            raise ValueError("one value, not a list")
        return str(value)


class Choice(Kind):
    def __init__(self, *choices: str) -> None:
        self.choices = choices
        self.metavar = "|".join(choices)

    def read(self, value: Any) -> str:
        choice = wording.folded(str(value)).replace("_", "-")
        if choice not in self.choices:
            raise ValueError(f"one of {wording.joined(self.choices, 'or')}")
        return choice


@dataclass(frozen=True)
class Number(Kind):
    """A finite number strictly between two bounds. Text may end in %."""

    above: float = -math.inf
    below: float = math.inf
    wanted: str = "a number"
    metavar: str = "NUMBER"

    def read(self, value: Any) -> float:
        number = _to_float(value)
        if not self.above < number < self.below:
            raise ValueError(self.wanted)
        return number

    def words(self, value: Any) -> list[str]:
        return [repr(value).removesuffix(".0")]


@dataclass(frozen=True)
class Whole(Kind):
    least: int = 1
    most: int = 10**15
    metavar: str = "N"

    def read(self, value: Any) -> int:
        number = _to_float(value)
        if not (number.is_integer() and self.least <= number <= self.most):
            top = f" and at most {self.most:,}" if self.most < Whole.most else ""
            raise ValueError(f"a whole number of at least {self.least:,}{top}")
        return int(number)


def _to_float(value: Any) -> float:
    if isinstance(value, numbers.Real) and not isinstance(value, bool):
        return float(value)
    text = str(value).strip()
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text):
        text = text.replace(",", "")
    try:
        return float(text[:-1].strip() + "e-2" if text.endswith("%") else text)
    except ValueError:
        return math.nan


class Many(Kind):
    """A list. One value on its own is a list of one."""

    repeated = True

    def __init__(self, item: Kind, most: int = 1000) -> None:
        self.item, self.most, self.metavar = item, most, item.metavar

    def read(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, Mapping):
            value = [f"{name}={item}" for name, item in value.items()]
        items = tuple(dict.fromkeys(self.item.read(item) for item in _listed(value)))
        if len(items) > self.most:
            raise ValueError(f"a list of at most {self.most:,}")
        return items

    def words(self, value: Any) -> list[str]:
        return [word for item in value for word in self.item.words(item)]


class OneOrMore(Many):
    """A list, in which a single value stays itself."""

    def read(self, value: Any) -> Any:
        items = super().read(value)
        return items[0] if len(items) == 1 else items

    def words(self, value: Any) -> list[str]:
        return super().words(_listed(value))


class Named(Kind):
    """A value for each of several names: a mapping, or NAME=VALUE texts."""

    repeated = True

    def __init__(self, item: Kind, metavar: str) -> None:
        self.item, self.metavar = item, metavar

    def read(self, value: Any) -> dict[str, Any]:
        pairs = value.items() if isinstance(value, Mapping) else map(self._pair, _listed(value))
        given = [(TEXT.read(name), self.item.read(item)) for name, item in pairs]
        named = dict(given)
        if any(named[name] != item for name, item in given):
            raise ValueError("one value for each name")
        return named

    def _pair(self, text: Any) -> tuple[str, str]:
        name, equals, item = str(text).rpartition("=")
        if not equals:
            raise ValueError(f"given as {self.metavar}")
        return name, item

    def words(self, value: Any) -> list[str]:
        return [f"{name}={word}" for name, item in value.items() for word in self.item.words(item)]


def _listed(value: Any) -> list[Any]:
    return [value] if isinstance(value, str) or not isinstance(value, Iterable) else list(value)


class Data(Kind):
    """A path, a glob, a table name, or a table in memory. In a plan, a path is relative to it."""

    metavar = "FILE"

    def read(self, value: Any) -> Any:
        return os.fspath(value) if isinstance(value, os.PathLike) else value

    def words(self, value: Any) -> list[str]:
        return [value if isinstance(value, str) else "FILE"]


class NamedData(Data):
    """One or several tables, as a mapping from name to table. Unnamed ones are numbered."""

    metavar = "[NAME=]FILE"
    repeated = True

    def read(self, value: Any) -> dict[str, Any]:
        if isinstance(value, Mapping):
            pairs = list(value.items())
        else:
            tables = value if isinstance(value, list | tuple) else [value]
            pairs = [self._named(table, place) for place, table in enumerate(tables, 1)]
        if len(dict(pairs)) < len(pairs):
            raise ValueError("tables with different names")
        return {str(name): DATA.read(table) for name, table in pairs}

    @staticmethod
    def _named(table: Any, place: int) -> tuple[str, Any]:
        named = re.fullmatch(r"(\w+)=([^/].*|/.+)", table) if isinstance(table, str) else None
        return (named[1], named[2]) if named else (str(place), table)

    def words(self, value: Any) -> list[str]:
        return [
            ("" if name == str(place) else f"{name}=") + DATA.words(table)[0]
            for place, (name, table) in enumerate(value.items(), 1)
        ]


TEXT = Text()
COLUMN = Text("COLUMN")
DATA = Data()
FRACTION = Number(0, 1, "between 0 and 1, such as 0.95 or 95%", "SHARE")
POSITIVE = Number(0, math.inf, "a number above zero")


@dataclass(frozen=True)
class Option:
    kind: Kind
    help: str
    flag: str | None
    required: bool
    positional: bool


def option(
    kind: Kind,
    help: str,
    default: Any = None,
    *,
    flag: str | None = None,
    required: bool = False,
    positional: bool = False,
    secret: bool = False,
) -> Any:
    """Declare a field of a spec. `flag` gives a list its singular name on the command line."""
    declared = Option(kind, help, flag, required, positional)
    metadata = {"option": declared}
    return field(default=default, kw_only=not positional, repr=not secret, metadata=metadata)
