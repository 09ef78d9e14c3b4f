"""Loading of image files, converted to one size and one mode."""

import re
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from gatewise._utils.formatting import format_count, format_option
from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.limits import MAX_PIXELS, check_array_size, check_count_limit
from gatewise.data.readers.errors import translate_read_errors
from gatewise.exceptions import DataError, ParameterError, SizeLimitError

# Pillow detects the format from the content, and runs external programs for some formats that are not listed here.
_FORMATS = ("PNG", "JPEG", "BMP", "GIF", "TIFF", "WEBP", "PPM")
_MODES = {1: "L", 3: "RGB", 4: "RGBA"}
_HIGH_DEPTH_MODE_PREFIXES = ("I", "F")
_MAX_DEFAULT_SIDE = 128
_TRANSPOSED_ORIENTATIONS = (5, 6, 7, 8)


def load_images(root: Path, names: Sequence[str], planner: Planner) -> Dataset:
    """Load image files as unlabelled samples with values from 0 to 255.

    Args:
        root: The directory that `names` are relative to.
        names: The files.
        planner: Gives the image shape. The default is the median size, with at most 128 pixels per side.

    Returns:
        Images of shape `(len(names), height, width)` or `(len(names), height, width, channel_count)`.
    """
    sizes, modes = zip(*(_read_size_and_mode(root, name) for name in names), strict=True)
    if model_shape := planner.get_image_shape():
        height, width, channel_count = model_shape
    else:
        image_size = planner.options.image_size
        width, height = _parse_size(image_size) if image_size else _select_default_size(sizes)
        channel_count = 1 if all(Image.getmodebase(mode) == "L" for mode in modes) else 3
    if channel_count not in _MODES:
        raise DataError(f"the model takes images of {channel_count} channels, which no image file has; use an .npz")
    shape = (len(names), height, width, channel_count)[: 3 if channel_count == 1 else 4]
    check_array_size("the images", shape, 4, f"set a smaller {format_option('image_size')}")
    X = np.empty(shape, np.float32 if any(mode.startswith(_HIGH_DEPTH_MODE_PREFIXES) for mode in modes) else np.uint8)
    for index, name in enumerate(names):
        with _open_image(root, name) as image:
            X[index] = _decode_pixels(image, (width, height), channel_count)
    notes = []
    if resized_count := sum(size != (width, height) for size in sizes):
        reason = ", the model's size" if model_shape else f"; override with {format_option('image_size')}"
        notes.append(f"Resized {format_count(resized_count, 'image')} to {width}x{height}{reason}.")
    return Dataset(X, kind="images", options=planner.options, origins={"file": np.array(names)}, notes=tuple(notes))


@contextmanager
def _open_image(root: Path, name: str) -> Iterator[Image.Image]:
    # Pillow warns about corrupt metadata, which does not affect the pixels, and about sizes that raise here.
    with translate_read_errors(name), warnings.catch_warnings(action="ignore"):
        try:
            with Image.open(root / name, formats=_FORMATS) as image:
                check_count_limit("the image", image.width * image.height, MAX_PIXELS, "pixels", "downscale it")
                yield image
        except UnidentifiedImageError as error:
            raise DataError(f"not an image, or a damaged one; the formats are {', '.join(_FORMATS)}") from error
        except Image.DecompressionBombError as error:
            raise SizeLimitError(f"the image is over the limit of {MAX_PIXELS:,} pixels; downscale it") from error


def _read_size_and_mode(root: Path, name: str) -> tuple[tuple[int, int], str]:
    """Return the (width, height) after EXIF rotation, and the Pillow mode."""
    with _open_image(root, name) as image:
        # `getexif` decodes all pixels of a PNG whose EXIF block has not been parsed yet.
        orientation = image.getexif().get(ExifTags.Base.Orientation) if "exif" in image.info else None
        return (image.height, image.width) if orientation in _TRANSPOSED_ORIENTATIONS else image.size, image.mode


def _parse_size(text: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9]\d*)(?:\s*[x,]\s*([1-9]\d*))?", text.strip().lower())):
        raise ParameterError(
            f"{format_option('image_size')} must be a side, or a width and height, such as 64 or 64x48; got {text!r}"
        )
    return int(match[1]), int(match[2] or match[1])


def _select_default_size(sizes: Sequence[tuple[int, int]]) -> tuple[int, int]:
    median = np.quantile(sizes, 0.5, axis=0, method="lower")
    width, height = np.maximum(1, np.round(median * min(1, _MAX_DEFAULT_SIDE / median.max())))
    return int(width), int(height)


def _decode_pixels(image: Image.Image, size: tuple[int, int], channel_count: int) -> NDArray[Any]:
    # A JPEG decodes several times faster at a reduced size.
    image.draft(None, (2 * max(size),) * 2)
    ImageOps.exif_transpose(image, in_place=True)
    if image.mode.startswith(_HIGH_DEPTH_MODE_PREFIXES):
        # Pillow's conversion would clip 16-bit values to 255 and produce a white image.
        values = np.asarray(image, np.float32) / (1 if image.mode == "F" else 257)
        gray = np.asarray(Image.fromarray(values).resize(size, Image.Resampling.BILINEAR))
        return gray if channel_count == 1 else np.dstack([gray, gray, gray, np.full_like(gray, 255)][:channel_count])
    if image.has_transparency_data and channel_count != 4:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return np.asarray(image.convert(_MODES[channel_count]).resize(size, Image.Resampling.BILINEAR))
