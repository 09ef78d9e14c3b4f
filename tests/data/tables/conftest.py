import pytest

from gatewise.data.tables import TableOptions, read_table


@pytest.fixture
def read_content(tmp_path):
    """Return a function that writes text or bytes to a file and reads it as a table."""

    def write_and_read(content, name="data.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(tmp_path / name, TableOptions(**options))

    return write_and_read


@pytest.fixture
def read_column(read_content):
    """Return a function that reads `cells` as the first column, beside a column without a decimal mark."""

    def read_cells(cells, name="value", **options):
        return read_content(f"{name};other\n" + "".join(f"{cell};7\n" for cell in cells), **options)

    return read_cells
