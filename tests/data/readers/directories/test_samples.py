import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gatewise.data import read
from gatewise.data.readers import listing


@pytest.fixture(params=[".csv", ".npy"])
def write(request, tmp_path):
    """Return a function that writes one two-channel sample per name, filled with the index of the name."""

    def write_samples(*names):
        for index, name in enumerate(names):
            path = tmp_path / (name + request.param)
            path.parent.mkdir(parents=True, exist_ok=True)
            values = np.full((4, 2), index + 0.5)
            if request.param == ".npy":
                np.save(path, values)
            else:
                np.savetxt(path, values, delimiter=",", header="x,y", comments="")
        return tmp_path

    return write_samples


def test_read_directory_sorts_naturally_and_skips_system_files(write):
    root = write("[masked]/a", "NA/r2", "NA/r10", "__MACOSX/NA/r2", "NA/.hidden", ".git/a", "NA/.ipynb_checkpoints/r2")
    (root / "README.txt").write_text("About the data.")
    (root / "NA" / "about.txt").write_text("Recorded on Monday.")
    (root / "NA" / "photo.heic").write_bytes(b"")
    data = read(root)
    assert data.y.tolist() == ["[masked]", "NA", "NA"]
    assert_array_equal(data.X[:, 0, 0], [0.5, 1.5, 2.5])
    assert "Skipped 3 non-sample files: README.txt, NA/about.txt, NA/photo.heic." in data.notes


@pytest.mark.parametrize(
    ("names", "options", "groups"),
    [
        (["run/s01_a", "sit/s1_a", "sit/s2_a"], {"group": r"s(\d+)_"}, [1, 1, 2]),
        (["run/s01_a", "sit/s1_a", "sit/s2_a"], {"group": "s*"}, [1, 1, 2]),
        (["run/s01_a", "sit/s1_a", "sit/s2_a"], {}, None),
        (["run/kid_ann_1", "sit/kid_ann_1", "sit/kid_bo_1"], {"group": "kid"}, ["ann", "ann", "bo"]),
        (["run/Subject1_a", "sit/subject_1", "sit/subject_2"], {}, [1, 1, 2]),
        (["run/Subject1_a", "sit/subject_1", "sit/subject_2"], {"group": "none"}, None),
        (["user1/run/a", "user1/sit/a", "user2/sit/a"], {}, [1, 1, 2]),
        (["run/user1/a", "sit/user1/a", "sit/user2/a"], {}, [1, 1, 2]),
        (["run/ann/a", "sit/ann/a", "sit/bo/a"], {"group": "/([^/]+)/"}, ["ann", "ann", "bo"]),
        (["run/ann/a", "sit/ann/a", "sit/bo/a"], {"label": "^([^/]+)"}, None),
        (["all/run/a", "all/sit/a", "all/sit/more/b"], {}, None),
        (["run_1", "sit_1", "sit_2"], {"label": "([a-z]+)_", "group": r"_(\d)"}, [1, 1, 2]),
    ],
)
def test_read_directory_takes_labels_and_groups_from_paths(write, names, options, groups):
    data = read(write(*names), **options)
    assert data.y.tolist() == ["run", "sit", "sit"]
    assert (data.groups if data.groups is None else data.groups.tolist()) == groups


def test_read_directory_omits_groups_that_equal_labels(write):
    data = read(write("user1/a", "user1/b", "user2/a"))
    assert (data.y.tolist(), data.groups) == (["user1", "user1", "user2"], None)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, r"outer directories \(run, sit\) or the inner ones \(ann, bo\).*group="),
        ({"group": r"(a\w+)/"}, "not in the path 'sit/bo/"),
        ({"group": r"(\w+)/(\w+)"}, "one pair of parentheses"),
        ({"group": r"(\d"}, "not a regular expression"),
    ],
)
def test_read_directory_rejects_ambiguous_paths_and_invalid_patterns(write, options, message):
    with pytest.raises(ValueError, match=message):
        read(write("run/ann/a", "sit/bo/a"), **options)


def test_read_directory_like_schema_needs_no_labels_or_groups(write):
    root = write("known/run/s1", "known/sit/s2", "new/first", "new/second")
    schema = read(root / "known", group=r"s(\d)").schema
    data = read(root / "new", like=schema)
    assert (data.X.shape, data.y, data.groups) == ((2, 4, 2), None, None)
    assert_array_equal(read(min((root / "new").iterdir()), like=schema).X, data.X[:1])


def test_read_directory_selects_split(write):
    root = write("set/train/run/a", "set/train/sit/a", "set/test/sit/b", "set/val/run/c")
    train = read(root)
    assert train.y.tolist() == ["run", "sit"]
    assert read(root, like=train.schema).y.tolist() == ["sit"]


def test_read_directory_allows_class_named_train(write):
    assert read(write("bus/a", "test/a", "train/a")).y.tolist() == ["bus", "test", "train"]


def test_read_directory_normalizes_unicode_labels(write):
    assert read(write("cafe\u0301/a")).y.tolist() == ["caf\u00e9"]


