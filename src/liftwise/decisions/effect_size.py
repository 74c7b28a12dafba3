"""The effect that a user names, as a change in one metric."""

from liftwise import wording
from liftwise.errors import InputError
from liftwise.stats.power import Outcome


def change_in(outcome: Outcome, effect: float, absolute: bool, option: str, metric: str) -> float:
    """The effect in the metric's own units. One that cannot happen is refused."""
    if not (absolute or outcome.baseline):
        raise InputError(f"{metric} averages zero, so `{option}` needs `absolute`.")
    change = effect if absolute else effect * abs(outcome.baseline)
    if abs(change) > outcome.room(change) * (1 + 1e-12):
        is_rate = outcome.response == "rate"
        before, after = (
            wording.amount(outcome.baseline + step, rate=is_rate) for step in (0, change)
        )
        raise InputError(
            f"`{option}` would take {metric} from {before} to {after}, "
            f"{'which no rate can be' if is_rate else 'past zero'}. A lift of 5% is 0.05 or 5%."
        )
    return change
