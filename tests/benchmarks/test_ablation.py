import numpy as np
import torch

from benchmarks.models import ablation, validation
from benchmarks.models.datasets import DataSplit


def test_render_tables_omits_incomplete_variants():
    def make_rows(variant, *accuracies):
        sets = zip(("tiny", "big"), ([30, 9, 1], [5000, 9, 1]), accuracies, strict=False)
        return [{"variant": variant, "set": name, "sizes": sizes, "accuracy": score} for name, sizes, score in sets]

    tables = ablation.render_tables(
        make_rows(ablation.DEFAULT, 0.8, 0.9) + make_rows("No mixup", 0.7, 0.95) + make_rows("No front", 0.1)
    )
    table = " ".join(tables["ablation"].split())
    assert "| No mixup | 70.0% | 95.0% | -10.0 (tiny) | +5.0 (big) |" in table
    assert "No front" not in table


def test_training_folds_separate_subjects_and_ignore_test_part():
    groups = np.repeat(np.arange(12), 60)
    X = (groups[:, None, None] + np.random.default_rng(0).random((720, 8, 9))).astype(np.float32)
    split = DataSplit("wisdm", X, np.arange(720) % 6, groups, None, None)
    [fold] = validation._generate_training_folds(split)
    train_groups, validation_groups = (set(part[:, 0, 0].astype(int)) for part in (fold.X_train, fold.X_test))
    assert (train_groups | validation_groups, train_groups & validation_groups) == (set(groups), set())


def test_stepwise_dense_has_no_state():
    layer, x = ablation.StepwiseDense(3, 4, bidirectional=True), torch.randn(2, 5, 3)
    torch.testing.assert_close(layer(x.flip(1), None, None)[0].flip(1), layer(x, None, None)[0])
