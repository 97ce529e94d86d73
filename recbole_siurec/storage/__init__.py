"""Writing and reading what a run keeps."""
