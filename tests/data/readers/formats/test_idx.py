import gzip
import struct

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gatewise.data import read
from tests.support.images import encode_idx

IMAGES = np.arange(4 * 5 * 6, dtype=np.uint8).reshape(4, 5, 6)
LABELS = np.array([3, 1, 4, 1], np.uint8)


def write_split(directory, split, rows=slice(None), suffix="-idx{}-ubyte.gz", compress=gzip.compress):
    for name, array in (("images", IMAGES[rows]), ("labels", LABELS[rows])):
        (directory / f"{split}-{name}{suffix.format(array.ndim)}").write_bytes(compress(encode_idx(array)))
    return directory / f"{split}-images{suffix.format(3)}"


@pytest.mark.parametrize("suffix", ["-idx{}-ubyte.gz", "-idx{}-ubyte", ".idx{}-ubyte", ".idx", ".gz"])
@pytest.mark.parametrize("compress", [gzip.compress, bytes])
def test_read_idx_finds_label_file(tmp_path, suffix, compress):
    for path in (write_split(tmp_path, "train", suffix=suffix, compress=compress), tmp_path):
        data = read(path)
        assert data.kind == "images"
        assert_array_equal(data.X, IMAGES, strict=True)
        assert data.y.tolist() == [3, 1, 4, 1]


def test_read_idx_selects_split(tmp_path):
    train_file = write_split(tmp_path, "train", slice(3))
    write_split(tmp_path, "t10k", slice(3, 4))
    train = read(tmp_path)
    assert_array_equal(train.X, IMAGES[:3])
    assert "t10k-images" in train.notes[0]
    assert_array_equal(read(tmp_path, like=train.schema).X, IMAGES[3:])
    assert_array_equal(read(train_file, like=train.schema).X, IMAGES[:3])


def test_read_idx_ignores_decompressed_copies(tmp_path):
    for split, rows in (("train", slice(3)), ("t10k", slice(3, 4))):
        write_split(tmp_path, split, rows)
        write_split(tmp_path, split, rows, "-idx{}-ubyte", bytes)
    assert read(tmp_path).y.tolist() == [3, 1, 4]


def test_read_idx_reads_big_endian_floats_without_labels(tmp_path):
    (tmp_path / "new-idx3-float").write_bytes(encode_idx((IMAGES / 4).astype(">f4"), 0x0D))
    data = read(tmp_path / "new-idx3-float")
    assert_array_equal(data.X, IMAGES / 4)
    assert data.y is None


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "not an IDX file"),
        (b"<html>404</html>", "not an IDX file"),
        (encode_idx(IMAGES)[:9], "truncated"),
        (encode_idx(IMAGES)[:-1], "truncated"),
        (encode_idx(IMAGES) + b"\0", "more data than its header declares"),
        (gzip.compress(encode_idx(IMAGES), mtime=0)[:-5], "truncated"),
        (gzip.compress(encode_idx(IMAGES), mtime=0)[:-8] + bytes(8), "damaged"),
        (struct.pack(">4I", 0x803, 2**31, 2**31, 2**31), "over the limit"),
        (encode_idx(LABELS), "contains labels"),
        (encode_idx(IMAGES[:3]), "train-labels.*each of the 3 samples"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_read_idx_rejects_invalid_files(tmp_path, contents, message):
    path = write_split(tmp_path, "train")
    path.write_bytes(contents)
    with pytest.raises(ValueError, match=message):
        read(path)


def test_read_idx_reads_mnist(data_dir):
    train = read(data_dir / "mnist")
    assert train.X.shape == (60_000, 28, 28)
    test = read(data_dir / "mnist", like=train.schema)
    assert np.bincount(test.y).tolist() == [980, 1135, 1032, 1010, 982, 892, 958, 1028, 974, 1009]


def test_read_idx_accepts_directory_with_idx_suffix(tmp_path):
    (directory := tmp_path / "digits_idx").mkdir()
    write_split(directory, "train")
    assert len(read(directory)) == 4
