"""Comparing models: runs on one split, their statistics, and a report."""
