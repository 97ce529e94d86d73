"""Searching settings on validation data, with Hyperopt or Ray Tune."""
