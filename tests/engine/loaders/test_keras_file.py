import importlib.util
import io
import shutil
import zipfile

import h5py
import keras as keras3
import numpy as np
import pytest
import tf_keras

from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.engine.loaders.keras2_zip import modern_paths
from gradviz.engine.loaders.load import load_model
from gradviz.engine.ops.devices import place
from gradviz.engine.training.summary import summarise
from tests.engine.training.kit import SAMPLES, X, both_keras, saved, stack

SCALE = """
import {module} as keras

class Scale(keras.layers.Layer):
    def build(self, shape):
        self.factor = self.add_weight(name="factor", shape=(), initializer="ones")

    def call(self, x):
        return x * self.factor
"""


def load(path, **fields):
    return load_model(TrainOptions(model=str(path), **fields), place("cpu"))


@both_keras
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_each_container_gives_the_same_model_under_any_name(tmp_path, keras, name):
    inner = keras.Sequential([keras.layers.Dense(4, "tanh"), keras.layers.BatchNormalization()])
    model = stack(keras, inner, keras.layers.Dense(2), keras.layers.Dense(2))
    expected = model(X)
    loaded = load(shutil.move(saved(model, tmp_path, name), tmp_path / "renamed.bin"))
    assert loaded.keras is keras
    np.testing.assert_array_equal(loaded.model(X), expected)


def test_keras_2_12_archives_get_their_own_weights():
    model = load(SAMPLES / "k2_v3zip.keras").model
    with zipfile.ZipFile(SAMPLES / "k2_v3zip.keras") as archive:
        stored = h5py.File(io.BytesIO(archive.read("model.weights.h5")))["_layer_checkpoint_dependencies"]
    np.testing.assert_array_equal(model.get_layer("hidden").kernel, stored["dense/vars/0"])
    np.testing.assert_array_equal(model.get_layer("out").kernel, stored["dense_2/vars/0"])


def test_old_layer_numbers_are_closed_up_in_numeric_order():
    old = "_layer_checkpoint_dependencies"
    paths = [
        (old, "dense_10"),
        (old, "dense"),
        (old, "dense_2"),
        (old, "sequential_2", old, "conv2d_2", "vars"),
    ]
    assert ["/".join(path) for path in modern_paths(paths).values()] == [
        "layers/dense_2",
        "layers/dense",
        "layers/dense_1",
        "layers/sequential/layers/conv2d/vars",
    ]


def test_an_archive_from_windows_loads(tmp_path):
    model = stack(tf_keras, tf_keras.layers.Dense(4), tf_keras.layers.Dense(2))
    expected = model(X)
    with zipfile.ZipFile(saved(model, tmp_path)) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    weights = io.BytesIO(members["model.weights.h5"])
    with h5py.File(weights, "r+") as file:
        for layer in list(file.get("layers", ())):
            file.move(f"layers/{layer}", f"layers\\{layer}")
    with zipfile.ZipFile(tmp_path / "windows.keras", "w") as archive:
        for name, content in (members | {"model.weights.h5": weights.getvalue()}).items():
            archive.writestr(name, content)
    np.testing.assert_array_equal(load(tmp_path / "windows.keras").model(X), expected)


@both_keras
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_a_lambda_runs_only_with_trust(tmp_path, capsys, keras, name):
    layer = keras.layers.Lambda(lambda x: print("it ran") or x * 2, output_shape=(3,), name="twice")
    path = saved(stack(keras, layer), tmp_path, name)
    capsys.readouterr()
    with pytest.raises(InputError, match=r"Lambda bytecode in 'twice'.*--trust"):
        load(path)
    assert "it ran" not in capsys.readouterr().out
    np.testing.assert_array_equal(load(path, trust=True).model(X), 2 * X)


@both_keras
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_custom_layers_come_from_code(tmp_path, keras, name):
    source, namespace = SCALE.format(module=keras.__name__), {"__name__": "__main__"}
    exec(source, namespace)
    model = stack(keras, namespace["Scale"](name="scale"))
    model.set_weights([np.array(3.0)])
    path = saved(model, tmp_path, name)
    with pytest.raises(InputError, match=r"not part of Keras: Scale\. Pass a --code"):
        load(path)
    code = tmp_path / "layers.py"
    code.write_text(source)
    np.testing.assert_array_equal(load(path, code=str(code)).model(X), 3 * X)


@pytest.mark.parametrize(
    ("source", "mentions"),
    [
        (SCALE.format(module="keras"), "import tf_keras as keras"),
        ("1 / 0", "division by zero"),
        ("def", "syntax"),
    ],
    ids=["other Keras", "raises", "syntax"],
)
def test_bad_code_gets_a_message(tmp_path, source, mentions):
    (tmp_path / "layers.py").write_text(source)
    with pytest.raises(InputError, match=mentions):
        load(SAMPLES / "k2_lstm.h5", code=str(tmp_path / "layers.py"))


def test_without_tf_keras_the_install_command_avoids_our_name_on_pypi(monkeypatch):
    find_spec = importlib.util.find_spec
    monkeypatch.setattr(
        importlib.util, "find_spec", lambda name: None if name == "tf_keras" else find_spec(name)
    )
    with pytest.raises(InputError, match=r"pip install .*(\[keras2\]|tf_keras==)") as caught:
        load(SAMPLES / "k2_lstm.h5")
    assert '"gradviz[' not in str(caught.value)


def test_a_custom_loss_or_metric_does_not_stop_a_look_at_the_model(tmp_path):
    def my_loss(y_true, y_pred):
        return keras3.ops.abs(y_true - y_pred)

    model = stack(keras3, keras3.layers.Dense(1, name="line"))
    model.compile(keras3.optimizers.SGD(0.25, clipnorm=2), my_loss, metrics=[my_loss])
    summary = summarise(TrainOptions(model=saved(model, tmp_path)))
    assert [variable.name for variable in summary.variables] == ["line/kernel", "line/bias"]
    assert (summary.defaults.optimizer, summary.defaults.learning_rate) == ("sgd", 0.25)
    assert (summary.defaults.clip_kind, summary.defaults.clip_bound) == ("norm", 2)
    assert "my_loss" in summary.notes[0] and "--code" in summary.notes[0]
