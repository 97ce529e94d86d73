"""Architecture search on a node-classification graph."""
