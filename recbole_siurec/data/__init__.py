"""Reading what users bring. Only `dataset` and `parts` import torch or RecBole."""
