"""NAC: LightGCN with searched operators."""
