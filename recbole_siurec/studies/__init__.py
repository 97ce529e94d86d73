"""`benchmark()`: a study file, its plan, its runs and its result."""
