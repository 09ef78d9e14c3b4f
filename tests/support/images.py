"""Small synthetic image data sets in the IDX format."""

import gzip
import struct

import numpy as np


def encode_idx(array, code=0x08):
    return struct.pack(f">HBB{array.ndim}I", 0, code, array.ndim, *array.shape) + array.tobytes()


def write_image_set(directory, train=12, test=6, seed=0):
    """Write noisy 10 x 10 images of three classes, each with a distinct bright row. Returns all images and labels."""
    labels = (np.arange(train + test) % 3).astype(np.uint8)
    images = np.random.default_rng(seed).integers(0, 200, (len(labels), 10, 10), np.uint8)
    images[np.arange(len(labels)), 3 * labels + 1] = 255
    directory.mkdir(parents=True)
    for split, rows in (("train", slice(train)), ("t10k", slice(train, None))):
        for name, array in (("images", images[rows]), ("labels", labels[rows])):
            (directory / f"{split}-{name}-idx{array.ndim}-ubyte.gz").write_bytes(gzip.compress(encode_idx(array)))
    return images, labels
