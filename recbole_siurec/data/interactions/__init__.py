"""Reading a table of interactions."""
