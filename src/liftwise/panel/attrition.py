"""Whether treated units drop out of a panel more often than controls do, or less."""

import numpy as np

from liftwise import wording
from liftwise.panel.checks import LEVEL
from liftwise.panel.estimators.rollout import Rollout
from liftwise.results import Check
from liftwise.stats.proportions import exact_p


def exclusions(rollout: Rollout) -> list[Check]:
    """A unit has dropped out if it ends with a silence longer than all its other gaps."""
    if rollout.balanced:
        return []
    missing, first = np.isnan(rollout.values), int(rollout.launch[rollout.launch > 0].min())
    silence = (~missing)[:, ::-1].argmax(axis=1)
    began = (~missing).argmax(axis=1)
    at_launch = (began < first) & (rollout.periods - silence >= first) & (rollout.launch > 0)
    gone = at_launch & (2 * silence > missing.sum(axis=1) - began)
    if not gone.any():
        return []
    sides = [at_launch & rollout.treated, at_launch & ~rollout.treated]
    counts = [(int((side & gone).sum()), int(side.sum())) for side in sides]
    p = exact_p(*counts)
    treated, control = (f"{left:,} of {total:,}" for left, total in counts)
    found = f"After launch, {treated} treated units and {control} controls drop out of the data"
    if p >= LEVEL:
        return [Check("exclusions", "pass", f"{found} ({wording.p_equals(p)}).", p)]
    message = (
        f"{found} ({wording.p_equals(p)}), so those that remain are a selection. If no rows mean "
        f"that nothing happened, measure a total with {wording.setting('absent', 'zero')}."
    )
    return [Check("exclusions", "fail", message, p)]
