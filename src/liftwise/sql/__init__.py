"""Expressions, dialects, engines, and the one executor that runs requests on them."""
