"""Runs the command line in the test process."""

import json

from typer.testing import CliRunner

from gatewise.cli import app

# Rich markup, a pandas missing value, a spreadsheet formula, and a terminal escape sequence.
SPECIAL_LABELS = ["[/masked]", "NA", "=1+1", "a\x1b[2Jb"]


def run_cli(*arguments):
    """Return the command's result, with `exit_code`, `stdout` and `stderr`. An unhandled exception propagates."""
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def run_json(*arguments):
    """Run a command with --json, and return its output parsed as strict JSON."""
    result = run_cli(*arguments, "--json")
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout, parse_constant=_reject_constant)


def get_cli_error(*arguments):
    """Run a command that must exit with status 2, and return its one-line error message."""
    result = run_cli(*arguments)
    assert (result.exit_code, result.stdout) == (2, ""), result.stderr
    (message,) = result.stderr.splitlines()
    return message


def _reject_constant(constant):
    raise AssertionError(f"{constant} is not JSON")
