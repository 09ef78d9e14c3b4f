"""The experiments of the NIPUNA paper (Madhu et al., Axioms 12(3):246, 2023)."""
