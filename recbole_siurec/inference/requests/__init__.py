"""From a `Query`, which speaks in the user's ids and column names, to its answer."""
