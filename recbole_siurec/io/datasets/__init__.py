"""Finding a data set's files, and downloading the public ones."""
