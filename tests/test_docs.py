"""Runs the examples of the README and of each page in docs/, in order, in an empty directory.

Those are the Python blocks, and the ``gatewise`` commands in shell blocks. A block marked ``notest`` needs the user's
own files, so its commands are only parsed.
"""

import pkgutil
import re
import shlex
import sys
import textwrap
from itertools import takewhile
from pathlib import Path
from types import ModuleType

import pytest
from typer.main import get_command

import gatewise.data
from gatewise.cli import app
from gatewise.nn import activations
from tests.support.cli import run_cli

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^ *```(?P<language>python|sh)\b(?P<marks>[^\n]*)\n(?P<code>.*?)^ *```", re.MULTILINE | re.DOTALL)


def run_examples(page, namespace):
    text = page.read_text(encoding="utf-8")
    for block in BLOCK.finditer(text):
        if block["language"] == "sh":
            run_commands(block["code"], parse_only="notest" in block["marks"])
        else:
            # Leading blank lines make a traceback point to the right line of the page.
            source = "\n" * text.count("\n", 0, block.start("code")) + textwrap.dedent(block["code"])
            exec(compile(source, str(page), "exec"), namespace)


def run_commands(script, parse_only):
    for line in re.findall(r"^ *gatewise (.+)", script.replace("\\\n", " "), re.MULTILINE):
        name, *arguments = takewhile(">".__ne__, shlex.split(line, comments=True))
        if parse_only:
            get_command(app).commands[name].make_context(name, arguments)
        else:
            result = run_cli(name, *arguments)
            assert result.exit_code == 0, f"gatewise {line}\n{result.stderr}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page_examples_run(page, tmp_path, monkeypatch):
    # A real module, so that the classes which a page defines can be pickled.
    module = ModuleType("examples")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    # The names that a page registers must not reach other tests.
    monkeypatch.setattr(activations, "_factories", dict(activations._factories))
    monkeypatch.chdir(tmp_path)
    run_examples(page, vars(module))


def test_failing_example_reports_its_line(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("```python\nx = 1\n```\n\n```sh\nmake\n```\n\n- A list:\n  ```python\n  assert x == 2\n  ```\n")
    with pytest.raises(AssertionError) as failure:
        run_examples(page, {})
    assert failure.traceback[-1].lineno + 1 == 11


@pytest.mark.parametrize(
    ("block", "cause"),
    [
        ("sh\ngatewise inspect \\\n  absent.csv  # why", "absent.csv"),
        ("sh notest\ngatewise train a.csv --lable b", "lable"),
    ],
)
def test_invalid_command_fails(tmp_path, block, cause):
    page = tmp_path / "page.md"
    page.write_text(f"```{block}\n```\n")
    with pytest.raises(Exception, match=cause):
        run_examples(page, {})


def test_api_pages_cover_public_names():
    text = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs/reference/api").glob("*.md"))
    documented_objects = list(map(pkgutil.resolve_name, re.findall(r"^::: (\S+)", text, re.MULTILINE)))
    for module in (gatewise, gatewise.data):
        assert [name for name in module.__all__ if getattr(module, name) not in documented_objects] == []
