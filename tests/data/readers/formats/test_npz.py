import io
import os
import tracemalloc
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gatewise.data import Dataset, limits, read

X = np.arange(24, dtype=np.float32).reshape(4, 3, 2)
Y = np.array(["walk", "run", "walk", "sit"])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "data.npz"


def assert_matches_fixture(dataset):
    assert_array_equal(dataset.sequences.to_padded(np.arange(4)), X, strict=True)
    assert_array_equal(dataset.y, Y)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize("dtype", [np.float16, np.float64, np.uint8])
def test_read_npz_reads_numpy_output(path, save, dtype):
    save(path, X=X.astype(dtype), y=Y, groups=[7, 7, 8, 9], notes=np.array([{}]))
    dataset = read(path)
    assert_matches_fixture(dataset)
    assert dataset.groups.tolist() == [7, 7, 8, 9]


def test_read_npz_groups_are_optional(path):
    np.savez(path, X=X, y=Y)
    assert read(path).groups is None


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"data": X, "labels": Y}, r"no array named X among \['data', 'labels'\]"),
        ({}, "no array named X"),
        ({"X": X[0, 0], "y": Y}, "X must have shape"),
        ({"X": X.astype(str), "y": Y}, "X must contain real numbers"),
        ({"X": X, "y": [0.5, np.nan, 1, 2]}, "y has no finite value for sample 1"),
        ({"X": X, "y": [0.5, 1]}, "y must contain numbers for each of the 4 samples"),
        ({"X": X[:0], "y": Y[:0]}, "X is empty"),
        ({"X": X, "y": Y[:3]}, "y must have one label for each of the 4 samples"),
        ({"X": X, "y": Y, "groups": [1]}, "groups must have one label for each of the 4 samples"),
        ({"X": np.where(X == 9, np.inf, X), "y": Y}, "infinite.*sample 1, step 1, channel 1"),
        ({"X": X, "y": Y.astype(object)}, r"y contains Python objects.*\.astype\(str\)"),
    ],
)
def test_read_npz_names_file_for_invalid_arrays(path, arrays, message):
    np.savez(path, **arrays)
    with pytest.raises(ValueError, match=rf"data\.npz: .*{message}"):
        read(path)


def test_read_npz_names_missing_file(path):
    with pytest.raises(ValueError, match=r"(?i)data\.npz: .*no such file"):
        read(path)


@pytest.mark.parametrize("contents", [b"", b"x,y\n1,2\n", b"\x93NUMPY\x01\x00"])
def test_read_npz_rejects_other_formats(path, contents):
    path.write_bytes(contents)
    with pytest.raises(ValueError, match=r"not an \.npz file"):
        read(path)


@pytest.mark.skipif(not Path("/dev/fd").is_dir(), reason="pipes have no path here")
def test_read_npz_reports_pipe(path):
    reader, writer = os.pipe()
    with open(reader, "rb"), open(writer, "wb", buffering=0) as pipe:
        pipe.write(b"PK")
        path.symlink_to(f"/dev/fd/{reader}")
        with pytest.raises(ValueError, match="cannot be read from a pipe"):
            read(path)


def test_read_npz_rejects_header_smaller_than_data(path):
    np.savez(path, X=np.ones((4, 9000)), y=Y)
    path.write_bytes(path.read_bytes().replace(b"(4, 9000)", b"(4, 1000)"))
    with pytest.raises(ValueError, match="damaged"):
        read(path)


def test_read_npz_never_unpickles(path, tmp_path):
    class FileCreatingPayload:
        def __reduce__(self):
            return Path.touch, (tmp_path / "touched",)

    np.savez(path, X=np.array([FileCreatingPayload()]), y=Y)
    with pytest.raises(ValueError, match="X contains Python objects"):
        read(path)
    assert not (tmp_path / "touched").exists()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_read_npz_reports_truncation_at_any_offset(path, save):
    save(path, X=X, y=Y)
    content = path.read_bytes()
    for size in range(2, len(content)):
        path.write_bytes(content[:size])
        with pytest.raises(ValueError, match="truncated or damaged"):
            read(path)


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_read_npz_detects_or_tolerates_any_corrupt_byte(path, save):
    save(path, X=X, y=Y)
    content = path.read_bytes()
    for offset in range(len(content)):
        path.write_bytes(content[:offset] + bytes([content[offset] ^ 0x11]) + content[offset + 1 :])
        try:
            dataset = read(path)
        except ValueError:
            continue
        assert_matches_fixture(dataset)


@pytest.mark.parametrize(
    ("dtype", "sample_count", "message"),
    [
        ("<f4", 2**40, "X would take 4,096.0 GiB, over the limit of 2 GiB"),
        ("|i1", 2**30, "X would take 4.0 GiB"),
        ("<f4", 4, "truncated or damaged"),
    ],
)
def test_read_npz_validates_header_size(path, dtype, sample_count, message):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": dtype, "fortran_order": False, "shape": (sample_count, 1)})
    np.savez(path, y=Y)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("X.npy", header.getvalue())
    with pytest.raises(ValueError, match=message):
        read(path)


