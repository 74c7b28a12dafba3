"""`did`: the effect of a rollout that could not be randomized."""

from liftwise.designs.did.analysis import analyse

__all__ = ["analyse"]
