"""Downloads come only from a server that a test starts on loopback, and yfinance is a mock."""

import gzip
import hashlib
import shutil
import sys
import threading
from dataclasses import replace
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from gatewise.exceptions import DataError, MissingDataError
from gatewise.papers.datasets import SOURCES, load_dataset
from tests.support.images import write_image_set

SIGNALS = np.arange(5 * 4 * 9).reshape(5, 4, 9) / 8
PRICES = pd.DataFrame({"Close": [270.5, 271.25, 269.0]}, pd.bdate_range("2000-08-30", periods=3, name="Date"))


@pytest.fixture(autouse=True)
def mirror(tmp_path_factory, monkeypatch):
    """A loopback mirror of all data sets: its directory, the download cache, and the requested paths."""
    mirror = SimpleNamespace(
        directory=tmp_path_factory.mktemp("mirror"), cache=tmp_path_factory.mktemp("cache"), requests=[]
    )

    class RecordingHandler(SimpleHTTPRequestHandler):
        def log_request(self, *_):
            mirror.requests.append(self.path)

    with HTTPServer(("127.0.0.1", 0), partial(RecordingHandler, directory=mirror.directory)) as server:
        monkeypatch.setenv("GATEWISE_MIRROR", f"http://127.0.0.1:{server.server_port}/")
        monkeypatch.setenv("GATEWISE_DOWNLOADS", str(mirror.cache))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setitem(sys.modules, "yfinance", None)
        threading.Thread(target=server.serve_forever, args=[0.005]).start()
        yield mirror
        server.shutdown()


def write_archive(directory, archive):
    archive.parent.mkdir(parents=True, exist_ok=True)
    kind = "zip" if archive.suffix == ".zip" else "gztar"
    shutil.move(shutil.make_archive(directory.parent / "packed", kind, directory), archive)
    return archive


def write_uci_har(directory):
    names = [f"{signal}_{axis}" for signal in ("body_acc", "body_gyro", "total_acc") for axis in "xyz"]
    for split, rows in (("train", slice(3)), ("test", slice(3, 5))):
        (signals := directory / "UCI HAR Dataset" / split / "Inertial Signals").mkdir(parents=True)
        for channel, name in enumerate(names):
            np.savetxt(signals / f"{name}_{split}.txt", SIGNALS[rows, :, channel])
        np.savetxt(signals.parent / f"y_{split}.txt", [5, 1, 6, 2, 2][rows], "%d")
        np.savetxt(signals.parent / f"subject_{split}.txt", [1, 1, 3, 2, 4][rows], "%d")
    return directory


def write_wisdm(directory):
    (inner := directory / "WISDM_ar_v1.1").mkdir(parents=True)
    runs = [(33, "Jogging"), (17, "Walking")]
    lines = [
        f"{user},{activity},{49 * 10**12 + row * 50_000_000},{row},1.5,{user};\n"
        for user, activity in runs
        for row in range(256)
    ]
    (inner / "WISDM_ar_v1.1_raw.txt").write_text("".join(lines))
    (inner / "WISDM_ar_v1.1_raw_about.txt").write_text("About the data.")
    return directory


def write_signs(directory):
    for sign in ("hello", "you"):
        for clip in (2, 10):
            (frames := directory / "Recognition-87fd6ff" / "MP_Data" / sign / str(clip)).mkdir(parents=True)
            for frame in range(3):
                np.save(frames / f"{frame}.npy", np.full(1662, frame))
    return directory


