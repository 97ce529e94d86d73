"""The base classes that models are built on, and their settings."""
