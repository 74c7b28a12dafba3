"""What every spec can do, and the options that verbs share."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields
from functools import cache
from typing import Any, ClassVar, Self

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.options import (
    DATA,
    TEXT,
    Choice,
    Data,
    Kind,
    NamedData,
    Number,
    Object,
    Option,
    Text,
    Whole,
    option,
)

MOST_DRAWS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class Spec:
    """A verb's options. Its docstring is the verb's help, and `example` a command that uses it."""

    verb: ClassVar[str]
    example: ClassVar[str]

    confidence: float = option(
        Number(0.5, 1, "between 0.5 and 1, such as 0.95 or 95%", "SHARE"),
        "Confidence level of intervals and tests.",
        0.95,
    )

    def __post_init__(self) -> None:
        for name, declared in self.options().items():
            object.__setattr__(self, name, self._read(name, declared))
        self.validate()

    def _read(self, name: str, declared: Option) -> Any:
        given = getattr(self, name)
        if given is None:
            given = getattr(type(self), name)
        try:
            value = None if given is None else declared.kind.read(given)
        except ValueError as wanted:
            shown = given[0] if isinstance(given, tuple) and len(given) == 1 else given
            raise InputError(f"`{name}` must be {wanted}; got {wording.quoted(shown)}.") from None
        if declared.required and _is_empty(value):
            raise InputError(f"`{name}` is needed. {declared.help}")
        return value

    def validate(self) -> None:
        """Refuse options that make no sense together."""

    @property
    def alpha(self) -> float:
        return 1 - self.confidence

    @classmethod
    @cache
    def options(cls) -> dict[str, Option]:
        """Every option by name: the verb's own first, then those it shares."""
        declared = {entry.name: entry.metadata["option"] for entry in fields(cls)}
        return {
            name: declared[name] for kind in cls.__mro__ for name in vars(kind) if name in declared
        }

    @classmethod
    def flag(cls, name: str) -> str:
        return "--" + (cls.options()[name].flag or name).replace("_", "-")

    @classmethod
    def build(cls, options: Mapping[str, Any]) -> Self:
        known = cls.options()
        for name in options:
            if name not in known:
                hint = wording.suggestion(name, known)
                raise InputError(f"{cls.verb} has no option {wording.quoted(name)}. {hint}")
        return cls(**options)

    @classmethod
    def map_objects(
        cls, options: Mapping[str, Any], convert: Callable[[Any, Kind], Any]
    ) -> dict[str, Any]:
        """Those of the options that are tables or models, with each of these converted."""
        converted = {}
        for name, declared in cls.options().items():
            value, kind = options.get(name), declared.kind
            if value is not None and isinstance(kind, NamedData):
                converted[name] = {
                    key: convert(table, kind) for key, table in kind.read(value).items()
                }
            elif value is not None and isinstance(kind, Data | Object):
                converted[name] = convert(value, kind)
        return converted

    def chosen(self) -> Iterator[tuple[str, Option, Any]]:
        """The options that are not at their defaults."""
        for name, declared in self.options().items():
            if self._is_set(name):
                yield name, declared, getattr(self, name)

    def _is_set(self, name: str) -> bool:
        value, default = getattr(self, name, None), getattr(type(self), name, None)
        return not _is_empty(value) and (_is_empty(default) or value != default)


def _is_empty(value: Any) -> bool:
    return value is None or (isinstance(value, tuple | dict) and not value)


@dataclass(frozen=True)
class DataSpec(Spec):
    """The options of every verb that reads data."""

    data: Any = option(DATA, "A file, a glob, or with `db` a table.", positional=True)
    where: str | None = option(Text("SQL"), "Keep only the rows that meet this condition.")
    draws: int | None = option(Whole(20, MOST_DRAWS), "How many resamples or placebos to draw.")
    seed: int = option(Whole(0, 2**31 - 1), "Seed of everything that is random.", 0)
    db: str | None = option(
        Text("URL"),
        "Read tables from this PostgreSQL, ClickHouse, Trino or Spark URL.",
        secret=True,
    )
    encoding: str | None = option(TEXT, "Encoding of text files, if the detected one is wrong.")
    sheet: str | None = option(TEXT, "The sheet to read from a workbook.")
    decimal: str | None = option(
        Choice("point", "comma"), "The decimal mark, where a file leaves it in doubt."
    )
    date_order: str | None = option(
        Choice("dmy", "mdy", "ymd"), "Whether 01/02/26 has the day, month or year first."
    )
    dash: str | None = option(
        Choice("zero", "missing"), "What a dash among numbers means, where that is in doubt."
    )

    def require_data(self) -> None:
        if self.data is None:
            raise InputError(f"{self.verb} needs data: give a file or a table first.")
