"""Tests read out on a prediction of a late outcome."""
