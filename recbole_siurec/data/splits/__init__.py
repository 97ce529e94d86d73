"""Splitting events into train, valid and test."""
