import torch
from torch.testing import assert_close

from gatewise.networks.features.augmentation import apply_crosstalk, apply_mixup, apply_time_warp


def test_augmentation_with_zero_strength_is_identity():
    x = torch.randn(4, 20, 3)
    assert_close(apply_crosstalk(apply_time_warp(x, None, 0), 0), x, atol=1e-4, rtol=0)


def test_time_warp_reads_valid_steps_and_repeats_last_step():
    torch.manual_seed(0)
    lengths = torch.randint(1, 31, (200,))
    valid_mask = torch.arange(30) < lengths[:, None]
    x = torch.where(valid_mask, torch.arange(1.0, 31), 1e6)[..., None]
    actual = apply_time_warp(x, lengths, 1)[..., 0]
    assert actual.max() < 100
    assert_close(torch.where(valid_mask, actual, actual.gather(1, lengths[:, None] - 1)), actual, atol=0.05, rtol=0)
    assert 0.1 < (actual - x[..., 0])[valid_mask].abs().mean() < 2


def test_crosstalk_excludes_missing_fraction_channel():
    x = torch.randn(4, 20, 4)
    x[..., -1] = 1e6
    actual = apply_crosstalk(x, 1)
    assert (actual[..., -1] == 1e6).all()
    assert 0 < (actual - x).abs().max() < 10


def test_mixup_weights_classes_by_fraction_and_sample_weight():
    classes, weights = torch.eye(5), torch.tensor([1, 0, 0, 3, 0.5])
    x, targets, actual = apply_mixup(classes[:, None], classes, weights, 0.5)
    assert_close(targets * actual[:, None], x[:, 0] * weights)
    assert (x[:, 0].diagonal() >= 0.5).all()
