import shutil

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gatewise.data import read

CHANNELS = [f"{signal}_{axis}" for signal in ("body_acc", "body_gyro", "total_acc") for axis in "xyz"]
X = np.arange(5 * 4 * 9).reshape(5, 4, 9) / 8 - 3


@pytest.fixture
def root(tmp_path):
    root = tmp_path / "UCI HAR Dataset"
    for split, rows in (("train", slice(3)), ("test", slice(3, 5))):
        (root / split / "Inertial Signals").mkdir(parents=True)
        for channel, name in enumerate(CHANNELS):
            np.savetxt(
                root / split / "Inertial Signals" / f"{name}_{split}.txt", X[rows, :, channel], " %15.7e", "", "\r\n"
            )
        np.savetxt(root / split / f"y_{split}.txt", [5, 1, 6, 2, 2][rows], "%d")
        np.savetxt(root / split / f"subject_{split}.txt", [1, 1, 3, 2, 4][rows], "%d")
        np.savetxt(root / split / f"X_{split}.txt", np.zeros((5, 561))[rows])
    (root / "README.txt").write_text("About the data.")
    (tmp_path / "__MACOSX").mkdir()
    (tmp_path / "UCI HAR Dataset.names").write_text("About the data.")
    return root


@pytest.mark.parametrize("relative_path", ["..", ".", "train", "train/Inertial Signals"])
def test_read_uci_har_reads_training_split(root, relative_path):
    data = read(root / relative_path)
    assert_array_equal(data.X, X[:3])
    assert (data.y.tolist(), data.groups.tolist()) == (["STANDING", "WALKING", "LAYING"], [1, 1, 3])
    assert (list(data.channels), data.rate) == (CHANNELS, 50)


def test_read_uci_har_like_schema_reads_test_split(root):
    assert_array_equal(read(root, like=read(root).schema).X, X[3:])
    assert read(root / "test").groups.tolist() == [2, 4]


def test_read_uci_har_uses_activity_names_and_optional_labels(root):
    (root / "activity_labels.txt").write_text("1 walk\n5 stand\n6 lie\n")
    assert read(root).y.tolist() == ["stand", "walk", "lie"]
    (root / "train" / "y_train.txt").unlink()
    assert read(root).y is None


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("y_train.txt", "1\n2\n", "y_train.txt must have a number for each of the 3 windows"),
        ("subject_train.txt", "", "subject_train.txt: the file is empty"),
        ("Inertial Signals/body_gyro_y_train.txt", "1 2 3 4\n", r"body_gyro_y_train.txt has \(1, 4\)"),
        ("Inertial Signals/body_gyro_y_train.txt", "1 2 3 4\n1 2", "body_gyro_y_train.txt: .*columns"),
        ("Inertial Signals/total_acc_z_train.txt", None, "no file for total_acc_z"),
    ],
)
def test_read_uci_har_names_damaged_file(root, name, contents, message):
    if contents is None:
        (root / "train" / name).unlink()
    else:
        (root / "train" / name).write_text(contents)
    with pytest.raises(ValueError, match=message):
        read(root)


def test_read_uci_har_rejects_feature_files(root):
    shutil.rmtree(root / "train" / "Inertial Signals")
    with pytest.raises(ValueError, match="Inertial Signals"):
        read(root)
