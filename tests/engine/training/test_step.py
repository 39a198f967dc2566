"""The step itself, without the hooks. Expected weights come from NumPy."""

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from tests.engine.training.kit import (
    KERNEL,
    X,
    Y,
    both_keras,
    linear_files,
    linear_gradients,
    make_plan,
    npz,
    saved,
    stack,
    weights_after,
)


def assert_stepped(weights, kernel_gradient, bias_gradient, rtol=1e-5):
    np.testing.assert_allclose(weights["line/kernel"], KERNEL - 0.1 * kernel_gradient, rtol=rtol)
    np.testing.assert_allclose(weights["line/bias"], -0.1 * bias_gradient, rtol=rtol)


@both_keras
@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_the_stored_loss_optimizer_clipping_and_regularizer_are_used(tmp_path, keras, name):
    optimizer = keras.optimizers.SGD(0.1, clipvalue=2)
    files = linear_files(keras, tmp_path, name, optimizer, kernel_regularizer=keras.regularizers.L2(0.5))
    kernel, bias = linear_gradients()
    assert np.abs(kernel + KERNEL).max() > 2
    assert_stepped(weights_after(make_plan(tmp_path, **files)), np.clip(kernel + KERNEL, -2, 2), bias)


@both_keras
@pytest.mark.parametrize("kind", ["value", "norm", "global_norm", None])
def test_clipping_replaces_the_stored_one(tmp_path, keras, kind):
    files = linear_files(keras, tmp_path, optimizer=keras.optimizers.SGD(0.1, clipnorm=0.001))
    gradients = linear_gradients()
    norms = [np.linalg.norm(gradient) for gradient in gradients]
    expected = {
        "value": [np.clip(gradient, -0.5, 0.5) for gradient in gradients],
        "norm": [gradient * min(1, 0.5 / norm) for gradient, norm in zip(gradients, norms, strict=True)],
        "global_norm": [gradient * 0.5 / np.hypot(*norms) for gradient in gradients],
        None: gradients,
    }
    plan = make_plan(tmp_path, **files, clip_kind=kind, clip_bound=kind and 0.5, no_clip=kind is None)
    assert_stepped(weights_after(plan), *expected[kind])


@pytest.mark.parametrize(("staircase", "rates"), [(False, [0.2, 0.1, 0.05]), (True, [0.2, 0.2, 0.05])])
def test_the_rate_decays(tmp_path, staircase, rates):
    files = linear_files(keras3, tmp_path, optimizer="adam")
    decay = {"learning_rate": 0.2, "decay_rate": 0.25, "decay_steps": 2, "staircase": staircase}
    kernel, bias = KERNEL, 0
    for rate in rates:
        gradients = linear_gradients(kernel, bias)
        kernel, bias = kernel - rate * gradients[0], bias - rate * gradients[1]
    weights = weights_after(make_plan(tmp_path, **files, **decay, optimizer="SGD"), 3)
    np.testing.assert_allclose(weights["line/kernel"], kernel, rtol=1e-5)


@both_keras
def test_a_stored_schedule_is_kept(tmp_path, keras):
    schedule = keras.optimizers.schedules.PiecewiseConstantDecay([0], [0.1, 0.0])
    plan = make_plan(tmp_path, **linear_files(keras, tmp_path, "model.h5", keras.optimizers.SGD(schedule)))
    assert_stepped(weights_after(plan, 2), *linear_gradients())


def test_a_legacy_optimizer_keeps_its_decay(tmp_path):
    optimizer = tf_keras.optimizers.legacy.SGD(0.1, decay=1.0)
    weights = weights_after(make_plan(tmp_path, **linear_files(tf_keras, tmp_path, "model.h5", optimizer)), 2)
    kernel, bias = linear_gradients()
    expected = KERNEL - 0.1 * kernel - 0.05 * linear_gradients(KERNEL - 0.1 * kernel, -0.1 * bias)[0]
    np.testing.assert_allclose(weights["line/kernel"], expected, rtol=1e-5)


@pytest.mark.parametrize("selection", [{"select": "bias"}, {"variables": ["line/bias"], "select": "kernel"}])
def test_only_the_selection_is_trained(tmp_path, selection):
    plan = make_plan(tmp_path, **linear_files(keras3, tmp_path), **selection)
    assert_stepped(weights_after(plan), 0, linear_gradients()[1])


@both_keras
def test_xla_takes_the_same_step(tmp_path, keras):
    plan = make_plan(tmp_path, **linear_files(keras, tmp_path), xla=True)
    assert_stepped(weights_after(plan), *linear_gradients())


