"""The download address and the file names of each data set of the papers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from gatewise._utils.formatting import format_option

TEST_LABELS = "t10k-labels-idx1-ubyte"
IDX_FILES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", TEST_LABELS)


@dataclass(frozen=True)
class DatasetSource:
    """The location of one data set.

    Attributes:
        title: The name used in messages.
        expected_input: A description of the local path that provides the data set.
        patterns: Glob patterns of the file or directory to read, in order of priority.
        base_url: The URL of the directory that holds the downloads, or None if there is none.
        checksums: The SHA-256 of each download by file name, or None if unknown. An IDX file's checksum is of its
            decompressed content, because mirrors compress it differently.
    """

    title: str
    expected_input: str
    patterns: tuple[str, ...]
    base_url: str | None = None
    checksums: Mapping[str, str | None] = field(default_factory=dict)

    def format_hint(self) -> str:
        """Return the clause of an error message that says how to provide a local copy."""
        return f"set {format_option('data_path')} to {self.expected_input}"


def _make_image_source(title: str, base_url: str, *digests: str) -> DatasetSource:
    checksums = {f"{name}.gz": digest for name, digest in zip(IDX_FILES, digests, strict=True)}
    return DatasetSource(title, f"a directory with {title}'s four IDX files", ("train-images*",), base_url, checksums)


SOURCES = {
    "sign_language": DatasetSource(
        "the sign-language keypoints",
        "a directory with sign_language/keypoints.npz, or with the authors' MP_Data",
        ("keypoints.npz", "MP_Data"),
        "https://github.com/barathi-1993/Indian-Sign-Language-Recognition/archive",
        {"87fd6ff.zip": None},
    ),
    "gait": DatasetSource(
        "the gait signals",
        "your own signals, such as an .npz with X (windows, 1024, 3), y (two classes) and groups (subjects), "
        "or a directory with the stand-in gait_ipol/windows.npz",
        ("gait_ipol/windows.npz",),
    ),
    "wisdm": DatasetSource(
        "WISDM",
        "a directory with WISDM_ar_v1.1_raw.txt, or with wisdm/windows.npz",
        ("WISDM_ar_v1.1_raw.txt", "wisdm/windows.npz"),
        "https://www.cis.fordham.edu/wisdm/includes/datasets/latest",
        {"WISDM_ar_latest.tar.gz": None},
    ),
    "uci_har": DatasetSource(
        "UCI-HAR",
        "a directory with the unpacked UCI HAR Dataset, or with uci_har/train.npz and uci_har/test.npz",
        ("train/Inertial Signals", "uci_har/train.npz"),
        "https://archive.ics.uci.edu/static/public/240",
        {"human+activity+recognition+using+smartphones.zip": None},
    ),
    "gold": DatasetSource(
        "the gold prices",
        "a file of daily prices, such as Yahoo's GC=F from 2000 to 2023",
        ("GC=F*.csv", "gold_prices"),
    ),
    "mnist": _make_image_source(
        "MNIST",
        "https://ossci-datasets.s3.amazonaws.com/mnist",
        "ba891046e6505d7aadcbbe25680a0738ad16aec93bde7f9b65e87a2fc25776db",
        "65a50cbbf4e906d70832878ad85ccda5333a97f0f4c3dd2ef09a8a9eef7101c5",
        "0fa7898d509279e482958e8ce81c8e77db3f2f8254e26661ceb7762c4d494ce7",
        "ff7bcfd416de33731a308c3f266cc351222c34898ecbeaf847f06e48f7ec33f2",
    ),
    "fashion_mnist": _make_image_source(
        "Fashion-MNIST",
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com",
        "c59f468a2f672dc815687fe0f83887768d799fd8a3f3276145d20f83aa44d888",
        "bad3541b69d912435c50bb6ba87bec294ff4f6a2e1246121d8633921760443d9",
        "5b4141f0afbad91edebe8549f8fcffe087ea10ca49f1dbef5c9a5cd8815ce37b",
        "0402a96d92fd2663957122ceb108a494c5af83dab82d92729df917d7dec38c34",
    ),
}
