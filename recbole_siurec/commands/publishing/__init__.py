"""Putting a run into service: the checks on its lists, and the link that a server follows."""
