"""The code that generates the manual's reference pages, and MkDocs's hooks."""
