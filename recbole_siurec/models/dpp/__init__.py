"""Basket completion: a determinantal point process, and its counting baselines."""
