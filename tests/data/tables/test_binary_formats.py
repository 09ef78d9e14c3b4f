import io
from datetime import date, datetime, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
from numpy.testing import assert_array_equal

from gatewise.data import limits
from gatewise.data.tables import TableError
from gatewise.exceptions import DataError, SizeLimitError

NUMBERS = [["x", "y"], [1, 5], [2, 3], [9, 4]]


def make_xlsx(distant_cell=None, **sheets):
    workbook = openpyxl.Workbook()
    workbook.remove(workbook.active)
    for name, rows in sheets.items():
        sheet = workbook.create_sheet(name)
        for row in rows:
            sheet.append(row)
    if distant_cell:
        sheet[distant_cell] = "outside"
    workbook.save(file := io.BytesIO())
    return file.getvalue()


def make_parquet(table):
    pyarrow.parquet.write_table(table, file := io.BytesIO())
    return file.getvalue()


def test_workbook_drops_title_margin_and_totals(read_content):
    rows = [
        ["Gold"],
        [],
        [None, "Date", "Close", "id", "class"],
        [None, date(2024, 2, 1), 1.234, "007", 1],
        [],
        [None, datetime(2024, 2, 2, 10, 30, 0, 250_000), "#N/A", "008", 2],
        [None, date(2024, 2, 3), 2.345, "009", 1],
        [None, "Total", 3.579],
    ]
    table = read_content(make_xlsx(prices=rows), "a.xlsx")
    assert (table.names, table.line_numbers.tolist()) == (("Date", "Close", "id", "class"), [4, 6, 7])
    assert_array_equal(table.times("Date").wall, np.array(["2024-02-01", "2024-02-02T10:30:00.25", "2024-02-03"], "M8"))
    assert_array_equal(table.numbers("Close"), [1.234, np.nan, 2.345])
    assert (list(table.to_categorical("id")), list(table.to_categorical("class"))) == (
        ["007", "008", "009"],
        ["1", "2", "1"],
    )


def test_workbook_numbers_ignore_decimal_mark_of_text(read_content):
    table = read_content(make_xlsx(data=[["a", "b"], [1.234, "1,5"], [2.345, 1.234]]), "a.xlsx")
    assert table.to_matrix(["a", "b"]).tolist() == [[1.234, 1.5], [2.345, 1.234]]


def test_workbook_parses_times_of_day_and_durations(read_content):
    rows = [["clock", "elapsed"], [time(9), timedelta(hours=23)], [time(9, 0, 1, 500_000), timedelta(hours=25)]]
    table = read_content(make_xlsx(data=rows), "a.xlsx")
    assert (table.times("clock").elapsed_seconds[1], table.times("elapsed").elapsed_seconds[1]) == (1.5, 7200)


def test_workbook_selects_sheet(read_content):
    assert read_content(make_xlsx(notes=[["Read me"], ["Version", 2]], empty=[], data=NUMBERS), "a.xlsx").names == (
        "x",
        "y",
    )
    two = make_xlsx(train=NUMBERS, test=[["p", "q"], *NUMBERS[1:]])
    with pytest.raises(TableError, match=r"\['train', 'test'\] with sheet="):
        read_content(two, "a.xlsx")
    assert read_content(two, "a.xlsx", sheet="Test").names == read_content(two, "a.xlsx", sheet="2").names == ("p", "q")
    with pytest.raises(TableError, match="no sheet 'other'"):
        read_content(two, "a.xlsx", sheet="other")


def test_read_table_parses_text_with_xls_suffix(read_content):
    assert read_content("a\tb\n1\t5\n", "export.xls").names == ("a", "b")


def test_parquet_converts_data_frame_types(read_content):
    hours = pd.date_range("2024-03-31", periods=4, freq="h", tz="Europe/Berlin", name="when")
    frame = pd.DataFrame(
        {
            "label": pd.Categorical(["NA", "b", None, "b"]),
            "id": [2**60 + 1, 1, 1, 2],
            "x": np.float32([0.5, np.nan, 2, 3]),
            "price": [Decimal("1.234")] * 4,
            "on": [True, False, True, True],
            "nested": [[1], [2], [3], [4]],
        },
        hours,
    )
    table = read_content(make_parquet(pa.table(frame)), "a.parquet")
    assert table.names == ("label", "id", "x", "price", "on", "when")
    assert "nested" in table.notes[0]
    assert table.to_categorical("label").codes.tolist() == [0, 1, -1, 1]
    assert (table.to_categorical("id")[0], table.to_categorical("on")[0]) == (str(2**60 + 1), "True")
    assert_array_equal(table.to_matrix(["x", "price"]), [[0.5, 1.234], [np.nan, 1.234], [2, 1.234], [3, 1.234]])
    times = table.times("when")
    assert (times.time_zone, times.utc_offsets.tolist()) == ("Europe/Berlin", [3600, 3600, 7200, 7200])
    assert_array_equal(times.wall, hours.tz_localize(None))


def test_parquet_drops_shuffled_row_index(read_content):
    assert read_content(make_parquet(pa.table(pd.DataFrame({"x": [1.0, 2, 3]}, [7, 0, 2]))), "a.parquet").names == (
        "x",
    )


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        (make_xlsx(data=NUMBERS)[:-100], "a.xlsx", "not a readable workbook"),
        (make_xlsx(data=[]), "a.xlsx", "no rows"),
        (make_xlsx(data=NUMBERS[:1]), "a.xlsx", "no rows"),
        (make_xlsx("XFD1048576", data=NUMBERS), "a.xlsx", "extends to XFD1048576"),
        (make_parquet(pa.table({"x": [1]}))[:-9], "a.parquet", "not a readable Parquet file"),
        (make_parquet(pa.table({"x": pa.array([], pa.string())})), "a.parquet", "no rows"),
    ],
    ids=range(6),
)
def test_read_table_rejects_invalid_binary_files(read_content, content, name, message):
    with pytest.raises(DataError, match=message):
        read_content(content, name)


def test_read_table_enforces_unpacked_size_limit(read_content, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 50_000)
    for content in make_xlsx(data=[[1, 2]] * 1000), make_parquet(pa.table({"x": ["long" * 100] * 1000})):
        assert len(content) < 50_000
        with pytest.raises(SizeLimitError, match=r"unpacked.*over the limit"):
            read_content(content)


def test_workbook_fills_vertically_merged_cells(read_content):
    frame = pd.DataFrame({"subject": list("aabb"), "step": [0, 1, 0, 1], "x": [0.5, 3, 1, 7]})
    frame.set_index(["subject", "step"]).to_excel(file := io.BytesIO())
    assert list(read_content(file.getvalue(), "a.xlsx").to_categorical("subject")) == list("aabb")
