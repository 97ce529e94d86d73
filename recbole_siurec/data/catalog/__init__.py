"""The catalogue: a table of items, with their words, categories and numbers."""