def write_windows(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.savez(path, X=SIGNALS, y=list("ababa"), groups=range(5))
    return path


def check_uci_har(dataset):
    assert_array_equal(dataset.data.X, SIGNALS)
    assert (dataset.test_indices.tolist(), dataset.data.groups.tolist(), dataset.data.y[0]) == (
        [3, 4],
        [1, 1, 3, 2, 4],
        "STANDING",
    )


def check_wisdm(dataset):
    assert dataset.data.X.shape == (6, 128, 3)
    assert dataset.data.X[:, 0, 0].tolist() == [0, 64, 128] * 2
    assert set(zip(dataset.data.groups, dataset.data.y, strict=True)) == {(33, "Jogging"), (17, "Walking")}


def check_signs(dataset):
    assert dataset.data.X.shape == (4, 3, 1662)
    assert (dataset.data.y.tolist(), dataset.data.groups.tolist()) == (["hello", "hello", "you", "you"], [2, 10, 2, 10])


ORIGINALS = {
    "uci_har": (write_uci_har, check_uci_har, "UCI HAR Dataset"),
    "wisdm": (write_wisdm, check_wisdm, "WISDM_ar_v1.1/WISDM_ar_v1.1_raw.txt"),
    "sign_language": (write_signs, check_signs, "Recognition-87fd6ff/MP_Data"),
}


def write_download(name, temporary_directory, directory):
    content = ORIGINALS[name][0](temporary_directory / "content")
    if name == "uci_har":
        content = write_archive(content, temporary_directory / "outer" / "UCI HAR Dataset.zip").parent
    return write_archive(content, directory / next(iter(SOURCES[name].checksums)))


@pytest.mark.parametrize("name", ORIGINALS)
def test_load_dataset_reads_an_original_as_archive_or_directory(name, tmp_path, mirror):
    _, check, inner = ORIGINALS[name]
    archive = write_download(name, tmp_path, tmp_path / "Downloads")
    for path in (archive, archive.parent, tmp_path / "content", tmp_path / "content" / inner):
        check(dataset := load_dataset(name, path))
        assert dataset.data.source.exists()
    assert (list(archive.parent.iterdir()), mirror.requests) == ([archive], [])


@pytest.mark.parametrize("name", ORIGINALS)
def test_load_dataset_downloads_once_and_notes_the_missing_checksum(name, tmp_path, mirror):
    write_download(name, tmp_path, mirror.directory / name)
    for _ in range(2):
        ORIGINALS[name][1](dataset := load_dataset(name, None))
    assert len(mirror.requests) == 1
    assert "No checksum is known" in dataset.data.notes[-1]


@pytest.mark.parametrize("name", ["wisdm", "uci_har"])
@pytest.mark.parametrize("corrupt", [lambda _: b"<html>Sign in</html>", lambda content: content[: len(content) // 2]])
def test_load_dataset_does_not_cache_a_damaged_download(name, corrupt, tmp_path, mirror):
    content = (archive := write_download(name, tmp_path, mirror.directory / name)).read_bytes()
    archive.write_bytes(corrupt(content))
    with pytest.raises(DataError, match=r"cannot download .*set data_path="):
        load_dataset(name, None)
    with pytest.raises(DataError, match=r"damaged|cannot extract"):
        load_dataset(name, archive)
    archive.write_bytes(content)
    ORIGINALS[name][1](load_dataset(name, None))


def test_load_dataset_names_the_url_of_a_failed_download():
    with pytest.raises(DataError, match=r"cannot download WISDM from http://127.0.0.1.*404.*set data_path="):
        load_dataset("wisdm", None)


def test_load_dataset_verifies_caches_and_repairs_images(mirror, monkeypatch):
    images, labels = write_image_set(served := mirror.directory / "mnist")
    with pytest.raises(DataError, match=r"cannot download MNIST.*SHA256"):
        load_dataset("mnist", None)
    assert not list((mirror.cache / "mnist").iterdir())

    checksums = {file.name: hashlib.sha256(gzip.decompress(file.read_bytes())).hexdigest() for file in served.iterdir()}
    monkeypatch.setitem(SOURCES, "mnist", replace(SOURCES["mnist"], checksums=checksums))
    load_dataset("mnist", None)
    mirror.requests.clear()
    (mirror.cache / "mnist" / "train-images-idx3-ubyte").write_bytes(b"damaged")
    dataset = load_dataset("mnist", None)
    assert mirror.requests == ["/mnist/train-images-idx3-ubyte.gz"]
    assert_array_equal(dataset.data.X, images)
    assert (dataset.data.y.tolist(), dataset.test_indices.tolist()) == (labels.tolist(), list(range(12, 18)))


@pytest.mark.parametrize("name", ["mnist", "fashion_mnist"])
def test_load_dataset_verifies_and_identifies_the_real_images_by_checksum(name, data_dir, mirror, tmp_path):
    (mirror.directory / name).symlink_to(data_dir / name)
    assert load_dataset(name, None).data.X.shape == (70_000, 28, 28)
    (tmp_path / "raw").symlink_to(data_dir / name)
    with pytest.raises(MissingDataError):
        load_dataset(({"mnist", "fashion_mnist"} - {name}).pop(), tmp_path / "raw")


@pytest.mark.parametrize("directories", [("mnist", "fashion_mnist"), ("MNIST/raw", "FashionMNIST/raw")])
def test_load_dataset_distinguishes_mnist_from_fashion_mnist(directories, tmp_path):
    root = tmp_path / "fashion project"
    written = [write_image_set(root / "data" / directory, seed=seed)[0] for seed, directory in enumerate(directories)]
    for name, directory, images in zip(("mnist", "fashion_mnist"), directories, written, strict=True):
        for path in (root / "data", root / "data" / directory, root):
            assert_array_equal(load_dataset(name, path).data.X, images)


def test_load_dataset_gait_needs_local_data_and_detects_the_stand_in(tmp_path, mirror):
    with pytest.raises(MissingDataError, match=r"not public; set data_path= to your own signals.*gait_ipol"):
        load_dataset("gait", None)
    stand_in, custom = write_windows(tmp_path / "sets/gait_ipol/windows.npz"), write_windows(tmp_path / "lab/walks.npz")
    assert all(load_dataset("gait", path).stand_in for path in (stand_in, *stand_in.parents[:2]))
    assert not any(load_dataset("gait", path).stand_in for path in (custom, custom.parent))
    assert mirror.requests == []


def test_load_dataset_detects_a_renamed_stand_in(data_dir, tmp_path):
    assert load_dataset("gait", shutil.copy(data_dir / "gait_ipol/windows.npz", tmp_path / "mine.npz")).stand_in


@pytest.mark.parametrize("name", [name for name in SOURCES if name != "wisdm"])
def test_load_dataset_never_substitutes_another_data_set(name, tmp_path, mirror):
    write_windows(tmp_path / "wisdm" / "windows.npz")
    (tmp_path / "empty").mkdir()
    for path in (tmp_path, tmp_path / "wisdm", tmp_path / "empty", tmp_path / "absent"):
        with pytest.raises(MissingDataError, match="set data_path="):
            load_dataset(name, path)
    assert mirror.requests == []


def test_load_dataset_gold_reads_any_price_file(tmp_path):
    PRICES.to_csv(tmp_path / "mine.csv")
    for path in (tmp_path, tmp_path / "mine.csv"):
        assert load_dataset("gold", path).data.series.values[:, 0].tolist() == PRICES["Close"].tolist()
    PRICES.to_csv(tmp_path / "other.csv")
    with pytest.raises(DataError, match=r"mine.csv.*other.csv; expected exactly one"):
        load_dataset("gold", tmp_path)


def test_load_dataset_gold_downloads_through_yfinance_once(monkeypatch):
    with pytest.raises(MissingDataError, match=r"set data_path= to a file of daily prices.*gatewise\[yfinance\]"):
        load_dataset("gold", None)
    monkeypatch.setitem(sys.modules, "yfinance", yfinance := Mock())
    history = yfinance.Ticker.return_value.history
    history.side_effect = [RuntimeError("Too Many Requests"), PRICES[:0], PRICES.tz_localize("America/New_York")]
    for cause in ("Too Many Requests", "no prices"):
        with pytest.raises(DataError, match=rf"{cause}.*set data_path="):
            load_dataset("gold", None)
    for _ in range(2):
        series = load_dataset("gold", None).data.series
        assert (series.values[:, 0].tolist(), list(series.times)) == (PRICES["Close"].tolist(), list(PRICES.index))
    assert history.call_count == 3
    yfinance.Ticker.assert_called_with("GC=F")


def test_load_dataset_returns_the_published_sizes(data_dir):
    sizes = {"sign_language": 390, "gait": 1939, "wisdm": 7292, "uci_har": 10_299, "gold": 1}
    assert {name: len(load_dataset(name, data_dir).data) for name in sizes} == sizes
    with pytest.raises(DataError, match="For WISDM, set data_path="):
        load_dataset("wisdm", data_dir / "wisdm_2019")


@pytest.mark.parametrize("name", ["wisdm", "uci_har"])
def test_load_dataset_rejects_an_archive_over_the_size_limit(name, tmp_path, monkeypatch):
    archive = write_download(name, tmp_path, tmp_path / "Downloads")
    monkeypatch.setattr("gatewise.data.limits.MAX_BYTES", 100)
    with pytest.raises(DataError, match=r"limit.*extract it manually"):
        load_dataset(name, archive)
