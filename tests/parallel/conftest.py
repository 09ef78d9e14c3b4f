from tests.support.comparing import fit_calls, isolated_registry, labelled_samples

__all__ = ["fit_calls", "isolated_registry", "labelled_samples"]
