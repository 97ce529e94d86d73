"""The rules file, which `Query` describes: `reading` parses it, and `resolved` applies it."""
