"""Runs test code in a fresh interpreter, with a timeout, so that a deadlock fails the test."""

import os
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]


def run_python(*arguments, **environment):
    """Run Python with `arguments` and extra `environment` variables, and return its standard output."""
    process = subprocess.run(
        [sys.executable, *arguments],
        cwd=ROOT,
        env={**os.environ, **environment},
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert process.returncode == 0, process.stderr
    return process.stdout


def call_in_fresh_process(function, *arguments, **environment):
    """Call the module-level `function` in a new process. `arguments` must be literals."""
    code = f"import {function.__module__} as module; module.{function.__name__}(*{arguments!r})"
    run_python("-X", "faulthandler", "-c", code, **environment)
