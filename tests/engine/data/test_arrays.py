import io
import zipfile

import numpy as np
import pytest

from gradviz.core import limits
from gradviz.core.errors import InputError
from gradviz.engine.model.ports import Output
from tests.engine.data.kit import fed, port, written

X, Y = np.arange(12.0).reshape(6, 2), np.arange(6) % 3


def test_an_npz_may_hold_text_labels_and_constants(tmp_path):
    np.savez(tmp_path / "d.npz", image=X, keep=0.5, kind=np.array([b"c", b"a", b"b"] * 2))
    ports = [port(2, name="image"), port(name="keep")]
    feed, source = fed(tmp_path / "d.npz", ports, target="kind", batch_size=2)
    inputs, targets = source.batch(1)
    assert (inputs[0].tolist(), inputs[1].tolist(), targets[0].tolist()) == ([[4, 5], [6, 7]], 0.5, [1, 2])
    assert feed.preview().rows[:2] == (("0, 1", "0.5", "c"), ("2, 3", "", "a"))


def test_an_npy_is_inputs_or_a_table_or_named_fields(tmp_path):
    np.save(tmp_path / "x.npy", X)
    np.save(tmp_path / "table.npy", np.c_[X, Y])
    np.save(tmp_path / "fields.npy", np.array(list(zip(X, Y, strict=True)), [("x", "f4", 2), ("y", "i4")]))
    for name in ("table.npy", "fields.npy"):
        assert [one[0].tolist() for one in fed(tmp_path / name, [port(2)])[1].batch(0)] == [
            X.tolist(),
            list(Y),
        ]
    autoencoder = fed(tmp_path / "x.npy", [port(2)], [Output("out", (2,))], "values")[1]
    np.testing.assert_array_equal(autoencoder.batch(0).targets[0], X)
    with pytest.raises(InputError, match=r"no target .* np\.savez"):
        fed(tmp_path / "x.npy", [port(2)])


@pytest.mark.parametrize(
    ("shape", "kind", "mentions"),
    [
        ((10**12,), "<f4", "limit"),
        ((10**12, 0), "<f4", "limit"),
        ((10**9,), "<f8", "cut short"),
        ((10**9,), "|S0", "cut short"),
        ((1,), "|O", "never loaded"),
    ],
)
def test_a_header_is_judged_before_the_array_is_read(tmp_path, shape, kind, mentions):
    header = io.BytesIO()
    np.lib.format.write_array_header_1_0(header, {"descr": kind, "fortran_order": False, "shape": shape})
    with zipfile.ZipFile(tmp_path / "d.npz", "w") as archive:
        archive.writestr("x.npy", header.getvalue())
    for path in (tmp_path / "d.npz", written(tmp_path, header.getvalue(), "d.npy")):
        with pytest.raises(InputError, match=mentions):
            fed(path, [port(2)])


def test_an_archive_that_expands_hugely_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "FREELY_EXPANDED_BYTES", 1000)
    np.savez_compressed(tmp_path / "d.npz", x=np.zeros(10**6))
    with pytest.raises(InputError, match="would unpack to 8,000,128 bytes"):
        fed(tmp_path / "d.npz", [port(2)])


@pytest.mark.parametrize(
    ("name", "mentions"),
    [("d.pkl", "never loaded"), ("d.numbers", "as .xlsx or .csv"), ("d.py", "Name the"), ("d", "takes")],
)
def test_other_files_are_told_what_to_do(tmp_path, name, mentions):
    with pytest.raises(InputError, match=mentions):
        fed(written(tmp_path, "", name), [port(2)])
