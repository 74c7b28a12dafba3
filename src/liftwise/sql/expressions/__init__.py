"""Users' metrics and filters: what is allowed, and its SQL on each engine."""
