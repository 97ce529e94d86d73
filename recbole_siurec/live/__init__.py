"""What happens after a run was made: the store of live events, and what reads it."""
