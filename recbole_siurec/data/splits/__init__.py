"""Splitting rows into train, valid and test: by date, or by RecBole's ratios."""
