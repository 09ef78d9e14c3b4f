import numpy as np
import pandas as pd
import pytest

from gatewise.data import read

WINDOW = 40


def sample_signal(seconds):
    return np.column_stack([np.sin(2 * np.pi * seconds), np.cos(3 * np.pi * seconds)])


@pytest.fixture
def write(tmp_path):
    def write_recording(file_format, rate):
        seconds = np.arange(20 * rate) / rate
        values, path = sample_signal(seconds), tmp_path / f"{file_format}{rate}.csv"
        if file_format == "array":
            np.savez(path := path.with_suffix(".npz"), X=values[None], y=[1])
        elif file_format == "ts":
            line = ":".join(",".join(map(str, channel)) for channel in values.T)
            (path := path.with_suffix(".ts")).write_text(f"@classLabel true 1\n@data\n{line}:1\n")
        else:
            columns = {"timed": {"time_s": seconds}, "numbered": {"frame": np.arange(len(seconds))}}.get(
                file_format, {}
            )
            pd.DataFrame({**columns, "x": values[:, 0], "y": values[:, 1], "label": 1}).to_csv(path, index=False)
        return path

    return write_recording


def assert_at_20_hz(data):
    assert data.rate == 20
    np.testing.assert_allclose(data.X, sample_signal(np.arange(400) / 20).reshape(10, WINDOW, 2), atol=0.03)


TRAINING_FILES = {
    "measured": ("timed", 20, {}),
    "resampled": ("timed", 100, {"rate": 20}),
    "declared": ("untimed", 20, {"rate": 20}),
    "stated": ("array", 20, {"source_rate": 20}),
    "stated and resampled": ("untimed", 100, {"source_rate": 100, "rate": 20}),
}


@pytest.fixture(params=TRAINING_FILES.values(), ids=TRAINING_FILES)
def schema(request, write):
    file_format, rate, options = request.param
    data = read(write(file_format, rate), window=WINDOW, **options)
    assert_at_20_hz(data)
    return data.schema


@pytest.mark.parametrize("file_format", ["untimed", "numbered", "array", "ts", "timed"])
@pytest.mark.parametrize("options", [{"source_rate": 50}, {"rate": 50}, {"source_rate": 50, "rate": 20}], ids=str)
def test_source_rate_is_resampled_to_model_rate(write, schema, file_format, options):
    assert_at_20_hz(read(write(file_format, 50), like=schema, **options))


@pytest.mark.parametrize("file_format", ["untimed", "array"])
def test_source_rate_equal_to_model_rate_is_not_resampled(write, schema, file_format):
    assert_at_20_hz(read(write(file_format, 20), like=schema, source_rate=20))
    assert_at_20_hz(read(write(file_format, 20), like=schema, rate=20, time="none"))


@pytest.mark.parametrize("file_format", ["untimed", "array"])
def test_assumed_rate_is_reported_with_option(write, schema, file_format):
    if schema.options.rate and schema.options.time:
        with pytest.raises(ValueError, match="source_rate="):
            read(write(file_format, 50), like=schema)
    else:
        assert any("source_rate=" in note for note in read(write(file_format, 50), like=schema).notes)


def test_stored_source_rate_applies_only_without_times(write):
    schema = read(write("untimed", 100), window=WINDOW, source_rate=100, rate=20).schema
    assert_at_20_hz(read(write("untimed", 100), like=schema))
    data = read(write("timed", 50), like=schema)
    assert_at_20_hz(data)
    assert any("stated 100 Hz is unused" in note for note in data.notes)


def test_source_rate_is_reported_as_unused_without_model_rate(write):
    data = read(write("array", 50), like=read(write("array", 20), window=WINDOW).schema, source_rate=50)
    assert "rate is unknown" in data.notes[-1]


def test_long_table_is_resampled_from_source_rate(tmp_path):
    values = np.tile(sample_signal(np.arange(100) / 50), (3, 1))
    pd.DataFrame({"trial": np.arange(300) // 100, "x": values[:, 0], "y": values[:, 1]}).to_csv(
        tmp_path / "trials.csv", index=False
    )
    data = read(tmp_path / "trials.csv", source_rate=50, rate=20)
    np.testing.assert_allclose(data.X, np.tile(sample_signal(np.arange(40) / 20), (3, 1, 1)), atol=0.03)


def test_origins_use_source_units(write):
    timed = read(write("timed", 20), window=WINDOW).origins
    np.testing.assert_allclose([timed["start"][1], timed["end"][1]], [2, 3.95])
    array = read(write("array", 20), window=WINDOW).origins
    assert (array["first_step"][1], array["last_step"][1]) == (40, 79)
    array = read(write("array", 100), window=WINDOW, source_rate=100, rate=20).origins
    assert (array["first_step"][1], array["last_step"][1]) == (200, 395)
    table = read(write("untimed", 100), window=WINDOW, source_rate=100, rate=20).origins
    assert (table["first_line"][1], table["last_line"][1]) == (202, 397)


@pytest.mark.parametrize("value", [0, -1, float("inf"), "fast"])
def test_source_rate_must_be_positive(write, value):
    with pytest.raises(ValueError, match=r"source_rate=.*positive"):
        read(write("array", 20), source_rate=value)
