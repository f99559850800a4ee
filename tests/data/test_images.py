import gzip
import struct

import numpy as np
import polars as pl
import pytest
from PIL import Image

from oddsmith.base.errors import DataError, LimitError
from oddsmith.data.images import images, looks_like_images

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 4, 5), dtype=np.uint8)
LABELS = np.array([5, 5, 6, 6, 7, 7], dtype=np.uint8)


def idx(array, shape=None):
    shape = shape or array.shape
    return bytes([0, 0, 8, len(shape)]) + struct.pack(f">{len(shape)}I", *shape) + array.tobytes()


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "images.gz").write_bytes(gzip.compress(idx(PIXELS)))
    (tmp_path / "labels-idx1-ubyte").write_bytes(idx(LABELS))
    (tmp_path / "labels.txt").write_text("5\n5\n6\n6\n7\n7\n")
    np.save(tmp_path / "images.npy", np.asfortranarray(PIXELS))
    np.savez_compressed(tmp_path / "both.npz", y=LABELS, x=PIXELS)
    np.savez(tmp_path / "unusual.npz", digit=LABELS, scan=PIXELS)
    for number, (picture, label) in enumerate(zip(PIXELS, LABELS, strict=True)):
        (tmp_path / f"pictures/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(picture).save(tmp_path / f"pictures/{label}/{number}.png")
    (tmp_path / "pictures/5/._0.png").write_text("left by a file manager")
    return tmp_path


@pytest.mark.parametrize(
    ("source", "labels"),
    [
        ("images.gz", "labels-idx1-ubyte"),
        ("images.npy", "labels.txt"),
        ("both.npz", None),
        ("unusual.npz", None),
        ("pictures", None),
    ],
)
def test_every_source_gives_the_same_frame(folder, source, labels):
    frame = images(folder / source, labels and folder / labels, keep="5,7")
    assert frame.schema == {"label": pl.Int64, "pixel": pl.Array(pl.UInt8, (4, 5))}
    assert frame["label"].to_list() == [5, 5, 7, 7]
    assert (frame["pixel"].to_numpy() == PIXELS[[0, 1, 4, 5]]).all()
    assert frame.equals(images(PIXELS, LABELS.tolist(), keep=[5, 7]))
    assert looks_like_images(folder / source)


def test_other_files_are_not_images(folder):
    (folder / "table.csv.gz").write_bytes(gzip.compress(b"a,b\n1,2\n"))
    assert not any(looks_like_images(folder / name) for name in ("labels.txt", "table.csv.gz", "absent"))


def test_colour_and_flat_images(folder):
    Image.new("RGB", (5, 4), (1, 2, 3)).save(folder / "pictures/7/9.png")
    pixels = images(folder / "pictures")["pixel"].to_numpy()
    assert (pixels[:6, ..., 1] == PIXELS).all()
    assert (pixels[6] == [1, 2, 3]).all()
    assert images(np.zeros((2, 784))).schema == {"pixel": pl.Array(pl.Float64, (28, 28))}


@pytest.mark.parametrize(
    ("content", "error", "message"),
    [
        (idx(PIXELS)[:-1], DataError, "promises 120 bytes"),
        (idx(PIXELS, (5, 4, 5)), DataError, "holds more"),
        (idx(PIXELS, (200_000_000, 4, 5)), DataError, "holds only 120"),
        (idx(PIXELS, (6, 60_000, 60_000)), LimitError, "Scale them down"),
        (idx(LABELS), DataError, "file of labels"),
        (gzip.compress(idx(PIXELS))[:-20], DataError, "bad"),
        (b"a,b\n1,2\n", DataError, "isn't an IDX"),
    ],
)
def test_damaged_files(tmp_path, content, error, message):
    (tmp_path / "bad").write_bytes(content)
    with pytest.raises(error, match=message):
        images(tmp_path / "bad")


def test_pickles_are_never_loaded(tmp_path):
    np.save(tmp_path / "objects.npy", np.array([[{}]], dtype=object))
    with pytest.raises(DataError, match="never loaded"):
        images(tmp_path / "objects.npy")


def test_mismatches(folder):
    with pytest.raises(DataError, match="6 images but 5 labels"):
        images(PIXELS, LABELS[:5])
    with pytest.raises(DataError, match="label 9"):
        images(PIXELS, LABELS, keep=[5, 9])
    Image.new("L", (9, 9)).save(folder / "pictures/7/9.png")
    with pytest.raises(DataError, match=r"9\.png is 9 x 9"):
        images(folder / "pictures")
    Image.new("L", (2000, 2000)).save(folder / "pictures/7/9.png")
    with pytest.raises(LimitError):
        images(folder / "pictures")
