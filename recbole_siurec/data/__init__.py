"""Reading what users bring. Only `dataset`, `parts` and `loaders` import torch."""
