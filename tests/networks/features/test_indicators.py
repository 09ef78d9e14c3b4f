import numpy as np
from scipy.stats import f_oneway

from gatewise.networks.features.indicators import find_class_dependence


def test_class_dependence_matches_scipy_analysis_of_variance():
    classes = np.arange(60) % 3
    masks = np.random.default_rng(0).random((60, 32, 50)) < 0.2 + np.linspace(0, 0.15, 50) * classes[:, None, None]
    whole, segments = masks.mean(axis=1), masks.reshape(60, 16, 2, 50).mean(axis=2)
    whole_p, segment_p = (
        f_oneway(*(part[classes == label] for label in range(3))).pvalue for part in (whole, segments)
    )
    expected = (whole_p < 1e-4) | (segment_p < 1e-4 / 16).any(axis=0)
    assert 5 < expected.sum() < 45
    assert find_class_dependence(masks.reshape(-1, 50), np.full(60, 32), classes).tolist() == expected.tolist()