def test_read_npz_checks_size_limit_before_decompressing(path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    np.savez_compressed(path, X=np.zeros((4, 2**20), np.float32), y=Y)
    tracemalloc.start()
    try:
        with pytest.raises(ValueError, match="over the limit"):
            read(path)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 2**20


def test_read_npz_selects_named_arrays(path):
    np.savez(path, x=X, activity=Y, age=[20, 31, 42, 53], subject=[1, 1, 2, 2])
    unlabelled = read(path)
    assert unlabelled.y is None
    assert "not read: activity, age." in " ".join(unlabelled.notes)
    data = read(path, label="Activity", group="subject")
    assert_matches_fixture(data)
    assert data.groups.tolist() == [1, 1, 2, 2]
    ages = read(path, target="age")
    assert (ages.task, ages.y.tolist()) == ("regression", [20, 31, 42, 53])
    both = read(path, target="subject,age")
    assert (both.options.target, both.y[0].tolist()) == (("subject", "age"), [1, 20])
    with pytest.raises(ValueError, match=r"label=.*no array is named 'pose'"):
        read(path, label="pose")


@pytest.mark.parametrize(
    ("y", "task", "expected"),
    [
        ([0.5, 1, 2, 3], "regression", [0.5, 1, 2, 3]),
        ([[0.5], [1], [2], [3]], "regression", [0.5, 1, 2, 3]),
        ([[1, 2], [3, 4], [5, 6], [7, 8]], "regression", [[1, 2], [3, 4], [5, 6], [7, 8]]),
        ([0.0, 1.0, 1.0, 0.0], "classification", [0, 1, 1, 0]),
        (np.eye(3)[[2, 0, 1, 2]], "classification", [2, 0, 1, 2]),
    ],
)
def test_read_npz_infers_task_from_y(path, y, task, expected):
    np.savez(path, X=X, y=y)
    data = read(path)
    assert (data.task, data.y.tolist()) == (task, expected)


@pytest.mark.parametrize("stored", [np.asfortranarray(X), X.astype(">f4"), X.astype(np.float16)])
def test_read_npz_normalizes_memory_order_and_dtype(path, stored):
    np.savez(path, X=stored, y=Y)
    assert_array_equal(read(path).X, X, strict=True)


@pytest.mark.parametrize(
    ("shape", "dtype", "options", "kind", "expected"),
    [
        ((2, 8, 8), np.uint8, {}, "images", (2, 8, 8)),
        ((2, 8, 8), np.uint8, {"images": False}, "sequences", (2, 8, 8)),
        ((2, 8, 8), np.float32, {}, "sequences", (2, 8, 8)),
        ((2, 8, 9), np.float32, {"images": True}, "images", (2, 8, 9)),
        ((2, 8, 8, 3), np.float32, {}, "images", (2, 8, 8, 3)),
        ((2, 3, 8, 9), np.uint8, {}, "images", (2, 8, 9, 3)),
        ((2, 30, 21, 3), np.float32, {"images": False}, "sequences", (2, 30, 63)),
    ],
)
def test_read_npz_distinguishes_images_from_sequences(path, shape, dtype, options, kind, expected):
    np.savez(path, X=np.ones(shape, dtype), y=[0, 1])
    data = read(path, **options)
    assert (data.kind, data.X.shape) == (kind, expected)


def test_read_npz_rejects_ambiguous_4d_array(path):
    np.savez(path, X=np.ones((2, 30, 21, 3)), y=[0, 1])
    with pytest.raises(ValueError, match="images=True or images=False"):
        read(path)


def test_read_npy_reads_samples_or_single_sample(tmp_path):
    path = tmp_path / "new.npy"
    np.save(path, X)
    assert_array_equal(read(path).X, X)
    np.save(path, X[0])
    assert read(path).X.shape == (3, 2, 1)
    assert_array_equal(read(path, like=Dataset(X).schema).X, X[:1])
    np.save(path, X.reshape(12, 2))
    assert_array_equal(read(path, window=3).X, X)
    np.save(path, np.ones((8, 9)))
    assert read(path, like=Dataset(np.ones((2, 8, 9)), kind="images").schema).X.shape == (1, 8, 9)


@pytest.mark.parametrize(
    ("name", "message"), [("a.zip", "unpack it"), ("a.pkl", "never loaded"), ("a.npy", "numpy.save")]
)
def test_read_rejects_unsupported_formats_with_hint(tmp_path, name, message):
    (tmp_path / name).write_bytes(b"something else")
    with pytest.raises(ValueError, match=message):
        read(tmp_path / name)


def test_read_npz_notes_possible_channels_first(path):
    np.savez(path, X=np.ones((4, 3, 100)), y=Y)
    assert "channels_first=True" in read(path).notes[0]


def test_read_npz_selects_keras_split(path):
    np.savez(path, x_train=X[:3], y_train=Y[:3], x_test=X[3:], y_test=Y[3:])
    train = read(path)
    assert (train.y.tolist(), read(path, like=train.schema).y.tolist()) == (["walk", "run", "walk"], ["sit"])


def test_read_npz_rejects_image_size(path):
    np.savez(path, X=np.ones((4, 8, 8), np.uint8), y=Y)
    with pytest.raises(ValueError, match=r"image_size=.*applies to image files"):
        read(path, image_size=4)
