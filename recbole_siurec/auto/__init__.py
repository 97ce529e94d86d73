"""How `Auto` scores, in NumPy: what it knows at one moment, its candidates and its ranker."""
