"""A shop's log, and the events in it that a model learns from."""
