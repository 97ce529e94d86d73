"""Tables that are written as text."""
