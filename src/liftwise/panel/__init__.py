"""Rollouts: their estimators, checks, placebos and plans."""
