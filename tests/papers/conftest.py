import numpy as np
import pandas as pd
import pytest


def _save_windows(path, labels, subjects, steps, channels, seed):
    """Write noisy windows whose mean depends on the class."""
    y = np.tile(labels, subjects.size // len(labels))
    levels = np.unique(y, return_inverse=True)[1][:, None, None]
    X = levels + 0.3 * np.random.default_rng(seed).normal(size=(len(y), steps, channels))
    path.parent.mkdir(exist_ok=True)
    np.savez(path, X=X.astype(np.float32), y=y, groups=subjects)


@pytest.fixture(scope="session")
def sst_data(tmp_path_factory):
    """A directory of tiny synthetic data sets, in the layout that `load_dataset` expects."""
    directory, subjects = tmp_path_factory.mktemp("data"), np.repeat(np.arange(10), 6)
    _save_windows(directory / "sign_language/keypoints.npz", ["friend", "location", "phonecall"], subjects, 4, 5, 0)
    _save_windows(directory / "gait_ipol/windows.npz", ["older", "younger"], subjects, 16, 3, 1)
    _save_windows(directory / "wisdm/windows.npz", ["Jogging", "Sitting"], subjects, 8, 3, 2)
    _save_windows(directory / "uci_har/train.npz", ["LAYING", "WALKING"], subjects, 8, 9, 3)
    _save_windows(directory / "uci_har/test.npz", ["LAYING", "WALKING"], subjects[:18] + 10, 8, 9, 4)
    (directory / "gold_prices").mkdir()
    days = pd.bdate_range(end="2024-01-10", periods=140)
    prices = pd.DataFrame({"Date": days, "Open": 1.0, "Close": 1000 + 3.0 * np.arange(len(days))})
    prices.to_csv(directory / "gold_prices/GC=F_yahoo_2000_2024.csv", index=False)
    return directory
