import gzip
import struct

import numpy as np
import polars as pl
import pytest
from PIL import Image

import oddsmith as od
from oddsmith.base.errors import DataError, LimitError
from oddsmith.io.images.table import images, looks_like_images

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


def pixels_of(folder, pictures, **options):
    for name, picture in pictures.items():
        picture.save(folder / name, **options)
    return images(folder)["pixel"].to_numpy()


@pytest.mark.parametrize("mode", ["RGBA", "LA", "P"])
@pytest.mark.parametrize(("ink", "expected"), [(0, [255, 127, 0]), (255, [0, 128, 255])])
def test_strokes_on_a_transparent_ground_are_as_they_look(tmp_path, mode, ink, expected):
    drawing = Image.fromarray(np.array([[[ink] * 3 + [alpha] for alpha in (0, 128, 255)]], np.uint8))
    saved = drawing.quantize() if mode == "P" else drawing.convert(mode)
    assert np.atleast_3d(pixels_of(tmp_path, {"1.png": saved})[0])[0, :, 0].tolist() == expected


@pytest.mark.parametrize("suffix", ["png", "tif", "pgm"])
def test_sixteen_bits_are_on_the_scale_of_eight(tmp_path, suffix):
    deep = PIXELS[0].astype(np.uint16) * 257
    deep[0, 0] = 1
    expected = PIXELS[0].astype(np.float32)
    expected[0, 0] = 1 / 257
    assert (pixels_of(tmp_path, {f"1.{suffix}": Image.fromarray(deep)}) == [expected]).all()
    assert (pixels_of(tmp_path, {"2.png": Image.fromarray(PIXELS[0])}) == [expected, PIXELS[0]]).all()


def test_measurements_keep_their_values_and_do_not_mix_with_pictures(tmp_path):
    assert (pixels_of(tmp_path, {"1.tif": Image.new("F", (2, 2), -1000.5)}) == -1000.5).all()
    with pytest.raises(DataError, match="no common scale"):
        pixels_of(tmp_path, {"2.png": Image.new("L", (2, 2))})


@pytest.mark.parametrize("suffix", ["tif", "gif"])
def test_a_file_of_several_pictures_is_refused(tmp_path, suffix):
    first, *others = map(Image.fromarray, PIXELS)
    with pytest.raises(DataError, match=rf"1\.{suffix} holds several"):
        pixels_of(tmp_path, {f"1.{suffix}": first}, save_all=True, append_images=others)


def test_every_picture_in_a_folder_is_read_or_refused(folder):
    pictures = folder / "pictures"
    (pictures / "7").rename(folder / "elsewhere")
    (pictures / "7").symlink_to(folder / "elsewhere")
    (pictures / "5/loop").symlink_to(pictures)
    (pictures / "5/remarks.txt").write_text("P1 was taken twice")
    Image.fromarray(PIXELS[0]).save(pictures / "6/8.jfif")
    Image.fromarray(PIXELS[0]).save(pictures / "6/subject.happy", format="GIF")
    assert images(pictures)["label"].to_list() == [5, 5, 6, 6, 6, 6, 7, 7]
    (pictures / "6/9.heic").touch()
    with pytest.raises(DataError, match=r"9\.heic is a kind of picture that isn't read"):
        images(pictures)


def test_a_model_of_raw_16_bit_values_scores_no_picture_on_the_other_scale(tmp_path):
    raw = np.random.default_rng(0).integers(0, 2**16, (40, 2, 2), dtype=np.uint16)
    model = od.fit(images(raw, [0, 1] * 20), "label ~ pixel")
    for number, picture in enumerate(raw):
        Image.fromarray(picture).save(tmp_path / f"{number}.png")
    scored = model.predict(images(tmp_path))
    assert scored["probability"].count() == 0
    assert scored["problem"].str.starts_with("pixel runs from 0 to 255").all()
    assert model.predict(images(raw))["probability"].count() == 40
