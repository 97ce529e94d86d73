"""Models that learn from interactions alone, and fit in one file each.

A model with a trainer or with helper modules has a folder beside this one. `GraphRecommender`
defines the notation of the equations.
"""
