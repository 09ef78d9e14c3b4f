"""Rendering a plot as SVG for embedding in an HTML page."""

import io
import re
import threading
import warnings
from collections.abc import Callable

import matplotlib.style
from markupsafe import Markup
from matplotlib.figure import Figure

_WIDTH_INCHES = 3.8  # Narrow enough that the text is at least 10 pixels high on a phone.
# Text is not converted to paths, so the browser draws it with fonts that cover the reader's scripts.
_RC_PARAMS = {"svg.fonttype": "none", "font.size": 9, "axes.edgecolor": "#8c8c8c", "xtick.major.size": 2.5}
_FONT_PATTERN = re.compile(r"font-family: [^;\"]*;? ?")
_TAG_PATTERN = re.compile(r"<[^>]*>")
_RC_PARAMS_LOCK = threading.Lock()  # Matplotlib's settings are global.


def render_inline_svg(draw: Callable[..., object], height: float, description: str, key: str) -> Markup:
    """Render a plot as an ``<svg>`` element, independently of the user's matplotlib settings.

    Args:
        draw: A function that plots on the axes in its keyword argument ``ax``.
        height: The height of the figure, in inches.
        description: The text alternative for screen readers.
        key: The salt of the element ids. It must be unique within the page.

    Returns:
        The markup, which needs no escaping.
    """
    buffer = io.StringIO()
    with (
        _RC_PARAMS_LOCK,
        matplotlib.style.context(["default", _RC_PARAMS, {"svg.hashsalt": key}]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure((_WIDTH_INCHES, height), layout="constrained")
        draw(ax=figure.add_subplot())
        figure.savefig(buffer, format="svg", metadata=dict.fromkeys(["Creator", "Date", "Format", "Type"]))
    content = buffer.getvalue().partition("<svg")[2].partition(">")[2]
    # Remove the group ids, which repeat between figures, and the font families, which the page's CSS sets.
    content = _TAG_PATTERN.sub(lambda tag: _FONT_PATTERN.sub("", re.sub(r'^<g id="[^"]*"', "<g", tag[0])), content)
    start_tag = Markup('<svg viewBox="0 0 {:g} {:g}" role="img" aria-label="{}">')
    return start_tag.format(72 * _WIDTH_INCHES, 72 * height, description) + Markup(content)  # Matplotlib escaped it.
