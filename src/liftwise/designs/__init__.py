"""One module or package per verb. Each has `analyse(spec)`, which returns a Result."""
