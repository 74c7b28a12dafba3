"""Times liftwise beside its peers. Run with `make bench`."""
