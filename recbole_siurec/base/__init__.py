"""The base classes that models are built on."""
