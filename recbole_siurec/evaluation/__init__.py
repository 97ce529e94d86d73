"""Scoring a model with RecBole's metric classes."""
