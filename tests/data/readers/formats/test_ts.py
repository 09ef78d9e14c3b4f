import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gatewise.data import limits, read

HEADER = "# Café, a comment\n@problemName Demo\n@univariate false\n@dimensions 2\n@classLabel true Walk NA\n@data\n"
PLAIN = HEADER + "1,2,3:4,5,6:Walk\n7,?,9:10,NaN,12:NA\n"
X = [[[1, 4], [2, 5], [3, 6]], [[7, 10], [np.nan, np.nan], [9, 12]]]


@pytest.fixture
def read_text(tmp_path):
    def write_and_read(text, encoding="utf-8", **options):
        (tmp_path / "demo.ts").write_bytes(text.encode(encoding))
        return read(tmp_path / "demo.ts", **options)

    return write_and_read


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (PLAIN, "utf-8"),
        (PLAIN, "utf-8-sig"),
        (PLAIN, "utf-16"),
        (PLAIN, "cp1252"),
        (PLAIN.replace("\n", " \r\n\r\n"), "utf-8"),
        (PLAIN.replace(",", ", ").replace(":", " : ").rstrip(), "utf-8"),
        (PLAIN.replace("@classLabel true", "@CLASSLABEL\tTrue").replace("@data", "@DATA"), "utf-8"),
        (PLAIN.replace(":Walk", ":walk"), "utf-8"),
        (PLAIN.replace("#", "%"), "utf-8"),
    ],
)
def test_read_ts_parses_channels_missing_values_and_labels(read_text, text, encoding):
    data = read_text(text, encoding)
    assert_array_equal(data.X, X)
    assert data.y.tolist() == ["Walk", "NA"]


def test_read_ts_pads_shorter_channels(read_text):
    first, second = read_text(HEADER + "1,2,3:4:Walk\n5:6:NA\n").X
    assert_array_equal(first, [[1, 4], [2, np.nan], [3, np.nan]])
    assert_array_equal(second, [[5, 6]])


def test_read_ts_keeps_integer_targets_as_regression(read_text):
    data = read_text("@targetlabel true\n@data\n1,2:3\n4,5:-6\n")
    assert (data.task, data.y.tolist()) == ("regression", [3.0, -6.0])


@pytest.mark.parametrize("text", ["@classLabel false\n@data\n1,2:3,4\n", "@classLabel true a b\n@data\n1,2:3,4:?\n"])
def test_read_ts_reads_unlabelled_samples(read_text, text):
    data = read_text(text)
    assert data.y is None
    assert_array_equal(data.X, [[[1, 3], [2, 4]]])


def test_read_ts_notes_missing_and_undeclared_labels(read_text):
    data = read_text(HEADER + "1:2:Walk\n3:4:?\n5:6:Run\n")
    assert (data.y.tolist(), data.origins["sample"].tolist(), data.rows_left_out) == (["Walk", "Run"], [0, 2], 1)
    assert data.notes == ("Dropped 1 sample with no label.", "The header does not list these classes: Run.")


@pytest.mark.parametrize(
    ("times", "rate"),
    [(("2", "9", "10"), None), ([f"2004-08-10 18:00:0{second}+01:00" for second in (0, 2, 4)], 0.5)],
)
def test_read_ts_aligns_channels_by_timestamp(read_text, times, rate):
    line = "({1},2),({0},1),({2},?):({0},4), ({2},6):a".format(*times)
    data = read_text(f"@timeStamps true\n@classLabel true a\n@data\n{line}\n")
    assert_array_equal(data.X, [[[1, 4], [2, np.nan], [np.nan, 6]]])
    assert data.rate == rate


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("const x = 1;\n", "not a .ts file: line 1"),
        ("@problemName Demo\n", "no @data line"),
        (HEADER, "no sample"),
        (HEADER + "1,2:3,4:NA\n1,2:3,", "line 8: .*none follows the last colon; is it truncated"),
        (HEADER + "1,2:NA\n", "line 7: .*1 channel, but the header declares 2"),
        (HEADER + "1,x:3,4:NA\n", "line 7: .*'x'"),
        (HEADER + "1,,2:3,4,5:NA\n", "line 7: "),
        (HEADER + "::NA\n", "line 7: .*no value"),
        ("@data\n1,2:1\n", "line 2: .*@classLabel true"),
        ("@data\n1:2\n1\n", "line 3: .*1 channel, but the first has 2"),
        ("@equalLength true\n@data\n1,2\n1\n", "line 4: .*@equalLength false"),
        ("@targetLabel true\n@data\n1:2\n1:high\n", "line 4: the target 'high'"),
        ("@timeStamps true\n@data\n(0,1),(1,2\n", r"line 3: .*\(time,value\)"),
        ("@timeStamps true\n@data\n(0,1),(0,2)\n", "two values at one time"),
        ("@timeStamps true\n@data\n(01/02/2024,1)\n", "'01/02/2024' is neither"),
    ],
)
def test_read_ts_names_line_of_error(read_text, text, message):
    with pytest.raises(ValueError, match=rf"demo\.ts: .*{message}"):
        read_text(text)


def test_read_ts_limits_padded_size(read_text, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    with pytest.raises(ValueError, match=r"the sample would take .* over the limit"):
        read_text("@classLabel false\n@data\n" + "1," * 1000 + "1" + ":1" * 1000)


def test_read_ts_reads_archive_files(data_dir):
    dodger = read(data_dir / "ts_samples" / "DodgerLoopDay_TRAIN.ts")
    assert (dodger.X.shape, np.isnan(dodger.X).sum(), set(dodger.y)) == ((78, 288, 1), 236, set(range(1, 8)))
    shake = read(data_dir / "ts_samples" / "ShakeGestureWiimoteZ_TEST.ts")
    assert (len(shake), shake.lengths.min(), shake.lengths.max()) == (50, 40, 369)


def test_read_ts_rejects_group_option(read_text):
    with pytest.raises(ValueError, match="no subjects for group="):
        read_text(PLAIN, group="subject")
