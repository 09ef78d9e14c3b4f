import struct
import zlib

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image

from gatewise.data import Dataset, limits, read

GRAY = np.arange(6 * 8, dtype=np.uint8).reshape(6, 8) * 5
COLOR = np.dstack([GRAY, 255 - GRAY, GRAY // 2])


def save_image(path, image, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    (Image.fromarray(image) if isinstance(image, np.ndarray) else image).save(path, **options)
    return path


def make_schema(*shape, pixel_max=255):
    return Dataset(np.full((1, *shape), pixel_max), kind="images").schema


def test_read_images_reads_grayscale_exactly_in_natural_order(tmp_path):
    for index, name in enumerate(["2/img9.png", "2/img10.BMP", "10/a.tif", "10/b.pgm"]):
        save_image(tmp_path / name, GRAY + index)
    save_image(tmp_path / "cover.png", COLOR)
    (tmp_path / "2" / "._img9.png").write_bytes(b"resource fork")
    (tmp_path / "2" / "Thumbs.db").write_bytes(b"thumbnails")
    data = read(tmp_path)
    assert_array_equal(data.X, np.array([GRAY + index for index in range(4)]), strict=True)
    assert (data.kind, data.y.tolist()) == ("images", [2, 2, 10, 10])
    assert data.origins["file"].tolist() == ["2/img9.png", "2/img10.BMP", "10/a.tif", "10/b.pgm"]
    assert data.notes == ("Skipped 1 non-sample file: cover.png.",)


def test_read_images_unifies_sizes_and_modes(tmp_path):
    save_image(tmp_path / "a/1.png", COLOR)
    save_image(tmp_path / "a/2.png", GRAY)
    save_image(tmp_path / "a/3.gif", Image.new("RGB", (8, 6), (255, 0, 0)))
    save_image(tmp_path / "b/4.jpg", Image.new("CMYK", (300, 100), (0, 255, 255, 0)))
    save_image(tmp_path / "b/5.png", Image.new("1", (2, 2), 1))
    data = read(tmp_path)
    assert_array_equal(data.X[:2], [COLOR, np.dstack([GRAY] * 3)])
    assert_allclose(data.X[2:].mean(axis=(1, 2)), [[255, 0, 0], [255, 0, 0], [255, 255, 255]], atol=2)
    assert "Resized 2 images to 8x6" in data.notes[0]


@pytest.mark.parametrize(("size", "shape"), [(None, (64, 128)), (16, (16, 16)), ("300x20", (20, 300))])
def test_read_images_downscales_unless_size_is_set(tmp_path, size, shape):
    assert read(save_image(tmp_path / "a.jpg", Image.new("L", (1000, 500))), image_size=size).X.shape == (1, *shape)


@pytest.mark.parametrize("suffix", ["png", "jpg", "tif", "webp"])
def test_read_images_applies_exif_orientation(tmp_path, suffix):
    upright = np.zeros((32, 16), np.uint8)
    upright[:16] = 200
    exif = Image.Exif()
    exif[0x0112] = 6
    [image] = read(save_image(tmp_path / f"a.{suffix}", np.rot90(upright), exif=exif, lossless=True)).X
    assert_allclose(np.atleast_3d(image)[..., 0], upright, atol=3)


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_read_images_scales_16_bit_values(tmp_path, suffix):
    pixels = GRAY.astype(np.uint16) * 257 + 100
    path = save_image(tmp_path / f"a.{suffix}", pixels)
    assert_allclose(read(path).X[0], pixels / 257, rtol=1e-6)
    assert_allclose(read(path, like=make_schema(6, 8, 3)).X[0, ..., 2], pixels / 257, rtol=1e-6)


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
def test_read_images_composites_transparency_on_white(tmp_path, mode):
    drawing = Image.new("RGBA", (2, 1), (0, 0, 0, 0))
    drawing.putpixel((0, 0), (0, 0, 0, 255))
    assert read(save_image(tmp_path / "a.png", drawing.convert(mode)), like=make_schema(1, 2)).X.tolist() == [
        [[0, 255]]
    ]


def test_read_images_like_schema_matches_shape_and_range(tmp_path):
    path = save_image(tmp_path / "new" / "a.png", Image.new("RGB", (50, 70), (51, 51, 51)))
    for source in (path, path.parent):
        data = read(source, like=make_schema(4, 5))
        assert_array_equal(data.X, np.full((1, 4, 5), 51))
        assert (data.y, data.origins["file"].tolist()) == (None, ["a.png"])
    assert_allclose(read(path, like=make_schema(4, 5, 3, pixel_max=1.0)).X, np.full((1, 4, 5, 3), 0.2))
    np.savez(tmp_path / "unit.npz", X=np.full((1, 4, 5), 0.2))
    assert_allclose(read(tmp_path / "unit.npz", like=make_schema(4, 5)).X, 51)
    with pytest.raises(ValueError, match="the model takes sequences"):
        read(path, like=Dataset(np.ones((1, 5, 3))).schema)


@pytest.mark.parametrize(("byte_count", "message"), [(0, "not an image"), (20, "damaged|runcated"), (-30, "runcated")])
def test_read_images_names_damaged_file(tmp_path, byte_count, message):
    path = save_image(tmp_path / "cat" / "a.png", np.random.default_rng(0).integers(256, size=(20, 20), dtype=np.uint8))
    path.write_bytes(path.read_bytes()[:byte_count])
    with pytest.raises(ValueError, match=rf"cat/a\.png: .*({message})"):
        read(tmp_path)


def test_read_images_rejects_formats_with_external_decoders(tmp_path):
    with pytest.raises(ValueError, match="not an image"):
        read(save_image(tmp_path / "a.png", GRAY, format="EPS"))


@pytest.mark.parametrize("side", [9_000, 10_000, 100_000])
def test_read_images_checks_pixel_limit_from_header(tmp_path, side):
    path = save_image(tmp_path / "a.png", GRAY)
    content = path.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    path.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    with pytest.raises(ValueError, match=f"over the limit of {limits.MAX_PIXELS:,}"):
        read(path)


@pytest.mark.parametrize(("size", "message"), [(50_000, "over the limit.*image_size="), ("big", "64x48"), (0, "64x48")])
def test_read_images_rejects_invalid_size(tmp_path, size, message):
    with pytest.raises(ValueError, match=message):
        read(save_image(tmp_path / "a.png", GRAY), image_size=size)
