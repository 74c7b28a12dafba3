"""The cross-fitted learner behind CUPAC and surrogate metrics: arrays in, predictions out."""

from liftwise.learn.scorer import SAMPLE_SIZE, Scorer, fit

__all__ = ["SAMPLE_SIZE", "Scorer", "fit"]
