"""The local page: forms made from the specs, and the same reports as everywhere else."""
