"""BOD, whose generator of pair weights trains in turns with its table."""
