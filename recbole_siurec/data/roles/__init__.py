"""Which column holds the users, the items, the times and the kinds of event."""
