import pytest

from gatewise.data.tables import TableError
from gatewise.data.tables.text import read_utf8

COLUMNS = {
    "cp1252": ("Aktivität", "Fußball"),
    "cp1251": ("класс", "шаги"),
    "cp932": ("ラベル", "歩く"),
    "gb18030": ("标签", "走路"),
}


def make_text(name, label):
    return f"{name},x\n" + "".join(f"{label},{row}\n" for row in range(20))


@pytest.mark.parametrize("row_count", [3, 300])
@pytest.mark.parametrize(
    "word", ["Price (€)", "€", "£", "¥", "é", "café", "Größe", "año", "Ação", "Temp (°C)", "µV", "m/s²", "Fußball"]
)
def test_read_table_decodes_and_notes_cp1252(read_content, word, row_count):
    for name, label in [(word, "walk"), ("label", word), (word, word)]:
        text = f"Date,x,{name}\n" + "".join(f"2024-01-{row % 28 + 1:02},{row}.25,{label}\n" for row in range(row_count))
        table = read_content(text.encode("cp1252"))
        assert (table.names[-1], table.to_categorical(name)[0]) == (name, label)
        [note] = table.notes
        assert "decoded as cp1252" in note
        assert "encoding=" in note


@pytest.mark.parametrize("encoding", ["cp1251", "cp932", "gb18030"])
def test_read_table_requires_encoding_option_for_other_code_pages(read_content, encoding):
    name, label = COLUMNS[encoding]
    content = make_text(name, label).encode(encoding)
    table = read_content(content)
    assert table.numbers("x").tolist() == list(range(20))
    [note] = table.notes
    assert "encoding=" in note
    assert read_content(content, encoding=encoding).to_categorical(name)[0] == label


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize(("name", "label"), COLUMNS.values(), ids=COLUMNS)
def test_read_table_decodes_unicode_without_note(read_content, encoding, name, label):
    table = read_content(make_text(name, label).encode(encoding))
    assert (table.to_categorical(name)[0], table.notes) == (label, ())


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
def test_read_table_decodes_single_late_non_ascii_character(read_content, encoding):
    table = read_content(("label,x\n" + "walk,1\n" * 50_000 + "café,2\n").encode(encoding))
    assert table.to_categorical("label")[-1] == "café"


@pytest.mark.parametrize("encoding", ["utf-8", "cp1252"])
@pytest.mark.parametrize("offset", [2**16 - 1, 2**16, 2**17 - 1])
@pytest.mark.parametrize("ending", ["", "\n"])
def test_read_utf8_decodes_last_character_at_block_boundary(tmp_path, encoding, offset, ending):
    text = "a" * offset + "é" + ending
    (tmp_path / "data.csv").write_bytes(text.encode(encoding))
    assert read_utf8(tmp_path / "data.csv")[0] == text.encode()


def test_read_table_decodes_as_cp1252_if_late_byte_is_invalid_utf8(read_content):
    table = read_content(("café,x\n" + "walk,1\n" * 30_000).encode() + "café,2\n".encode("cp1252"))
    assert table.to_categorical(table.names[0])[-1] == "café"
    [note] = table.notes
    assert "encoding=" in note


@pytest.mark.parametrize("sign", "€£¥")
def test_numbers_parses_cp1252_prices(read_content, sign):
    text = "Date,Price\n" + "".join(f"2024-01-{row % 28 + 1:02},{sign}{row}.25\n" for row in range(500))
    assert read_content(text.encode("cp1252")).numbers("Price")[-1] == 499.25


def test_encoding_option_overrides_detection(read_content):
    content = make_text("czynność", "leżenie").encode("cp1250")
    table = read_content(content, encoding="cp1250")
    assert (table.names[0], table.notes) == ("czynność", ())
    assert read_content("é,x\n1,5\n".encode("utf-8-sig"), encoding="utf-8").names == ("é", "x")
    with pytest.raises(TableError, match=r"data.csv: the text is not utf-8.*encoding="):
        read_content(content, encoding="utf-8")


def test_read_table_replaces_truncated_last_character(read_content):
    table = read_content("x,label\n1,café\n5,café".encode()[:-1])
    assert list(table.to_categorical("label")) == ["café", "caf\N{REPLACEMENT CHARACTER}"]
