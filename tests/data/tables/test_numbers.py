import numpy as np
import pytest
from numpy.testing import assert_array_equal

from gatewise.data.tables import TableError

NAN = float("nan")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1.5", "-2", "+3", ".5", "1e-3", "2."], [1.5, -2, 3, 0.5, 0.001, 2]),
        (["1,5", "-2", "1,5E3"], [1.5, -2, 1500]),
        (["1.323,38", "1.000"], [1323.38, 1000]),
        (["2,091.80", "1,000"], [2091.8, 1000]),
        (["1,234,567", "1,234"], [1234567, 1234]),
        (["1.234.567", "1.234"], [1234567, 1234]),
        (["0.123", "1.234"], [0.123, 1.234]),
        (["987", "1,012"], [987, 1012]),
        (["1 234,5", "1\xa0234", "1\u202f234,25"], [1234.5, 1234, 1234.25]),
        (["1'234.5", "1\u2019000"], [1234.5, 1000]),
        (["12,34,567.5", "1"], [1234567.5, 1]),
        (["8.30K", "1.1M", "2B", "3"], [8300, 1_100_000, 2e9, 3]),
        (["-0.56%", "1.5 %"], [-0.56, 1.5]),
        (["$1,200.50", "-$3", "$-4", "($5.00)", "USD 6"], [1200.5, -3, -4, -5, 6]),
        (["1.200,50 €", "£3"], [1200.5, 3]),
        (["\u22121.5", "1e\u22122", "2.5-"], [-1.5, 0.01, -2.5]),
        (["1.5", "null", "NA", "n/a", "-", "#DIV/0!", "?", "", "NaN"], [1.5, *[NAN] * 8]),
        (["1,5", "-", "inf", "-Infinity"], [1.5, NAN, np.inf, -np.inf]),
    ],
)
def test_numbers_parses_formats(read_column, cells, expected):
    table = read_column(cells)
    assert table.infer_kind("value") == "number"
    assert_array_equal(table.numbers("value"), expected)
    assert_array_equal(table.to_matrix(["value", "other"])[:, 0], expected)


@pytest.mark.parametrize(("cell", "decimals", "thousands"), [("1.234", ".", ","), ("1,234", ",", ".")])
def test_numbers_requires_decimal_option_for_ambiguous_mark(read_column, cell, decimals, thousands):
    with pytest.raises(TableError, match=f"data.csv: line 3 has '{cell}'.*decimal="):
        read_column(["5", cell]).to_matrix(["value", "other"])
    assert read_column(["5", cell], decimal=decimals).numbers("value")[1] == 1.234
    assert read_column(["5", cell], decimal=thousands).numbers("value")[1] == 1234


def test_numbers_infers_mark_from_other_columns(read_content):
    assert read_content("a;b\n1.234;0,5\n").numbers("a") == [1234]
    assert read_content("a;b\n1.234;0.5\n").numbers("a") == [1.234]
    assert read_content('a,b\n"1,234",0.5\n').numbers("a") == [1234]
    assert read_content("a,b\n1.234,5\n").numbers("a") == [1.234]


def test_numbers_infers_mark_from_one_late_cell(read_content):
    rows = ["1.234;1"] * 5000
    rows[3001] = "1.234;0,5"
    assert set(read_content("a;b\n" + "\n".join(rows)).to_matrix(["a", "b"])[:, 0]) == {1234}


def test_numbers_ignores_dotted_months_as_evidence(read_content):
    table = read_content("Monat;Umsatz\n" + "".join(f"{month:02}.2023;1.234\n" for month in range(1, 13)))
    with pytest.raises(TableError, match="decimal="):
        table.numbers("Umsatz")


def test_numbers_allows_different_mark_per_column(read_content):
    assert read_content("t;x\n0.02;1,5\n0.04;2,5\n").to_matrix(["t", "x"]).tolist() == [[0.02, 1.5], [0.04, 2.5]]


@pytest.mark.parametrize(
    ("cell", "problem"), [("ca. 3", "not a number"), ("3,5", "decimal mark is '.'"), ("1e3K", "exponent")]
)
@pytest.mark.parametrize("row", [0, 2, 4])
def test_to_matrix_error_names_invalid_cell(read_content, cell, problem, row):
    rows = [f"2024-01-0{day};{cell if day == row + 1 else 1.5};2" for day in range(1, 6)]
    table = read_content("date;a;b\n" + "\n".join(rows))
    assert table.infer_kind("a") == "number"
    with pytest.raises(TableError, match=f"data.csv: line {row + 2} has '{cell}' in column 'a'.*{problem}"):
        table.to_matrix(["a", "b"])


def test_to_categorical_keeps_spelling(read_column):
    labels = read_column(["NA", "007", " [masked] ", "", "=1+1", "NA", "null", "1.0"]).to_categorical("value")
    assert list(labels.categories) == ["NA", "007", "[masked]", "=1+1", "null", "1.0"]
    assert labels.codes.tolist() == [0, 1, 2, -1, 3, 0, 4, 5]


def test_infer_kind_of_sparse_column_is_not_empty(read_column):
    assert read_column([""] * 1001 + ["2.5"] + [""] * 1000).infer_kind("value") == "number"
    assert read_column(["null"] * 100).infer_kind("value") == "empty"


def test_to_matrix_round_trips_floats_in_wide_table(read_content):
    values = np.random.default_rng(0).normal(size=(40, 700)) * 1e3
    lines = [[f"t{index}" for index in range(700)], *(map(repr, row) for row in values.tolist())]
    table = read_content("\n".join(";".join(line) for line in lines).replace(".", ","))
    assert_array_equal(table.to_matrix(table.names), values)


def test_numbers_notes_thousands_separator_in_comma_separated_file(read_content):
    text = 'Date,Close\n2024-01-02,"5,517"\n2024-01-03,"5,498"\n'
    table = read_content(text)
    assert table.numbers("Close").tolist() == [5517, 5498]
    assert "decimal=" in table.notes[-1]
    assert read_content(text, decimal=",").numbers("Close").tolist() == [5.517, 5.498]
    assert read_content(text + '2024-01-04,"5,5"\n').numbers("Close").tolist() == [5.517, 5.498, 5.5]


@pytest.mark.parametrize("separator", [",", ";"])
@pytest.mark.parametrize("cell", ["4 992,239", "4'992.239", "4'992,239"])
def test_numbers_infers_mark_from_group_separator(read_content, separator, cell):
    assert read_content(f'a{separator}b\n"{cell}"{separator}1\n').numbers("a").tolist() == [4992.239]


def test_numbers_parses_booleans(read_column):
    assert_array_equal(read_column(["True", "FALSE", "NA", "true"]).numbers("value"), [1, 0, np.nan, 1])
