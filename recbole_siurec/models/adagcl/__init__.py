"""AdaGCL, whose two generators of graphs train in turns with its table."""
