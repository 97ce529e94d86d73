"""A finished run, opened for requests."""
