"""A run's one result, and each way of showing or storing it."""
