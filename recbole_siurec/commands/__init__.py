"""What each command does, from its arguments to its folder. `cli` only parses and prints.

A command checks its settings, its files and its output folder before it imports torch, so that a
mistake is told at once. That is why these modules import some names inside their functions.
"""
