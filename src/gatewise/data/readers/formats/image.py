"""A single image file."""

from pathlib import Path

from gatewise.data.dataset import Dataset
from gatewise.data.inference.planner import Planner
from gatewise.data.readers.registry import register_reader

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".jfif", ".bmp", ".gif", ".tif", ".tiff", ".webp", ".pbm", ".pgm", ".ppm")


@register_reader(*IMAGE_SUFFIXES, has_fixed_axes=False)
def read_image(path: Path, planner: Planner) -> Dataset:
    """Read the image as one unlabelled sample."""
    from gatewise.data.readers.image_files import load_images  # Loads Pillow.

    return load_images(path.parent, [path.name], planner)
