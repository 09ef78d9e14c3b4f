"""Formatting of counts, name lists, option names and untrusted text for messages."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

OptionFormatter = Callable[[str, object], str]
"""Maps an option's keyword and its value, or None for no value, to the text that a message shows."""

_MAX_LISTED_NAMES = 8
# Control characters, line and paragraph separators, direction overrides, and the surrogates of undecodable file names.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")


def escape_unprintable(text: object) -> str:
    r"""Return `text` on one line, with control characters escaped so that they cannot affect a terminal or a page.

    >>> print(escape_unprintable("a\x1b[2Jb\n"))
    a\x1b[2Jb\n
    """
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], str(text))


def format_name_list(names: Iterable[object]) -> str:
    """Join the first eight `names` with commas, and append the number of omitted names."""
    texts = [str(name) for name in names]
    suffix = f" and {len(texts) - _MAX_LISTED_NAMES:,} more" if len(texts) > _MAX_LISTED_NAMES else ""
    return ", ".join(texts[:_MAX_LISTED_NAMES]) + suffix


def format_count(count: int, noun: str) -> str:
    """Return `count` followed by the singular `noun` or its plural, as in "1 row" and "1,200 rows"."""
    return f"{count:,} {noun}{'' if count == 1 else 'es' if noun.endswith(('s', 'tch')) else 's'}"


def format_keyword(name: str, value: object = None) -> str:
    """Return the keyword argument `name` in Python syntax, with `value` unless that is None."""
    return f"{name}=" if value is None else f"{name}={value!r}"


_option_formatter: ContextVar[OptionFormatter] = ContextVar("option_formatter", default=format_keyword)


def format_option(name: str, value: object = None) -> str:
    """Name an option in an error or a note, in the syntax of the caller's interface.

    Args:
        name: The option's keyword in the Python API.
        value: The value to recommend, or None to name the option alone.

    Returns:
        A keyword argument, or the result of the formatter installed by `use_option_formatter`.

    >>> format_option("window"), format_option("layout", "wide")
    ('window=', "layout='wide'")
    """
    return _option_formatter.get()(name, value)


def format_parameter(name: str) -> str:
    """Name the parameter `name` as the subject of a sentence: its bare keyword in Python, or its flag in the CLI."""
    return format_option(name).removesuffix("=")


def get_option_formatter() -> OptionFormatter:
    """Return the active formatter, so that another thread or process can install it too."""
    return _option_formatter.get()


@contextmanager
def use_option_formatter(formatter: OptionFormatter) -> Iterator[None]:
    """Make `format_option` call `formatter` within the block. The CLI uses it to show flags."""
    token = _option_formatter.set(formatter)
    try:
        yield
    finally:
        _option_formatter.reset(token)
