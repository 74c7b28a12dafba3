"""A package, so that the benchmarks can borrow the PostgreSQL server."""
