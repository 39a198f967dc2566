"""Every reader, on truncated and altered copies of a good file."""

import random

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from gradviz.core.errors import InputError
from tests.engine.data.kit import CLASSIFIER, fed, port, written

X, Y = np.arange(12.0).reshape(6, 2), np.arange(6) % 3
TABLE = 'Title\na;b;kind\n1,5;2;"é"\n3;4e1;b\n5;-6;c\n'


def damaged(data, count):
    chance = random.Random(0)
    for _ in range(count):
        yield data[: chance.randrange(len(data))]
        altered = bytearray(data)
        for _ in range(chance.randint(1, 3)):
            altered[chance.randrange(len(data))] = chance.randrange(256)
        yield bytes(altered)


def assert_read_or_refused(file, data, ports, outputs=(CLASSIFIER,), count=25):
    original, refusals = file.read_bytes(), []
    fed(data, ports, outputs)
    for content in damaged(original, count):
        file.write_bytes(content)
        try:
            feed, source = fed(data, ports, outputs)
            assert len(source.batch(1).inputs[0]) == feed.batch_size and feed.preview().rows
        except InputError as error:
            refusals.append(str(error))
    file.write_bytes(original)
    assert refusals and all("\n" not in message and len(message) < 900 for message in refusals)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp1252"])
def test_tables(tmp_path, encoding):
    path = written(tmp_path, TABLE.encode(encoding))
    assert_read_or_refused(path, path, [port(2)])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_npz(tmp_path, save):
    save(tmp_path / "d.npz", x=X, y=Y)
    assert_read_or_refused(tmp_path / "d.npz", tmp_path / "d.npz", [port(2)])


def test_npy(tmp_path):
    np.save(tmp_path / "d.npy", np.c_[X, Y])
    assert_read_or_refused(tmp_path / "d.npy", tmp_path / "d.npy", [port(2)])


@pytest.mark.parametrize("suffix", ["png", "jpg", "bmp", "gif"])
def test_images(tmp_path, suffix):
    path = tmp_path / "cats" / f"one.{suffix}"
    path.parent.mkdir()
    Image.fromarray(np.arange(48, dtype=np.uint8).reshape(4, 4, 3)).save(path)
    assert_read_or_refused(path, tmp_path, [port(2, 2, 3)], count=10)


@pytest.mark.parametrize("compression", [None, "GZIP", "SNAPPY"])
def test_saved_datasets(tmp_path, compression):
    tf.data.Dataset.from_tensor_slices((X, Y)).save(str(tmp_path), compression)
    for path in sorted(tmp_path.rglob("*.snapshot" if compression else "*")):
        if path.is_file():
            assert_read_or_refused(path, tmp_path, [port(2)], count=3)


def test_functions(tmp_path):
    path = written(tmp_path, "def load():\n    return [[1, 2], [3, 4]], [0, 1]\n", "source.py")
    assert_read_or_refused(path, f"{path}:load", [port(2)], count=10)
