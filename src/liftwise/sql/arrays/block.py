"""Works terms out on some rows in memory. Every value is a double, and NaN is null."""

from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from liftwise.sql.arrays.terms import EXACT, NotPlainError, Term, columns_of
from liftwise.stats.arrays import Array

_MOST_WORDS = 1000
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    "/": np.divide,
    "abs": np.abs,
    "floor": np.floor,
    "least": lambda *values: reduce(np.fmin, values),
    "greatest": lambda *values: reduce(np.fmax, values),
    "nullif": lambda value, other: np.where(value == other, np.nan, value),
    "coalesce": lambda *values: reduce(lambda a, b: np.where(np.isnan(a), b, a), values),
}
#: Each is false where a side is null.
_COMPARISONS: dict[str, Callable[..., Any]] = {
    "=": np.equal,
    "<>": lambda a, b: (a < b) | (a > b),
    "<": np.less,
    "<=": np.less_equal,
    ">": np.greater,
    ">=": np.greater_equal,
}
_OPPOSITE = {"=": "<>", "<>": "=", "<": ">=", "<=": ">", ">": "<=", ">=": "<"}
_CONDITIONS = {*_COMPARISONS, "and", "or", "not", "is null"}
_TRUE_FALSE_UNKNOWN: list[Term] = [("number", 1.0), ("number", 0.0), ("number", np.nan)]
_TEXT = ("string", "large_string", "string_view")


class Block:
    """A run of rows or, if `rows` gives their places in it, some of them in that order."""

    def __init__(
        self, stored: Mapping[str, Any], start: int, size: int, rows: Array | None = None
    ) -> None:
        self._stored, self._start, self._length, self._rows = stored, start, size, rows
        self.size = size if rows is None else len(rows)
        self._values: dict[Term, Array] = {}
        self._words: dict[str, tuple[Array, Array]] = {}

    def taking(self, places: Array) -> "Block":
        rows = places if self._rows is None else self._rows[places]
        return Block(self._stored, self._start, self._length, rows)

    def forget(self) -> None:
        """Free what has been worked out."""
        self._values.clear()

    def values(self, term: Term) -> Array:
        """One for each row."""
        return self._of_each_row(self.value(term))

    def value(self, term: Term) -> Any:
        """An array, or one number for all rows."""
        if term[0] == "number":
            return np.float64(term[1])
        if (known := self._values.get(term)) is None:
            known = self._values[term] = self._computed(term)
        return known

    def holds(self, term: Term) -> Array:
        return self._of_each_row(self._is(True, term))

    def _of_each_row(self, values: Any) -> Array:
        return values if np.ndim(values) else np.full(self.size, values)

    def _computed(self, term: Term) -> Any:
        operator, *operands = term
        if operator == "column":
            return self._taken(_doubles(self._column(operands[0])))
        if operator in _ARITHMETIC:
            return _ARITHMETIC[operator](*map(self.value, operands))
        if operator == "case":
            return self._chosen(operands[:-1:2], [*operands[1::2], operands[-1]])
        if operator in _CONDITIONS:
            return self._chosen([term, ("not", term)], _TRUE_FALSE_UNKNOWN)
        if operator == "integer" and self._is_flag(operands[0]):
            return self.value(operands[0])
        raise NotPlainError

    def _is_flag(self, term: Term) -> bool:
        if term[0] == "column":
            return str(self._stored[term[1]].type) == "bool"
        return term[0] in _CONDITIONS or term in _TRUE_FALSE_UNKNOWN

    def _chosen(self, conditions: list[Term], choices: list[Term]) -> Any:
        """The choice of the first condition that holds, or else the last choice."""
        if all(choice[0] == "number" for choice in choices) and any(map(columns_of, conditions)):
            # Counting the conditions that are passed over has no branch for the processor to guess.
            place, is_open = np.zeros(self.size, np.uint16), np.ones(self.size, bool)
            for condition in conditions:
                is_open &= ~self._is(True, condition)
                place += is_open
            return np.array([choice[1] for choice in choices]).take(place)
        chosen = self.value(choices[-1])
        for condition, choice in reversed(list(zip(conditions, choices, strict=False))):
            chosen = np.where(self._is(True, condition), self.value(choice), chosen)
        return chosen

    def _is(self, truth: bool, term: Term) -> Any:
        """Where a condition is known to be true, or known to be false."""
        operator, *operands = term
        if operator == "not":
            return self._is(not truth, operands[0])
        if operator in ("and", "or"):
            left, right = (self._is(truth, operand) for operand in operands)
            return left & right if (operator == "and") == truth else left | right
        if operator == "is null":
            return self._is_null(operands[0]) == truth
        if operator not in _COMPARISONS:
            return _COMPARISONS["<>" if truth else "="](self.value(term), 0)
        operator = operator if truth else _OPPOSITE[operator]
        if operands[1][0] == "text":
            return self._against_word(operator, operands[0], operands[1][1])
        return _COMPARISONS[operator](*map(self.value, operands))

    def _is_null(self, term: Term) -> Any:
        if term[0] == "column" and _is_text(column := self._column(term[1])):
            return self._taken(_doubles(column.is_null())) == 1 if column.null_count else np.False_
        return np.isnan(self.value(term))

    def _against_word(self, operator: str, term: Term, word: str) -> Array:
        if operator not in ("=", "<>") or term[0] != "column":
            raise NotPlainError
        if term[1] not in self._words:
            words, codes = _coded(self._column(term[1]))
            self._words[term[1]] = words, self._taken(codes)
        words, codes = self._words[term[1]]
        matches = (words == word) == (operator == "=")
        return np.append(matches, False).take(codes)

    def _column(self, name: str) -> Any:
        part = self._stored[name].slice(self._start, self._length)
        if not hasattr(part, "chunks"):
            return part
        return part.chunk(0) if part.num_chunks == 1 else part.combine_chunks()

    def _taken(self, values: Array) -> Array:
        return values if self._rows is None else values.take(self._rows)


def _is_text(column: Any) -> bool:
    return str(getattr(column.type, "value_type", column.type)) in _TEXT


def _doubles(column: Any) -> Array:
    """Through DLPack or a tensor, since a column's own `to_numpy` loads pandas."""
    import pyarrow as pa

    if pa.types.is_boolean(column.type):
        column = column.cast(pa.int8())
    is_integer = pa.types.is_integer(column.type)
    if not (is_integer or pa.types.is_floating(column.type)):
        raise NotPlainError
    if column.null_count:
        batch = pa.RecordBatch.from_arrays([column], ["values"])
        values = np.asarray(batch.to_tensor(null_to_nan=True, row_major=False))[:, 0]
    else:
        values = np.from_dlpack(column)
    if is_integer and (np.fmax.reduce(values) >= EXACT or np.fmin.reduce(values) <= -EXACT):
        raise NotPlainError
    return values.astype(float, copy=False)


def _coded(column: Any) -> tuple[Array, Array]:
    """The different words, and each row's place among them. A null's is after the last."""
    if not _is_text(column):
        raise NotPlainError
    encoded = column if hasattr(column, "dictionary") else column.dictionary_encode()
    if len(encoded.dictionary) > _MOST_WORDS or encoded.dictionary.null_count:
        raise NotPlainError
    words = np.array(encoded.dictionary.to_pylist(), object)
    if not encoded.null_count:
        return words, np.from_dlpack(encoded.indices)
    return words, np.nan_to_num(_doubles(encoded.indices), nan=len(words)).astype(np.intp)
