"""Well-separated classes."""

import numpy as np


def make_clusters(names, sample_count):
    """Return sequences of shape `(sample_count, 6, 3)` around one centre per class name, and their labels."""
    rng = np.random.default_rng(0)
    classes = np.arange(sample_count) % len(names)
    centers = 3 * rng.normal(size=(len(names), 1, 3))
    return centers[classes] + 0.5 * rng.normal(size=(sample_count, 6, 3)), np.array(list(names))[classes]
