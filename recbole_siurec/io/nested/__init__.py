"""Tables that are written as nested records, as in JSON."""
