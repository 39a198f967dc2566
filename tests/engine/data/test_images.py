import struct

import numpy as np
import pytest
from PIL import Image

from gradviz.core.errors import InputError
from gradviz.core.pixels import parse_pixel_range
from gradviz.engine.model.ports import Output
from tests.engine.data.kit import fed, port, written


@pytest.fixture
def folder(tmp_path):
    for name, grey in {
        "b/1.png": 10,
        "b/deep/2.BMP": 20,
        "a/3.jpg": 128,
        "c/4.gif": 40,
        ".cache/5.png": 0,
    }.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (6, 4), (grey,) * 3).save(tmp_path / name)
    written(tmp_path, "", "a/notes.txt")
    return tmp_path


@pytest.mark.parametrize("shape", [(2, 3, 3), (2, 3, 1), (2, 3), (3, 8, 8), (24,)])
def test_a_folder_gives_classes_by_name_and_images_in_the_inputs_shape(folder, shape):
    feed, source = fed(folder, [port(*shape)])
    (images,), (labels,) = source.batch(0)
    assert images.shape == (4, *shape) and labels.tolist() == [0, 1, 1, 2]
    np.testing.assert_allclose(images.reshape(4, -1).mean(axis=1), [128, 10, 20, 40], atol=1)
    assert feed.preview().connections[1].classes == ("a", "b", "c") and "a/notes.txt" in " ".join(feed.notes)


def test_images_are_read_only_when_their_step_comes(folder):
    written(folder, b"", "c/4.gif")
    source = fed(folder, [port(2, 2, 3)], batch_size=2)[1]
    assert source.batch(0).targets[0].tolist() == [0, 1]
    with pytest.raises(InputError, match=r"4\.gif is damaged"):
        source.batch(1)


def test_an_autoencoder_takes_the_images_as_targets(folder):
    inputs, targets = fed(folder, [port(2, 2, 3)], [Output("out", (2, 2, 3))], "values")[1].batch(0)
    np.testing.assert_equal(inputs, targets)


def test_one_image_keeps_its_size_where_the_model_leaves_it_open(tmp_path):
    pixels = np.arange(18, dtype=np.uint8).reshape(2, 3, 3)
    Image.fromarray(pixels).save(tmp_path / "one.png")
    np.testing.assert_equal(
        fed(tmp_path / "one.png", [port(None, None, 3)], [])[1].batch(9).inputs[0][0], pixels
    )


@pytest.mark.parametrize(
    "header",
    [
        b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", 10**6, 10**6),
        b"\xff\xd8\xff\xc0\0\x11\x08\xff\xf0\xff\xf0",
        b"BM" + bytes(16) + struct.pack("<ii", 10**6, -(10**6)),
        b"GIF89a" + struct.pack("<HH", 5000, 5000) + bytes(3) + (b"," + bytes(11)) * 9 + b";",
    ],
)
def test_an_enormous_image_is_refused_by_its_header(tmp_path, header):
    with pytest.raises(InputError, match="pixels, and the limit"):
        fed(written(tmp_path, header, "huge.png"), [port(2, 2, 3)], [])


def test_splits_are_not_taken_for_classes(tmp_path):
    for split in ("train", "val"):
        (tmp_path / split / "cat").mkdir(parents=True)
        Image.new("RGB", (2, 2)).save(tmp_path / split / "cat" / "1.png")
    with pytest.raises(InputError, match=r"splits of the data.*train"):
        fed(tmp_path, [port(2, 2, 3)])


def test_pixels_are_fed_in_the_range_that_is_asked_for(tmp_path):
    (tmp_path / "cats").mkdir()
    Image.fromarray(np.array([[0, 51, 255]], np.uint8)).save(tmp_path / "cats" / "one.png")
    for data in (tmp_path, tmp_path / "cats" / "one.png"):
        feed, source = fed(data, [port(1, 3, 1)], [], pixel_range=parse_pixel_range("-1:1"))
        np.testing.assert_allclose(source.batch(0).inputs[0].ravel(), [-1, -0.6, 1], rtol=1e-6)
        assert "Images are fed at 1×3×1, with values from -1 to 1." in feed.notes
    with pytest.raises(InputError, match="uint8, which cannot hold the pixel range -1 to 1"):
        fed(tmp_path, [port(1, 3, 1, dtype="uint8")], [], pixel_range=(-1, 1))


@pytest.mark.parametrize("text", ["1", "1:0", "0:inf", "nan:1", "0:1:2", "a:b"])
def test_a_pixel_range_is_two_rising_numbers(text):
    with pytest.raises(InputError, match="LOW:HIGH"):
        parse_pixel_range(text)
