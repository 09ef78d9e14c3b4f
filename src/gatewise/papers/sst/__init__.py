"""The experiments of "SST: Squared Sigmoid TanH" (Subramanian et al., arXiv 2402.09034)."""
