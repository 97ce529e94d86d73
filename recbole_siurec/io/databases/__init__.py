"""Databases, named by URLs: tables and queries are read from them, and lists written to them.

`urls` pairs a command's URLs with their tables. It imports no SQLAlchemy, so that code which only
meets files stays quick to import.
"""
