import csv
import os
import stat

import numpy as np
import pytest

from gatewise._utils.files import check_output, write_atomically, write_csv


def get_permissions(path):
    return stat.S_IMODE(path.stat().st_mode)


def test_write_atomically_gives_a_new_file_default_permissions(tmp_path):
    (tmp_path / "plain").write_bytes(b"")
    write_atomically(tmp_path / "atomic", b"new")
    assert (tmp_path / "atomic").read_bytes() == b"new"
    assert get_permissions(tmp_path / "atomic") == get_permissions(tmp_path / "plain")


def test_write_atomically_keeps_permissions_and_follows_links(tmp_path):
    file, link = tmp_path / ("x" * 255), tmp_path / "link"
    file.write_bytes(b"old")
    file.chmod(0o600)
    link.symlink_to(file)
    write_atomically(link, b"new")
    assert link.is_symlink()
    assert (file.read_bytes(), get_permissions(file)) == (b"new", 0o600)


@pytest.mark.parametrize("failure", [OSError(28, "No space left on device"), KeyboardInterrupt()])
def test_write_atomically_leaves_only_the_old_file_on_failure(tmp_path, monkeypatch, failure):
    def raise_failure(descriptor):
        raise failure

    file = tmp_path / "model.gw"
    file.write_bytes(b"old")
    monkeypatch.setattr(os, "fsync", raise_failure)
    with pytest.raises(type(failure)):
        write_atomically(file, b"new")
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_bytes() == b"old"


def test_write_atomically_error_names_the_requested_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/model\.gw"):
        write_atomically(tmp_path / "absent" / "model.gw", b"")


def test_write_atomically_does_not_replace_a_pipe(tmp_path):
    pipe = tmp_path / "pipe"
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write_atomically(pipe, b"rows")
        assert reader.read() == b"rows"
    assert pipe.is_fifo()


def test_check_output_rejects_an_input_under_any_name(tmp_path):
    directory, data = tmp_path / "classes", tmp_path / "data.csv"
    (directory / "walk").mkdir(parents=True)
    data.write_text("1")
    (tmp_path / "soft.csv").symlink_to(data)
    (tmp_path / "hard.csv").hardlink_to(data)
    (directory / "walk" / "1.csv").symlink_to(data)
    (directory / "loop").symlink_to(directory)
    for name in ["data.csv", "soft.csv", "hard.csv", "classes/../data.csv", "classes/walk/1.csv"]:
        for source in [data, directory]:
            with pytest.raises(ValueError, match="would overwrite the input"):
                check_output(tmp_path / name, None, source)
    (tmp_path / "earlier.csv").write_text("1")
    check_output(tmp_path / "earlier.csv", data, directory, tmp_path / "absent.csv")
    check_output(tmp_path / "new.csv", data, directory)


@pytest.mark.parametrize(("name", "cause"), [(".", "is a directory"), ("absent/out.csv", "there is no directory")])
def test_check_output_rejects_an_unwritable_path(tmp_path, name, cause):
    with pytest.raises(ValueError, match=cause):
        check_output(tmp_path / name)


def test_check_output_rejects_a_workbook_suffix(tmp_path):
    with pytest.raises(ValueError, match="written as CSV"):
        check_output(tmp_path / "predictions.XLSX")


def test_write_csv_escapes_only_formulas(tmp_path):
    formulas = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " =1+1", "\t=1", "\r=1", np.str_("-left")]
    literals = [-1.5, np.float32(-0.1), np.int64(-3), "-1", "-1e-05", "+1", "-", "NA", "nan", 'a,"b"\nc', "größe"]
    values = [*formulas, *literals, None, np.nan]
    write_csv(tmp_path / "out.csv", ["=label", "row"], [(value, 0) for value in values])
    with open(tmp_path / "out.csv", newline="", encoding="utf-8-sig") as file:
        cells = [row[0] for row in csv.reader(file)]
    assert cells == ["'=label", *(f"'{text}" for text in formulas), *map(str, literals), "", ""]
