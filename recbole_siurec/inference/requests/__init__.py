"""From a request in the user's own ids to its answer."""
