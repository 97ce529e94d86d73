"""SIURec, and its blend with NormEASE."""
