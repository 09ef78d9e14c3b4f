import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from gatewise.data import limits
from gatewise.data.tables import TableError, TableOptions, raw_table, read_table
from gatewise.exceptions import InputError, ParameterError, SizeLimitError

HEADER = "date,état,x,y\n"
ROWS = [f"2024-01-{day:02},{'café' if day % 2 else 'NA'},{day}.5,{-day}\n" for day in range(1, 21)]
BODY = "".join(ROWS)
CLEAN = HEADER + BODY


def map_lines(transform):
    return "".join(f"{transform(line)}\n" for line in CLEAN.splitlines())


VARIANTS = {
    **{name: CLEAN.replace(",", mark) for name, mark in {"tab": "\t", ";": ";", "|": "|", "aligned": "   "}.items()},
    **{encoding: CLEAN.encode(encoding) for encoding in ("utf-8-sig", "utf-16", "cp1252")},
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "sep line": "sep=^\n" + CLEAN.replace(",", "^"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "doubled line ends": CLEAN.replace("\n", "\r\r\n"),
    "gzip": gzip.compress(CLEAN.encode()),
    "joined gzip": gzip.compress(CLEAN[:-30].encode()) + gzip.compress(CLEAN[-30:].encode()),
    "no last line end": CLEAN.rstrip(),
    "zeros at the end": CLEAN + "\0" * 50,
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": map_lines(lambda line: ", ".join(f'"{cell}"' for cell in line.split(","))),
    "trailing separators": map_lines(lambda line: line + ",,"),
    "trailing separators in rows": HEADER + BODY.replace("\n", ",\n"),
    "empty first column": map_lines(lambda line: "," + line),
    "title": "Prices, daily\n\n" + CLEAN,
    "padded title": "Prices,,,\n,,,\n" + CLEAN,
    "export details": "Exported,2024-02-01\nRate,50\nDevice,a,b,c,d,e\n" + CLEAN,
    "comments": "# made by a logger\n# " + CLEAN,
    "groups above": ",,acc,\n" + CLEAN,
    "units": HEADER + ",,m/s²,[V]\n" + BODY,
    "dashes for units": HEADER + ",,-,-\n" + BODY,
    "joined early": HEADER + ROWS[0] + HEADER + "".join(ROWS[1:]),
    "decomposed accents": HEADER + ROWS[0].replace("é", "e\u0301") + "".join(ROWS[1:]),
    "yfinance": "Price,état,x,y\nTicker,A,A,A\ndate,,,\n" + BODY,
    "empty rows": "\n" + HEADER + "\n" + "".join(ROWS[:5]) + ",,,\n \n" + "".join(ROWS[5:]) + "\n\n",
    "joined files": HEADER + "".join(ROWS[:5]) + "\ufeff" + HEADER + "".join(ROWS[5:]),
    "totals": CLEAN + "Total,,220,-210\n",
    "footer comments": CLEAN + "\nSource: a bank,,,\nAll rights reserved\n",
    "truncated": CLEAN + "2024-01-21,café,2",
    "pandas index": "," + HEADER + "".join(f"{7 * n % 20},{row}" for n, row in enumerate(ROWS)),
    "named index": "index," + HEADER + "".join(f"{n},{row}" for n, row in enumerate(ROWS)),
    "r row names": HEADER + "".join(f'"{n + 1}",{row}' for n, row in enumerate(ROWS)),
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_read_table_gives_same_table_for_file_variants(read_content, variant):
    table = read_content(VARIANTS[variant])
    assert table.names == ("date", "état", "x", "y")
    assert [table.infer_kind(name) for name in table.names] == ["time", "text", "number", "number"]
    assert_array_equal(table.times("date").wall, pd.date_range("2024-01-01", periods=20))
    assert list(table.to_categorical("état")) == ["café", "NA"] * 10
    assert table.to_matrix(["x", "y"]).tolist() == [[day + 0.5, -day] for day in range(1, 21)]


@pytest.mark.parametrize(
    ("text", "names", "row_count"),
    [
        ("1.5,2\n3,4\n", ("column1", "column2"), 2),
        ("walk,1,2,3\nrun,5,1,3\n", ("column1", "column2", "column3", "column4"), 2),
        ("A title\n1.5,2,1\n3,4,9\n", ("column1", "column2", "column3"), 2),
        ("0,1,2\n0.5,0.1,7\n1,2,9\n", ("0", "1", "2"), 2),
        ("label,0,1,2\na,0.5,0.1,7\nb,1,2,9\n", ("label", "0", "1", "2"), 2),
        ("Title\nwho,2019,2020,2021,2022\na,5,1,7,3\nb,1,2,9,4\n", ("who", "2019", "2020", "2021", "2022"), 2),
        ("shop,2024-01-01,2024-01-02\na,5,1\nb,1,2\n", ("shop", "2024-01-01", "2024-01-02"), 2),
        ("a,b,c\n0,1,2\n5,1,7\n", ("a", "b", "c"), 2),
        ("Source,Yahoo\nDate,Close\n2024-01-01,1\n", ("Date", "Close"), 1),
        ("t,m,g\n1,5,2\n", ("t", "m", "g"), 1),
        (",value\n1990,1\n1991,5\n", ("column1", "value"), 2),
        (",value\n2024-01-01,1\n2024-01-02,5\n", ("column1", "value"), 2),
        ("x,x,y,x\n1,5,2,7\n", ("x", "x (2)", "y", "x (3)"), 1),
        (",acc,,gyro,\nt,x,y,x,y\n1,5,2,7,1\n", ("t", "acc x", "acc y", "gyro x", "gyro y"), 1),
        ("Price,Close,Close\nTicker,A,B\nDate,,\n2024-01-01,1,2\n", ("Date", "Close A", "Close B"), 1),
        ("Ticker,A,A\nPrice,Open,Close\nDate,,\n2024-01-01,1,2\n", ("Date", "Open", "Close"), 1),
        ('"wrapped\nname",b\n1,5\n', ("wrapped name", "b"), 1),
        ("value\n1,5\n2\n2,5\n", ("value",), 3),
        ("value\n2\n1,5\n2,5\n", ("value",), 3),
        ("when\n2024-01-01 10:00\n2024-01-01 11:00\n", ("when",), 2),
        ("Close price\n1.5\n2\n", ("Close price",), 2),
        ("id,label\na,walk\nb,run\n", ("id", "label"), 2),
        ("date,a,b\n2024-01-01,,\n2024-01-02,null,null\n2024-01-03,1,2\n", ("date", "a", "b"), 3),
        ("1,5\n2,oops\n" + "3,1\n" * 9, ("column1", "column2"), 11),
        ('7;A;252207666810782;1,5;2;"3;"\n', ("subject", "activity", "timestamp", "x", "y", "z"), 1),
        ("label,x\nwalk,oops\n" + "walk,1\n" * 9, ("label", "x"), 10),
        ("label,x,y\n" + "a,1,2\n" * 5 + "b,3,4\n", ("label", "x", "y"), 6),
        ("x,y,label\n" + "1,2,Total\n" * 5, ("x", "y", "label"), 5),
        ("x,y,label\n" + "1,2,hip\n" * 5 + "1,2,total knee\n", ("x", "y", "label"), 6),
    ],
)
def test_read_table_detects_header(read_content, text, names, row_count):
    table = read_content(text)
    assert (table.names, len(table)) == (names, row_count)


def test_read_table_options_override_inference(read_content):
    assert len(read_content("0,1,2\n5,1,7\n", header=0)) == 2
    assert read_content("9,9\n4,2\n5,1\n", header=2).names == ("4", "2")
    assert read_content("a:b\n1:2\n", separator=":").names == ("a", "b")
    assert list(read_content("класс,x\n шаги,1\n".encode("cp1251"), encoding="cp1251").to_categorical("класс")) == [
        "шаги"
    ]


@pytest.mark.parametrize(
    "option", [{"separator": "ab"}, {"decimal": ";"}, {"time_unit": "d"}, {"header": -1}, {"encoding": "x"}]
)
def test_table_options_name_invalid_option(option):
    with pytest.raises(ParameterError, match=f"{next(iter(option))}="):
        TableOptions(**option)


def test_read_table_reports_line_numbers_and_dropped_rows(read_content):
    table = read_content('title\n\nx,note,y\n1,"two\nlines",2\n\n3,a\n5,b,6\n')
    assert table.line_numbers.tolist() == [4, 8]
    assert table.dropped_row_count == 2
    assert "Dropped 1 row(s) without the table's 3 cells, the first at line 7." in table.notes


@pytest.mark.parametrize("header", ["", "label,a,b,c,d\n"])
def test_read_table_pads_variable_length_rows(read_content, header):
    table = read_content(header + "u,1,5,2\nv,1,7,3,4\nu,5,6\nv,8,1,1\nu,9\n")
    nan = np.nan
    expected = [[1, 5, 2, nan], [1, 7, 3, 4], [5, 6, nan, nan], [8, 1, 1, nan], [9, nan, nan, nan]]
    assert_array_equal(table.to_matrix(table.names[1:]), expected)


def test_read_table_drops_rare_corrupt_line(read_content):
    table = read_content("x,y\n" + "1,2\n" * 1000 + "1,21,2\n" + "1,2\n" * 1000)
    assert (len(table), table.dropped_row_count) == (2000, 1)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows of data"),
        ("\n \n", "no rows of data"),
        ("a,b\n", "no rows of data"),
        ("date,close\n2024-01-01,999\n2024-01-02,1,001\n2024-01-03,998\n", "line 3 .* 3 cells"),
        ("date,close\n2024-01-01,1,5\n2024-01-02,2,5\n", "line 2 .* 3 cells"),
        (HEADER + "".join(ROWS[:9]) + '2024,"a,1,2\n' + BODY, "line 11 .* quotation mark"),
        ("x,note\n" + '1,a\n2,"b\n' + "3,c\n" * 9, "line 3 .* quotation mark"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "not text"),
        (gzip.compress(CLEAN.encode())[:-20], "incomplete"),
    ],
)
def test_read_table_rejects_malformed_text(read_content, content, message):
    with pytest.raises(TableError, match=message):
        read_content(content)


