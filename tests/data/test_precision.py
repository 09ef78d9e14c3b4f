import numpy as np
import pandas as pd
import pytest

from gatewise.data import read
from gatewise.data.precision import requires_float64

NOISE = np.random.default_rng(0).normal(size=(6, 40, 2))
TINY_SIGNALS = {
    "one offset": 48 + 1e-6 * NOISE,
    "an offset a sample": 48 + np.arange(6)[:, None, None] + 1e-6 * NOISE,
    "one channel, with a dropout to zero": np.where(NOISE > 2.2, 0, [48, 0] + [1e-6, 1] * NOISE),
}
FORMATS = ["long.csv", "long.parquet", "wide.csv", "data.npz", "data.ts", "samples", "frames", "tables"]


def write_samples(directory, name, X):
    path = directory / name
    if name.startswith("long"):
        frame = pd.DataFrame({"trial": np.arange(240) // 40, "a": X[..., 0].ravel(), "b": X[..., 1].ravel()})
        frame.to_csv(path, index=False) if name.endswith("csv") else frame.to_parquet(path)
    elif name == "wide.csv":
        columns = [f"t{step}_{channel}" for step in range(40) for channel in "ab"]
        pd.DataFrame(X.reshape(6, -1), columns=columns).to_csv(path, index=False)
    elif name == "data.npz":
        np.savez(path, X=X)
    elif name == "data.ts":
        lines = [":".join(",".join(map(str, channel)) for channel in sample.T) for sample in X]
        path.write_text("\n".join(["@classLabel false", "@data", *lines]))
    for index, sample in enumerate(X if "." not in name else ()):
        (clip := path / "walk" / str(index)).mkdir(parents=True)
        if name == "samples":
            np.save(clip.with_name(f"trial{index}.npy"), sample)
        elif name == "tables":
            pd.DataFrame(sample, columns=["a", "b"]).to_csv(clip.with_suffix(".csv"), index=False)
        else:
            for step, frame in enumerate(sample):
                np.save(clip / f"{step}.npy", frame)
    return path


@pytest.mark.parametrize("name", FORMATS)
@pytest.mark.parametrize("X", TINY_SIGNALS.values(), ids=TINY_SIGNALS)
def test_read_keeps_small_signal_on_large_offset(tmp_path, name, X):
    path = write_samples(tmp_path, name, X)
    np.testing.assert_array_equal(read(path).X, X)
    np.testing.assert_array_equal(read(path, window=20, missing_value=-1).X, X.reshape(12, 20, 2))


@pytest.mark.parametrize("name", ["long.csv", "data.npz"])
@pytest.mark.parametrize("rate", [20, 80])
def test_resampling_keeps_small_signal(tmp_path, name, rate):
    expected = read(write_samples(tmp_path, name, NOISE), source_rate=50, rate=rate).X
    data = read(write_samples(tmp_path, name, TINY_SIGNALS["one offset"]), source_rate=50, rate=rate)
    np.testing.assert_allclose((data.X - 48) * 1e6, expected, atol=1e-4)


@pytest.mark.parametrize("name", ["long.csv", "long.parquet", "wide.csv", "frames", "tables"])
def test_read_uses_float32_for_ordinary_values(tmp_path, name):
    assert read(write_samples(tmp_path, name, NOISE + np.array([9.81, 1013]))).X.dtype == np.float32


def test_requires_float64_ignores_constants_rounding_errors_and_missing_values():
    assert not requires_float64(np.array([[0.3, 48.1, np.nan], [0.1 + 0.2, 48.1, np.nan]] * 50))
    assert requires_float64(1.7e9 + np.arange(100.0)[:, None])


def test_read_keeps_targets_in_float64(tmp_path):
    targets = 1.7e9 + np.arange(240) / 8
    pd.DataFrame({"x": NOISE[..., 0].ravel(), "due": targets}).to_csv(tmp_path / "log.csv", index=False)
    np.testing.assert_array_equal(read(tmp_path / "log.csv", target="due", window=40).y, targets[39::40])
    np.savez(tmp_path / "data.npz", X=NOISE, y=targets[:6])
    np.testing.assert_array_equal(read(tmp_path / "data.npz").y, targets[:6])
