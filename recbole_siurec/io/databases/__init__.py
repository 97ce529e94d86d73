"""Databases, named by URLs: tables and queries are read from them, and lists written to them.

`urls` imports no SQLAlchemy, so that code which only meets files stays quick to import.
"""
