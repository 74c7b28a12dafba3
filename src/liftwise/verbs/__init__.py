"""One module for each verb. Its `analyse(spec, session)` returns the verb's typed result."""
