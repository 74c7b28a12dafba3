"""The options of `calc`."""

from dataclasses import dataclass
from typing import Any

from liftwise.specs.base import Spec
from liftwise.specs.options import Flag, Kind, Whole, option

Counts = tuple[int, int]


class CountPair(Kind):
    metavar = "CONVERSIONS/VISITORS"

    def read(self, value: Any) -> Counts:
        try:
            conversions, visitors = value.split("/") if isinstance(value, str) else value
            pair = Whole(0).read(conversions), Whole(1).read(visitors)
        except (TypeError, ValueError):
            raise ValueError("conversions and visitors, such as 900/18000") from None
        if pair[0] > pair[1]:
            raise ValueError(
                "conversions and then visitors, with no more conversions than visitors"
            )
        return pair

    def words(self, value: Any) -> list[str]:
        return ["/".join(map(str, value))]


class BothArms(CountPair):
    repeated = True

    def read(self, value: Any) -> Any:
        if isinstance(value, dict):
            value = [value.get("control"), value.get("treatment")]
        if not isinstance(value, list | tuple) or len(value) != 2:
            raise ValueError("two counts: the control's, then the treatment's")
        return tuple(CountPair().read(counts) for counts in value)

    def words(self, value: Any) -> list[str]:
        return [CountPair().words(counts)[0] for counts in value]


@dataclass(frozen=True)
class CalcSpec(Spec):
    """Compare two conversion rates from four numbers."""

    verb = "calc"
    example = "liftwise calc 900/18000 972/18000"

    control: Counts = option(
        CountPair(), "The control's conversions and visitors.", required=True, positional=True
    )
    treatment: Counts = option(
        CountPair(), "The treatment's conversions and visitors.", required=True, positional=True
    )
    before: tuple[Counts, Counts] | None = option(
        BothArms(), "For a rollout, the counts before launch: the control's, then the treatment's."
    )
    lower_is_better: bool = option(Flag(), "A fall in the rate is the good outcome.", False)
