"""NormEASE, the linear item-item model."""