def test_table_error_names_absent_file_or_column(read_content, tmp_path):
    with pytest.raises(TableError, match="cannot be read"):
        read_table(tmp_path / "absent.csv")
    table = read_content("Adj Close,x,X\n1,5,2\n")
    assert [table.find_column(name) for name in ("adj_close", "x", "X", "y")] == ["Adj Close", "x", "X", None]
    with pytest.raises(TableError, match="no column 'adjclos' for target=; did you mean 'Adj Close'"):
        table.resolve_column("adjclos", "target=")


def test_read_table_enforces_size_limits(read_content, monkeypatch):
    monkeypatch.setattr(limits, "MAX_BYTES", 10_000)
    monkeypatch.setattr("gatewise.data.tables.text.MAX_BYTES", 10_000)
    monkeypatch.setattr(raw_table, "MAX_CELLS", 1000)
    packed = gzip.compress(b"1,2\n" * 5000)
    # The second has two gzip members, and its trailer covers only the last. Padding takes the third past the limit.
    for content in packed, packed + gzip.compress(b"1,2\n"), "1,2,3\n1,2,3,4\n" * 20 + "1," * 99 + "1\n", "1,2\n" * 501:
        with pytest.raises(SizeLimitError, match="over the limit"):
            read_content(content)


def test_read_table_parses_malformed_wisdm_lines(read_content):
    table = read_content(
        "33,Jogging,49105962326000,-0.69,12.68,0.5;\n"
        "33,Jogging,49106012326000,5.0,11.2,0.95,;\n"
        "\n"
        "11,Walking,1867172313000,4.4,4.4,;\n"
        "11,Walking,1867222313000,1,2,3;11,Walking,1867272313000,4,5,6;\n"
        "11,Walking,0,0,0,0.0;",
        "raw.txt",
    )
    assert table.is_wisdm
    assert table.names == ("subject", "activity", "timestamp", "x", "y", "z")
    assert table.line_numbers.tolist() == [1, 2, 4, 5, 5, 6]
    assert_array_equal(table.numbers("z"), [0.5, 0.95, np.nan, 3, 6, 0])
    assert np.diff(table.times("timestamp").nanoseconds)[0] == 50_000_000


