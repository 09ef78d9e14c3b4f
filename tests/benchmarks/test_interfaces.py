import pytest
from typer.main import get_command

from benchmarks import page_sections
from benchmarks.interfaces import __main__ as command
from benchmarks.interfaces import page
from benchmarks.interfaces.catalogue import SECTIONS
from gatewise.cli import app


def test_interfaces_page_is_up_to_date():
    expected = page_sections.replace_sections(page.PAGE, page.render_sections(page.load_results()))
    assert page.PAGE.read_text(encoding="utf-8") == expected, "run: python -m benchmarks.interfaces.page"


@pytest.mark.parametrize("name", sorted(get_command(app).commands.keys() - {"reproduce"}))
def test_each_command_is_timed_with_valid_options(name):
    lines = [interface.title.strip("`").split()[1:] for interface in SECTIONS["commands"].values()]
    argument_lists = [arguments for first, *arguments in lines if first == name]
    assert argument_lists
    for arguments in argument_lists:
        get_command(app).commands[name].make_context(name, arguments)


def test_partial_run_preserves_other_rows(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(command.compileall, "compile_dir", lambda *_, **__: None)
    for name in ("read-arrays", "import", "read-arrays"):
        command.main(["--only", name, "--size", "small", "--output", str(tmp_path / "results.json")])
    assert [row["name"] for row in page.load_results(tmp_path / "results.json")["times"]] == ["read-arrays", "import"]
    assert "| `import gatewise` |" in capsys.readouterr().out
