"""Auto: candidates from several sources, in the order of a learned ranker."""