FRAGMENTS = [
    *',,,;\t\n\n\n" .-:',
    "1",
    "2024",
    "0.5",
    "a",
    "NA",
    "2024-01-02",
    "10:30",
    "Jan",
    "Q1",
    "Total",
    "#",
    "1e99",
]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(FRAGMENTS), max_size=30).map("".join))
def test_read_table_parses_arbitrary_text_or_names_file(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "any.csv"
    path.write_text(text)
    try:
        table = read_table(path)
        sizes = {
            len(convert(name)) for convert in (table.to_categorical, table.times, table.numbers) for name in table.names
        }
    except InputError as error:
        sizes, table = None, str(error)
    assert "any.csv" in table if sizes is None else sizes == {len(table)}


@pytest.mark.parametrize(
    ("name", "row_count", "price", "first", "last", "value"),
    [
        ("GC=F_yahoo_2000_2024", 5888, "Close", "2000-08-30", "2024-02-16", 2011.5),
        ("yahoo_null_rows", 5103, "Close", "2000-09-01", "2021-02-23", 1804.400024),
        ("yfinance_three_row_header", 2679, "Close", "2015-01-02", "2025-08-28", 3461.89990234375),
        ("yfinance_timezone_offsets", 5846, "Close", "2000-08-30", "2023-12-15", 2048.0),
        ("investing_com_bom_thousands", 2811, "Price", "2013-01-02", "2023-12-29", 2091.80),
        ("german_semicolon_decimal_comma", 5059, "Schlusskurs", "2000-01-04", "2019-12-11", 1323.38),
    ],
)
def test_read_table_parses_gold_price_exports(data_dir, name, row_count, price, first, last, value):
    table = read_table(data_dir / "gold_prices" / f"{name}.csv")
    prices = pd.Series(table.numbers(price), table.times(table.names[0]).wall).dropna().sort_index()
    assert (len(prices), prices.iloc[-1]) == (row_count, value)
    assert (prices.index[0], prices.index[-1]) == (pd.Timestamp(first), pd.Timestamp(last))


def test_read_table_parses_wisdm_2019(data_dir):
    table = read_table(data_dir / "wisdm_2019" / "data_1600_accel_phone.txt")
    assert (len(table), len(table.to_categorical("activity").categories)) == (64_311, 18)
    assert np.median(np.diff(table.times("timestamp").elapsed_seconds)) == pytest.approx(0.05035, abs=1e-5)


@pytest.mark.parametrize(("start", "step"), [(1370520469556, 50), (49105962326000, 50_000_000)])
def test_wisdm_time_unit_is_nanoseconds_or_milliseconds(read_content, start, step):
    table = read_content("".join(f"1679,Walking,{start + row * step},0.29,-0.63,-0.22;\n" for row in range(5)))
    assert np.diff(table.times("timestamp").nanoseconds).tolist() == [50_000_000] * 4
