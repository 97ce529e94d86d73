"""Measuring a model: its top lists, their metrics, and the baselines to compare them with."""
