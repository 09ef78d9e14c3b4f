"""Drawing user-supplied names in a plot: literally, never as mathtext, and shortened to fit."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from functools import lru_cache
from itertools import accumulate
from os.path import commonprefix
from typing import Any
from unicodedata import east_asian_width

from matplotlib import font_manager
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.transforms import ScaledTranslation

from gatewise._utils.formatting import escape_unprintable
from gatewise.report.style import get_size_in_points

CHARACTER_WIDTH, LINE_HEIGHT = 5.4, 9.5
"""The size of label text, in points."""


def shorten_labels(names: Iterable[object], width: int) -> list[str]:
    """Shorten `names` to `width` characters and keep them distinct. A common prefix is removed first, then the middle.

    Examples:
        >>> shorten_labels(["walking upstairs", "walking downstairs"], 12)
        ['…upstairs', '…downstairs']
        >>> shorten_labels(["walking upstairs", "walking downstairs", "sit"], 12)
        ['walki…stairs #1', 'walki…stairs #2', 'sit']
    """
    labels = list(map(escape_unprintable, names))
    prefix = re.match(r".+[ _./]", commonprefix(labels))  # noqa: RUF071  # Names, not paths.
    if prefix and len(labels) > 1 and max(map(estimate_text_width, labels)) > width:
        labels = [f"…{label[prefix.end() :]}" for label in labels]
    labels = [_truncate_middle(label, width) for label in labels]
    counts = Counter(labels)
    return [f"{label} #{number}" if counts[label] > 1 else label for number, label in enumerate(labels, 1)]


def wrap_labels(names: Iterable[object], width: int) -> list[str]:
    r"""Fit `names` in at most two lines of `width` characters, and shorten those that are longer.

    Examples:
        >>> wrap_labels(["walking_downstairs", "sit"], 12)
        ['walking_\ndownstairs', 'sit']
    """

    def split_label(label: str) -> str:
        def measure_split(index: int) -> float:
            return max(estimate_text_width(label[:index]), estimate_text_width(label[index:]))

        word_starts = [match.end() for match in re.finditer(r"[ _./…-]", label) if measure_split(match.end()) <= width]
        index = min(word_starts or range(len(label)), key=measure_split)
        return f"{label[:index].rstrip()}\n{label[index:]}"

    labels = shorten_labels(names, 2 * width)
    return [label if estimate_text_width(label) <= width else split_label(label) for label in labels]


def _truncate_middle(label: str, width: int) -> str:
    def count_fitting(characters: Iterable[str], limit: int) -> int:
        return sum(total <= limit for total in accumulate(map(estimate_text_width, characters)))

    if estimate_text_width(label) <= width:
        return label
    return f"{label[: count_fitting(label, (width - 1) // 2)]}…{label[-count_fitting(reversed(label), width // 2) :]}"


def estimate_text_width(text: str) -> float:
    """Return the width of `text` in lowercase Latin characters. Capitals and East Asian characters are wider."""
    return sum(2 if east_asian_width(char) in "WF" or char in "MW" else 1.2 if char.isupper() else 1 for char in text)


def get_text_properties(labels: Iterable[str]) -> dict[str, Any]:
    """Return the matplotlib text properties that draw `labels` literally, with fonts that have their characters."""
    characters = frozenset(char for label in labels for char in label if not char.isascii())
    families = [*font_manager.FontProperties().get_family(), *_find_fallback_fonts(characters)]
    return {"parse_math": False, "usetex": False, "fontfamily": families, "fontsize": 9}


@lru_cache(maxsize=32)
def _find_fallback_fonts(characters: frozenset[str]) -> list[str]:
    """Matplotlib does not search for fallback fonts, and its default font lacks scripts such as Chinese and Hindi."""
    missing, families = set(characters), []
    for font in sorted(font_manager.fontManager.ttflist, key=lambda font: (font.name != "DejaVu Sans", font.name)):
        if missing and font.weight == 400 and font.style == "normal" and not font.name.startswith("Last Resort"):
            face = font_manager.get_font(font.fname)
            if covered := {char for char in missing if face.get_char_index(ord(char))}:
                missing -= covered
                families.append(font.name)
    return families


def set_row_labels(ax: Axes, labels: Sequence[str]) -> None:
    """Replace the y axis with labels of the rows at y = 0, 1, ... If they would overlap, show only every n-th."""
    stride = math.ceil(len(labels) * LINE_HEIGHT / get_size_in_points(ax)[1])
    ax.set_yticks(range(0, len(labels), stride), labels[::stride], linespacing=1, **get_text_properties(labels))
    ax.tick_params(axis="y", length=0)
    ax.spines["left"].set_visible(False)


def add_legend(ax: Axes, handles: Sequence[Artist], names: Iterable[object], suffixes: Sequence[str] = ()) -> None:
    """Add a legend below the axes, where it hides no data.

    Args:
        ax: The axes.
        handles: The artist of each entry.
        names: The name of each entry. Long names are shortened.
        suffixes: If given, text to append to each name. It is never shortened.
    """
    axes_width, suffix_length = get_size_in_points(ax)[0], max(map(len, suffixes), default=0)
    width = max(int(axes_width / CHARACTER_WIDTH) - 6 - suffix_length, 12)
    labels = shorten_labels(names, min(width, 20) if len(handles) > 5 else width)
    labels = [label + suffix for label, suffix in zip(labels, suffixes or [""] * len(labels), strict=True)]
    column_count = max(int((axes_width + 20) / (CHARACTER_WIDTH * max(map(estimate_text_width, labels)) + 30)), 1)
    legend = ax.legend(
        handles,
        ["name"] * len(handles),  # Matplotlib would drop a label that starts with an underscore.
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        bbox_transform=ax.transAxes + ScaledTranslation(0, -0.46, ax.figure.dpi_scale_trans),
        ncols=column_count,
        frameon=False,
        fontsize=9,
        columnspacing=1.1,
        markerscale=1.3,
        handletextpad=0.5,
        labelspacing=0.3,
    )
    properties = get_text_properties(labels)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=label, **properties)
