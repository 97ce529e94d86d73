"""The patches that `register()` applies for a user's own RecBole code."""
