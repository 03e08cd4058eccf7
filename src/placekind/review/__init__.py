"""A person's review of predictions: what to show, what was decided, and the result."""
