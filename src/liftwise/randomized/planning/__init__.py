"""The size, power and length of a randomized test."""
