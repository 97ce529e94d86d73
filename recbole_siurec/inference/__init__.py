"""Recommendations, similar items and vectors from a finished run, in the user's own ids."""
