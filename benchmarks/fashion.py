"""Fashion-MNIST (Xiao, Rasul and Vollgraf; Zalando Research), from Debian's dataset-fashion-mnist."""

import gzip
from pathlib import Path

import numpy as np

from benchmarks.harness import MissingInputError

FOLDER = Path("/usr/share/datasets/fashion-mnist")
T_SHIRT, PULLOVER, COAT, SANDAL, SHIRT, SNEAKER = 0, 2, 4, 5, 6, 7


def payload(name, header_bytes):
    if not (FOLDER / name).exists():
        raise MissingInputError("needs Debian's dataset-fashion-mnist")
    return np.frombuffer(gzip.decompress((FOLDER / name).read_bytes()), np.uint8, offset=header_bytes)


def training_images():
    """60,000 rows of 784 bytes, and their labels."""
    pixels = payload("train-images-idx3-ubyte.gz", 16).reshape(-1, 784)
    return pixels, payload("train-labels-idx1-ubyte.gz", 8)


def shirts():
    return two_kinds(SHIRT, T_SHIRT)


def two_kinds(event, other):
    """One kind of clothing (1) against another (0): 12,000 x 784, values from 0 to 1."""
    pixels, labels = training_images()
    kept = np.isin(labels, [event, other])
    return pixels[kept] / 255, (labels[kept] == event).astype(np.int64)
