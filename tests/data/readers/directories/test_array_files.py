import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gatewise.data import limits, read


def write_clip(directory, numbers, shape=(6,), name="{}.npy"):
    """Write frames that are filled with their frame number."""
    directory.mkdir(parents=True, exist_ok=True)
    for number in numbers:
        np.save(directory / name.format(number), np.full(shape, float(number)))
    return directory


@pytest.mark.parametrize(("shape", "name"), [((6,), "{}.npy"), ((21, 3), "frame_{}.npy"), ((1, 1662), "{:03}.npy")])
def test_read_frames_sorts_frames_and_clips_numerically(tmp_path, shape, name):
    for clip in ("hello/10", "hello/2", "thanks/0"):
        write_clip(tmp_path / clip, range(12), shape, name)
    data = read(tmp_path)
    assert data.X.shape == (3, 12, np.prod(shape))
    assert_array_equal(data.X[..., -1], [range(12)] * 3)
    assert (data.y.tolist(), data.groups) == (["hello", "hello", "thanks"], None)
    assert data.origins["file"].tolist() == ["hello/2", "hello/10", "thanks/0"]
    assert read(tmp_path, group=r"/(\d+)/").groups.tolist() == [2, 10, 0]


def test_read_frames_fills_absent_and_empty_frames(tmp_path):
    np.save(write_clip(tmp_path / "a/0", [1, 2, 5]) / "4.npy", np.empty(0))
    np.save(write_clip(tmp_path / "b/0", [0, 1]) / "1 copy.npy", np.zeros(6))
    data = read(tmp_path)
    assert_array_equal(data.X[0][:, 0], [1, 2, np.nan, np.nan, 5])
    assert data.lengths.tolist() == [5, 2]
    assert "2 absent or empty frames" in data.notes[1]
    assert "b/0/1 copy.npy" in data.notes[2]


@pytest.mark.parametrize("numbers", [[0, 5, 10], [1700000000, 1700000033, 1700000067]])
def test_read_frames_compacts_strided_and_timestamp_numbers(tmp_path, numbers):
    write_clip(tmp_path / "a/0", numbers)
    assert_array_equal(read(tmp_path).X[0, :, 0], numbers)


def test_read_frames_like_schema_reads_clip_or_directory_of_clips(tmp_path):
    clip = write_clip(tmp_path / "a/0", range(3))
    write_clip(tmp_path / "a/1", range(3))
    schema = read(tmp_path).schema
    one, both = read(clip, like=schema), read(clip.parent, like=schema)
    assert (one.X.shape, one.y, one.origins["file"].tolist()) == ((1, 3, 6), None, ["0"])
    assert (both.X.shape, both.y) == ((2, 3, 6), None)


def test_read_frames_like_schema_selects_channels(tmp_path):
    write_clip(tmp_path / "a/0", range(3))
    assert read(tmp_path, like=read(tmp_path, channels="2").schema).X.shape == (1, 3, 1)


def test_read_frames_takes_groups_from_outer_directory(tmp_path):
    for clip in ("ann/hello/0", "ann/thanks/0", "bo/hello/0"):
        write_clip(tmp_path / clip, range(2))
    data = read(tmp_path, group="^([^/]+)")
    assert (data.y.tolist(), data.groups.tolist()) == (["hello", "thanks", "hello"], ["ann", "ann", "bo"])


def test_read_array_files_reads_one_sample_per_file(tmp_path):
    write_clip(tmp_path / "run", [0, 1], (5, 3))
    write_clip(tmp_path / "sit", [0], (7, 3))
    data = read(tmp_path)
    assert ([sample.shape for sample in data.X], data.y.tolist()) == ([(5, 3), (5, 3), (7, 3)], ["run", "run", "sit"])
    assert read(tmp_path / "run", like=data.schema).X.shape == (2, 5, 3)
    write_clip(tmp_path / "sit", [1], (7, 2))
    with pytest.raises(ValueError, match=r"sit/1\.npy has shape \(7, 2\)"):
        read(tmp_path)


def test_read_array_files_uses_layout_option(tmp_path):
    write_clip(tmp_path / "run/subject1", range(3))
    assert read(tmp_path).X.shape == (1, 3, 6)
    wide = read(tmp_path, layout="wide")
    assert wide.X.shape == read(tmp_path, like=wide.schema).X.shape == (3, 6, 1)


@pytest.mark.parametrize(
    ("name", "array", "message"),
    [
        ("1.npy", np.zeros(5), r"a/0/1\.npy has shape \(5,\)"),
        ("01.npy", np.zeros(6), "repeats the number"),
        ("1.npy", np.array([None]), r"a/0/1\.npy: .*never unpickled"),
        ("1.npy", np.array(["x"] * 6), r"a/0/1\.npy: .*real numbers"),
    ],
)
def test_read_frames_names_invalid_frame(tmp_path, name, array, message):
    np.save(write_clip(tmp_path / "a/0", range(3)) / name, array)
    with pytest.raises(ValueError, match=message):
        read(tmp_path)


def test_read_array_files_limits_total_size(tmp_path, monkeypatch):
    write_clip(tmp_path / "a/0", range(5))
    monkeypatch.setattr(limits, "MAX_BYTES", 100)
    with pytest.raises(ValueError, match=r"the files would take .* over the limit"):
        read(tmp_path)
