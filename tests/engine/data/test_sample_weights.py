"""Sample weights count as they do in `fit`."""

import numpy as np
import pytest
import tensorflow as tf

from gradviz.core.errors import InputError
from tests.engine.training.kit import (
    KERNEL,
    X,
    Y,
    both_keras,
    linear_files,
    make_plan,
    npz,
    saved,
    train,
    weights_after,
)

W = np.array([0, 3, 1, 0, 2, 1, 0.5, 0], np.float32)
LOAD = """
import tensorflow as tf
from tests.engine.data.test_sample_weights import W, X, Y

def load():
    return {}
"""


def function(folder, value):
    (path := folder / "weighted.py").write_text(LOAD.format(value))
    return f"{path}:load"


@both_keras
@pytest.mark.parametrize(
    ("value", "weights"),
    [
        ("X, (Y, -Y), W", [W, W]),
        ("X, (Y, -Y), (W, W[::-1])", [W, W[::-1]]),
        ("tf.data.Dataset.from_tensor_slices((X, (Y, -Y), {'b': W, 'a': 2 * W})).batch(3)", [2 * W, W]),
    ],
)
def test_a_step_is_the_one_that_keras_takes(tmp_path, keras, value, weights):
    start = keras.Input((3,))
    model = keras.Model(start, [keras.layers.Dense(1, name=name)(start) for name in "ab"])
    model.compile(keras.optimizers.SGD(0.1), ["mse", "mae"])
    plan = make_plan(tmp_path, model=saved(model, tmp_path), data=function(tmp_path, value), batch_size=8)
    model.train_on_batch(X, [Y, -Y], sample_weight=weights)
    after = weights_after(plan)
    for name in "ab":
        np.testing.assert_allclose(after[f"{name}/kernel"], model.get_layer(name).kernel, atol=1e-5)
    assert "Not used" not in " ".join(plan.notes)


def test_a_stored_graph_takes_them_with_a_keras_loss(tmp_path):
    module = tf.Module()
    module.kernel = tf.Variable(KERNEL, name="kernel")
    call = tf.function(lambda x: x @ module.kernel, input_signature=[tf.TensorSpec((None, 3))])
    tf.saved_model.save(module, str(tmp_path / "model"), call)
    run, _ = train(tmp_path, model=str(tmp_path / "model"), data=npz(tmp_path, x=X, y=Y, sample_weight=W))
    assert run.series(None, "loss")[0] == pytest.approx(np.mean(W * (X @ KERNEL - Y)[:, 0] ** 2))


@both_keras
def test_weights_of_another_length_are_refused(tmp_path, keras):
    fields = linear_files(keras, tmp_path) | {"data": npz(tmp_path, x=X, y=Y, sample_weight=W[:3])}
    with pytest.raises(InputError, match="'sample_weight' has 3"):
        make_plan(tmp_path, **fields)
