"""Reading and checking settings. Nothing here imports torch."""
