import numpy as np
import torch
from numpy.testing import assert_allclose

from gatewise.networks.features.bank import FilterBank


def test_filter_bank_covers_dilations_quantiles_and_varying_channels():
    torch.manual_seed(0)
    x, bank = torch.randn(20, 257, 3).cumsum(dim=1), FilterBank(3, 1024)
    bank.fit(list(x), 257, torch.tensor([True, False, True]))
    assert (bank.dilations.min(), bank.dilations.max()) == (1, 32)
    assert (bank.mixing != 0).any(dim=0).tolist() == [True, False, True]
    assert (bank.mixing != 0).any(dim=1).all()
    mean_activations = bank(x, None, 1).means[:, 0, 0].mean(dim=0)
    assert_allclose(np.quantile(mean_activations, [0.1, 0.5, 0.9]), [0.12, 0.5, 0.88], atol=0.05)
