"""What became of each row of a panel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from liftwise.results import USED
from liftwise.sql.engine import Engine
from liftwise.stats.arrays import Array
from liftwise.tables import ledger

NO_VALUE = "had no value of the metric"


@dataclass(frozen=True)
class Fates:
    engine: Engine
    table: str
    #: The rows still in use, as units x periods, and the others by reason.
    in_use: Array
    left_out: Mapping[str, int]

    def without(self, reason: str, cells: Array) -> "Fates":
        """`cells` marks some cells, a column of units or a row of periods."""
        if not cells.any():
            return self
        count = self.left_out.get(reason, 0) + int(self.in_use.sum(where=cells))
        return replace(self, in_use=self.in_use * ~cells, left_out={**self.left_out, reason: count})

    def without_units(self, reason: str, units: Array) -> "Fates":
        return self.without(reason, units[:, None])

    def without_periods(self, reason: str, first: int) -> "Fates":
        return self.without(reason, np.arange(self.in_use.shape[1]) >= first)

    def record(self) -> None:
        ledger.record(self.engine, self.table, {USED: int(self.in_use.sum()), **self.left_out})