@both_keras
def test_loss_scaling_saves_gradients_that_float16_would_lose(tmp_path, keras):
    model = stack(keras, keras.layers.Dense(1, name="line", dtype="mixed_float16"))
    model.set_weights([KERNEL, np.zeros(1)])
    model.compile(optimizer=keras.optimizers.SGD(1e7), loss="mse", loss_weights=[1e-8])
    plan = make_plan(tmp_path, model=saved(model, tmp_path), data=npz(tmp_path, x=X, y=Y))
    assert any("loss scaling" in note for note in plan.notes)
    assert_stepped(weights_after(plan), *linear_gradients(), rtol=0.02)


@both_keras
@pytest.mark.parametrize("none_as_zero", [False, True])
def test_weight_decay_reaches_a_none_gradient_only_when_it_is_applied_as_zero(tmp_path, keras, none_as_zero):
    x = keras.Input((3,))
    outputs = [keras.layers.Dense(1, kernel_initializer="ones", name=name)(x) for name in ("used", "idle")]
    model = keras.Model(x, outputs)
    model.compile(optimizer=keras.optimizers.SGD(0.1, weight_decay=1.0), loss={"used": "mse"})
    plan = make_plan(tmp_path, model=saved(model, tmp_path), select="idle", none_as_zero=none_as_zero)
    np.testing.assert_allclose(weights_after(plan)["idle/kernel"], 0.9 if none_as_zero else 1)


@both_keras
def test_a_step_is_the_one_that_fit_takes(tmp_path, keras):
    """With masks, sparse gradients, batch statistics, and several weighted outputs."""
    tokens, numbers = keras.Input((4,), dtype="int32", name="tokens"), keras.Input((3,), name="numbers")
    embedded = keras.layers.Embedding(5, 3, mask_zero=True)(tokens)
    tag = keras.layers.Dense(2, "softmax", name="tag")(embedded)
    price = keras.layers.Dense(1, name="price")(keras.layers.BatchNormalization()(numbers))
    model = keras.Model([tokens, numbers], [tag, price])
    losses = ["sparse_categorical_crossentropy", keras.losses.Huber(0.3)]
    model.compile(optimizer=keras.optimizers.SGD(0.1, 0.9), loss=losses, loss_weights=[2.0, 0.5])
    words = np.random.default_rng(0).integers(5, size=(8, 4))
    data = npz(tmp_path, price=Y, tag=words % 2, numbers=X, tokens=words)
    path = saved(model, tmp_path)
    model.fit([words, X], [words % 2, Y], batch_size=4, shuffle=False, verbose=0)
    plan = make_plan(tmp_path, model=path, data=data, batch_size=4, shuffle=False)
    weights_after(plan, 2)
    for found, expected in zip(plan.loaded.model.get_weights(), model.get_weights(), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-6)


def test_the_seed_fixes_data_order_and_dropout(tmp_path):
    path = saved(stack(keras3, keras3.layers.Dropout(0.5), keras3.layers.Dense(1, name="line")), tmp_path)
    first, again, other = (weights_after(make_plan(tmp_path, model=path, seed=seed), 2) for seed in (1, 1, 2))
    assert (first["line/kernel"] == again["line/kernel"]).all()
    assert (first["line/kernel"] != other["line/kernel"]).any()


@both_keras
@pytest.mark.parametrize("name", ["trained.keras", "trained.h5"])
def test_a_saved_model_reloads_in_keras_and_trains_on(tmp_path, keras, name):
    files = linear_files(keras, tmp_path)
    plan = make_plan(tmp_path, **files, select="bias", optimizer="rmsprop", loss="mae")
    weights = weights_after(plan)
    plan.save(tmp_path / name)
    reloaded = keras.models.load_model(str(tmp_path / name))
    np.testing.assert_array_equal(reloaded.get_weights()[1], weights["line/bias"])
    settings = make_plan(tmp_path, model=str(tmp_path / name)).settings()
    assert (settings["Loss"], settings["Optimizer"]) == ("mean_absolute_error", "rmsprop")


@pytest.mark.gpu
@pytest.mark.skipif(not tf.config.list_physical_devices("GPU"), reason="needs a GPU")
@pytest.mark.parametrize(("device", "used"), [("auto", "GPU:0"), ("gpu:0", "GPU:0"), ("cpu", "CPU")])
def test_the_weights_lie_on_the_chosen_device(tmp_path, device, used):
    plan = make_plan(tmp_path, **linear_files(keras3, tmp_path), device=device)
    assert plan.placement.device.name == used
    assert all(used in weight.value.device for _, weight in plan.variables)
    assert_stepped(weights_after(plan), *linear_gradients(), rtol=1e-2)  # TensorFloat-32 is coarse.
