"""Generated sections of a hand-written Markdown page, delimited by HTML comments."""

import re
from collections.abc import Mapping
from pathlib import Path


def replace_sections(page: Path, sections: Mapping[str, str]) -> str:
    """Return the text of `page` with each of `sections` between ``<!-- begin NAME -->`` and ``<!-- end NAME -->``."""
    text = page.read_text(encoding="utf-8")
    for name, content in sections.items():
        begin, end = f"<!-- begin {name} -->", f"<!-- end {name} -->"
        match = re.search(f"{re.escape(begin)}.*?{re.escape(end)}", text, re.DOTALL)
        if match is None:
            raise ValueError(f"{page} has no {begin} or {end}")
        text = text.replace(match[0], f"{begin}\n\n{content}\n\n{end}")
    return text


def write_sections(page: Path, sections: Mapping[str, str], print_only: bool) -> None:
    """Print `sections`, and write them into `page` unless `print_only`."""
    print(*sections.values(), sep="\n\n")
    if not print_only:
        page.write_text(replace_sections(page, sections), encoding="utf-8")
