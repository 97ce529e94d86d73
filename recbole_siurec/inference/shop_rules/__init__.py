"""The rules file, which docs/rules.md describes: `reading` parses it, and `resolved` applies it."""
