"""The kinds of `arm` and `control`, which name one column or the several of a factorial test."""

from collections.abc import Mapping, Sequence
from typing import Any

from liftwise import wording
from liftwise.errors import InputError
from liftwise.specs.options import COLUMN, Kind, Many, Named, Text

DEFAULT_CONTROL = "control"
_MOST_FACTORS = 7
_LABEL = Text("ARM")
_BY_COLUMN = Named(_LABEL, "one arm, or COLUMN=ARM for each column of a factorial test")


class ArmColumns(Kind):
    """One column as text, and several as a tuple."""

    metavar = "COLUMN"
    repeated = True

    def read(self, value: Any) -> str | tuple[str, ...]:
        columns = Many(COLUMN, _MOST_FACTORS).read(value)
        return str(columns[0]) if len(columns) == 1 else columns

    def words(self, value: Any) -> list[str]:
        return [value] if isinstance(value, str) else list(value)


class Controls(Kind):
    """One label as text, and one for each column as a mapping."""

    metavar = "[COLUMN=]ARM"
    repeated = True

    def read(self, value: Any) -> str | dict[str, str]:
        if isinstance(value, list | tuple) and len(value) == 1:
            value = value[0]
        is_several = isinstance(value, Mapping | list | tuple)
        return _BY_COLUMN.read(value) if is_several else _LABEL.read(value)

    def words(self, value: Any) -> list[str]:
        return [value] if isinstance(value, str) else _BY_COLUMN.words(value)


def controls_of(columns: Sequence[str], control: str | Mapping[str, str]) -> dict[str, str]:
    """Each column's control. One label serves them all, unless it is written COLUMN=ARM."""
    known = {wording.folded(column): column for column in columns}
    if len(known) < len(columns):
        raise InputError("`arm` names one column twice.")
    if isinstance(control, str):
        column, _, label = control.partition("=")
        # The arms of a single column may well be written as variant=a.
        if len(columns) == 1 or not (label and wording.folded(column) in known):
            return dict.fromkeys(columns, control)
        control = {column: label}
    controls = dict.fromkeys(columns, DEFAULT_CONTROL)
    for column, label in control.items():
        if wording.folded(column) not in known:
            raise InputError(
                f"`control` names {wording.quoted(column)}, which is not in `arm`. "
                + wording.suggestion(column, columns)
            )
        controls[known[wording.folded(column)]] = label
    return controls
