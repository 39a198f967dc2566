import io
import pickle
import zipfile

import h5py
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradviz.core.errors import InputError
from gradviz.engine.loaders.containers import read_contents
from gradviz.engine.loaders.formats import Container, identify
from tests.engine.training.kit import SAMPLES


def read(path):
    return read_contents(path, identify(path))


def zipped(**members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def test_the_content_counts_and_not_the_suffix():
    assert identify(SAMPLES / "k2_really_h5.keras") is Container.HDF5
    assert identify(SAMPLES / "k2_v3zip.keras") is Container.KERAS_ZIP
    assert read(SAMPLES / "k2_v3zip.keras").major_version == 2
    assert read(SAMPLES / "k3_multi_io.keras").major_version == 3


@pytest.mark.parametrize(
    ("name", "content", "mentions"),
    [
        ("m.keras", b"", "is empty"),
        ("m.keras", b"hello", "not a model file"),
        ("m.h5", b"\x1c\0\0\0TFL3", "TFLite"),
        ("m.h5", pickle.dumps({}), "pickle"),
        ("m.h5", b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        ("m.h5", b"<!DOCTYPE html>", "web page"),
        ("m.keras", zipped(**{"archive/data.pkl": ""}), "PyTorch"),
        ("m.keras", zipped(**{"x.npy": ""}), "--data"),
        ("m.keras", zipped(**{"config.json": "{}", "model.weights.npz": ""}), "no model.weights.h5"),
        ("m.keras", zipped(**{"config.json": "{}", "assets/../../up": ""}), "outside the archive"),
        ("m.keras", (SAMPLES / "k2_v3zip.keras").read_bytes()[:9000], "truncated"),
        ("m.h5", (SAMPLES / "k2_lstm.h5").read_bytes()[:9000], "truncated"),
        ("m.h5", (SAMPLES / "k2_weights_only.h5").read_bytes(), "no architecture"),
        ("ckpt.index", b"\0" * 40 + bytes.fromhex("57fb808b247547db"), "no graph"),
        ("train.py", b"import keras", "gradviz run"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_refused_as_what_they_are(tmp_path, name, content, mentions):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=mentions):
        read(tmp_path / name)


def test_missing_files_and_folders_are_refused(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        identify(tmp_path / "gone.keras")
    with pytest.raises(InputError, match="is a folder"):
        identify(tmp_path)


@pytest.mark.parametrize("kind", ["link", "storage", "virtual"])
@pytest.mark.parametrize("in_zip", [False, True])
def test_hdf5_that_leads_to_another_file_is_refused(tmp_path, kind, in_zip):
    path, other = tmp_path / "m.h5", str(tmp_path / "other.h5")
    with h5py.File(path, "w") as file:
        file.attrs["model_config"] = "{}"
        group = file.create_group("layers/dense")
        if kind == "link":
            group["kernel"] = h5py.ExternalLink(other, "/x")
        elif kind == "storage":
            group.create_dataset("kernel", (4,), np.uint8, external=[(other, 0, 4)])
        else:
            layout = h5py.VirtualLayout((4,), np.uint8)
            layout[:] = h5py.VirtualSource(other, "x", (4,))
            group.create_virtual_dataset("kernel", layout)
    if in_zip:
        path.write_bytes(zipped(**{"config.json": "{}", "model.weights.h5": path.read_bytes()}))
    with pytest.raises(InputError, match="'layers/dense/kernel' is an external link"):
        read(path)


@given(name=st.sampled_from(["k2_lstm.h5", "k3_multi_io.keras"]), share=st.floats(0, 0.9))
def test_a_file_cut_anywhere_gets_a_message(tmp_path_factory, name, share):
    content = (SAMPLES / name).read_bytes()
    path = tmp_path_factory.mktemp("cut") / name
    path.write_bytes(content[: int(share * len(content))])
    with pytest.raises(InputError, match=name):
        read(path)
