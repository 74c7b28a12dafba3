"""A folder of tests: shared metrics, shared scans of the logs, and stored results."""
