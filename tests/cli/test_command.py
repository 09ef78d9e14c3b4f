import warnings

import pytest
from typer.main import get_command

from gatewise._utils.formatting import format_option
from gatewise.cli import app
from gatewise.cli.command import report_user_errors
from gatewise.exceptions import DataError, MissingDependencyError, ParameterTypeError
from tests.support.cli import get_cli_error, run_cli


@pytest.mark.parametrize(
    ("command", "keyword", "value", "expected"),
    [
        ("train", "window", None, "--window"),
        ("train", "layout", "wide", "--layout wide"),
        ("train", "header", 0, "--header 0"),
        ("train", "time_format", "%d %m", "--time-format '%d %m'"),
        ("train", "channels", ["x", "y"], "--channels x,y"),
        ("train", "output", None, "--output"),
        ("train", "channels_first", True, "--channels-first"),
        ("train", "channels_first", False, "--channels-last"),
        ("train", "day_first", False, "--month-first"),
        ("train", "random_state", 3, "--seed 3"),
        ("predict", "check_range", False, "--no-range-check"),
        ("compare", "cache", None, "--cache"),
        ("compare", "cache", False, "--no-cache"),
        ("export", "stateful", False, "no --stateful"),
        ("reproduce", "data_path", None, "--data"),
        ("train", "data", None, "data="),
        ("train", "hidden_size", 8, "hidden_size=8"),
        ("forecast", "window", None, "window="),
    ],
)
def test_format_flag_spells_the_flag_of_the_command(command, keyword, value, expected):
    assert get_command(app).commands[command].format_flag(keyword, value) == expected


def patch_read(monkeypatch, make_error):
    def raise_error(*_, **__):
        raise make_error()

    monkeypatch.setattr("gatewise.data.read", raise_error)


def test_command_installs_the_formatter_only_while_it_runs(monkeypatch):
    patch_read(monkeypatch, lambda: DataError(f"set {format_option('window')}"))
    assert get_cli_error("inspect", "log.csv") == "Error: set --window"
    assert format_option("window") == "window="


@pytest.mark.parametrize(
    ("error", "expected"),
    [
        (DataError("first\nsecond"), "first second"),
        (ParameterTypeError("wrong type"), "wrong type"),
        (MissingDependencyError("install the extra"), "install the extra"),
        (PermissionError(13, "Permission denied", "log.csv"), "log.csv: Permission denied"),
        (MemoryError(), "not enough memory for this data"),
    ],
)
def test_command_prints_a_user_error_as_one_line(monkeypatch, error, expected):
    patch_read(monkeypatch, lambda: error)
    assert get_cli_error("inspect", "log.csv") == f"Error: {expected}"


@pytest.mark.parametrize("error_type", [ValueError, ImportError, KeyError, TypeError, RuntimeError])
def test_command_propagates_an_internal_error(monkeypatch, error_type):
    patch_read(monkeypatch, lambda: error_type("bug"))
    with pytest.raises(error_type, match="bug"):
        run_cli("inspect", "log.csv")


@pytest.mark.filterwarnings("default")
def test_report_user_errors_prints_a_warning_as_one_line(capsys):
    with report_user_errors():
        warnings.warn("check this", stacklevel=1)
    assert capsys.readouterr().err == "Warning: check this\n"