def test_read_directory_skips_link_to_ancestor(write):
    root = write("run/a", "sit/a")
    (root / "run" / "up").symlink_to(root)
    assert len(read(root)) == 2


def test_read_directory_limits_file_count(write, monkeypatch):
    monkeypatch.setattr(listing, "MAX_FILES", 3)
    with pytest.raises(ValueError, match="over the limit of 3"):
        read(write("run/a", "sit/a"))


def test_read_directory_rejects_empty_directory(tmp_path):
    with pytest.raises(ValueError, match=r"no table, NumPy file or image"):
        read(tmp_path)


def test_read_directory_matches_columns_by_name(tmp_path):
    for name, text in (
        ("run/a.csv", "who,x,y\nann,1.5,2\nann,3.5,4\n"),
        ("sit/a.tsv", "Y\tX\tWho\n6\t5.5\tbo\n8\t7.5\tbo\n"),
    ):
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    data = read(tmp_path, group="who")
    assert data.X.tolist() == [[[1.5, 2], [3.5, 4]], [[5.5, 6], [7.5, 8]]]
    assert (data.y.tolist(), data.groups.tolist()) == (["run", "sit"], ["ann", "bo"])


def test_read_directory_selects_among_complete_datasets(tmp_path):
    np.savez(tmp_path / "a_TRAIN.npz", X=np.ones((3, 5)), y=[0, 1, 1])
    assert len(read(tmp_path)) == 3
    np.savez(tmp_path / "a_TEST.npz", X=np.ones((2, 5)), y=[0, 1])
    assert len(read(tmp_path, like=read(tmp_path).schema)) == 2
    np.savez(tmp_path / "b_TRAIN.npz", X=np.ones((3, 5)), y=[0, 1, 1])
    with pytest.raises(ValueError, match=r"pass one of a_TRAIN\.npz, b_TRAIN\.npz"):
        read(tmp_path)


def test_read_directory_reads_flat_wisdm_logs(data_dir):
    data = read(data_dir / "wisdm_2019", window=200)
    assert (set(data.groups), len(set(data.y)), data.X.shape[1:]) == ({1600, 1604, 1611, 1612}, 18, (200, 3))


@pytest.mark.parametrize(
    ("files", "y", "groups"),
    [
        ({"run/a": "1", "run/b": "1", "sit/a": "2"}, ["run", "run", "sit"], None),
        ({"ann/a": "run", "ann/b": "sit", "bo/a": "sit"}, ["run", "sit", "sit"], ["ann", "ann", "bo"]),
        ({"raw/a": "run", "raw/b": "run", "raw/c": "sit"}, ["run", "run", "sit"], None),
    ],
)
def test_read_directory_prefers_label_column_that_varies_within_subdirectory(tmp_path, files, y, groups):
    for name, label in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.csv").write_text(f"x,y,label\n1.5,2.5,{label}\n3.5,4.5,{label}\n")
    data = read(tmp_path, window=2)
    for result in (data, read(tmp_path, like=data.schema)):
        assert (result.X.shape, result.y.tolist()) == ((3, 2, 2), y)
    assert (data.groups if data.groups is None else data.groups.tolist()) == groups


def test_read_directory_prefers_label_column_over_path_pattern(tmp_path):
    for number, label in enumerate(["run", "sit"]):
        (tmp_path / f"activity_log_{number}.csv").write_text(f"x,activity\n1.5,{label}\n2.5,{label}\n")
    assert read(tmp_path, label="activity", window=2).y.tolist() == ["run", "sit"]


def test_read_directory_keeps_train_and_test_tables_separate(tmp_path):
    for split, label in (("train", "run"), ("test", "sit")):
        (tmp_path / f"{split}.csv").write_text(f"sequence,x,label\n1,1.5,{label}\n1,2.5,{label}\n")
    train = read(tmp_path)
    assert (train.y.tolist(), read(tmp_path, like=train.schema).y.tolist()) == (["run"], ["sit"])


@pytest.mark.parametrize("text", ["", "x,y\n1,2\n3,4\n5,oops\n7,8\n"])
def test_read_directory_names_invalid_table_by_relative_path(tmp_path, text):
    for name in ("run", "sit", "walk"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "1.csv").write_text(text if name == "sit" else "x,y\n1,2\n3,4\n")
    with pytest.raises(ValueError, match=r" sit/1\.csv"):
        read(tmp_path)


def test_read_directory_reads_one_npz_per_sample(tmp_path):
    samples = [np.random.default_rng(steps).normal(size=(steps, 3)).astype(np.float32) for steps in (5, 7, 6)]
    for sample, name in zip(samples, ("run/1", "sit/1", "sit/2"), strict=True):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.savez(tmp_path / name, acceleration=sample, rate=50)
    data = read(tmp_path)
    assert data.y.tolist() == ["run", "sit", "sit"]
    assert_array_equal(np.concatenate(data.X), np.concatenate(samples))
    np.savez(tmp_path / "sit/2", X=samples[0], y=np.arange(5))
    with pytest.raises(ValueError, match=r"sit/2.npz: .* one sample as one array, but this contains X, y"):
        read(tmp_path)
