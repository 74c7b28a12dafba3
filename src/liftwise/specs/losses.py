"""The losses that a metric may suffer."""

import re
from typing import Any

from liftwise.specs.options import Kind, Number


class Loss(Kind):
    """A share of the baseline or, as text that ends in abs, an amount."""

    share = Number(-1e-12, 1, "a tolerated loss from 0 to 1, such as 0.01 or 1%")
    amount = Number(-1e-300, wanted="a tolerated loss in the metric's own units, such as 0.001 abs")

    def read(self, value: Any) -> float | str:
        amount, is_absolute = re.subn(r"\s*abs(olute)?\s*$", "", str(value), flags=re.IGNORECASE)
        return f"{self.amount.read(amount)!r} abs" if is_absolute else self.share.read(value)

    def words(self, value: Any) -> list[str]:
        return [value] if isinstance(value, str) else self.share.words(value)


class Margin(Loss):
    """A loss above zero. `most` bounds one that is not marked as an amount."""

    metavar = "LOSS"

    def __init__(self, most: float = 1) -> None:
        wanted = "a loss above zero, such as 0.03 or 3%, or an amount, such as 0.001 abs"
        self.share, self.amount = Number(0, most, wanted), Number(0, wanted=wanted)
