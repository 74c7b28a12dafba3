"""Difference-in-differences on a units x periods array. `inference.measure` is the way in."""
