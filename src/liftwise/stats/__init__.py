"""Pure functions on arrays and moments. Nothing here reads data or writes output."""
