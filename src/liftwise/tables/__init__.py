"""The SQL of unit tables, logs and panels. Loading reports facts, and decides nothing."""
