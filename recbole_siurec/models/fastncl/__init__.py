"""FastNCL, which is NCL with a k-means of its own in place of faiss."""
