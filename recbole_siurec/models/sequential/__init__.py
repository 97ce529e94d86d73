"""FastSASRec: a causal transformer over the items that a user took, in their order."""
