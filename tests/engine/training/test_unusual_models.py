"""Models whose inputs cannot simply be made up, or whose update is not one optimizer's."""

import keras
import numpy as np
import pytest
import tensorflow as tf

import gradviz
from gradviz.core.errors import InputError
from tests.engine.loaders.graphs import close_to, frozen, norm, v1
from tests.engine.training.kit import X, Y, make_plan, npz, saved, stack, train, weights_after

layers, optimizers = keras.layers, keras.optimizers
CHOOSER = """
import keras
slow, quick = keras.optimizers.SGD(0.1), keras.optimizers.Adam(0.01, clipnorm=0.125)
def choose(variable):
    return quick if "first" in variable.path else slow
"""


@pytest.mark.parametrize(("shape", "samples"), [((), 1600), (None, -1)])
def test_a_tensor_behind_a_sound_file_is_fed_itself(tmp_path, shape, samples):
    kernel = np.random.default_rng(0).normal(size=(8 * 40, 1)).astype("f")
    with frozen(tmp_path) as path:
        sound, rate = tf.audio.decode_wav(v1.placeholder(tf.string, shape, "wav"), 1, samples)
        spectrogram = tf.raw_ops.AudioSpectrogram(input=sound, window_size=480, stride=160)
        mfcc = tf.raw_ops.Mfcc(
            spectrogram=spectrogram, sample_rate=rate, dct_coefficient_count=40, name="Mfcc"
        )
        tf.reshape(mfcc, (-1, len(kernel))) @ kernel
    run, notes = train(tmp_path, model=path, wrt=["Mfcc:0"])
    assert norm(run, "Mfcc") == close_to(kernel) and "Feeding Mfcc directly" in notes
    run, _ = train(tmp_path, model=path, wrt=["Mfcc[3]"], data=npz(tmp_path, Mfcc=np.ones((1, 8, 40))))
    assert norm(run, "Mfcc[3]") == close_to(kernel[3::40])


def test_an_open_length_grows_until_something_is_left_of_it(tmp_path):
    def cropped(layer):
        return saved(
            stack(keras, layer, layers.GlobalAveragePooling1D(), layers.Dense(1), shape=(None, 2)), tmp_path
        )

    run, notes = train(tmp_path, model=cropped(layers.Cropping1D(5000)), batch_size=2)
    assert "using 16000×2" in notes and not run.findings
    with pytest.raises(InputError, match=r"from 32 to 65,536, fits. Pass examples with --data"):
        make_plan(tmp_path, model=cropped(layers.Cropping1D(50_000)), overwrite=True)


def test_a_slice_that_leaves_nothing_does_not_count_as_fitting(tmp_path):
    given = keras.Input((None, 2))
    model = keras.Model(given, layers.Dense(1)(keras.ops.mean(given[:, 300:], axis=1)))
    assert make_plan(tmp_path, model=saved(model, tmp_path)).task.ports[0].shape == (512, 2)
    with frozen(tmp_path) as path:
        tf.reduce_mean(v1.placeholder(tf.float32, (None, None, 2))[:, 300:], axis=1)
    assert make_plan(tmp_path, model=path).task.ports[0].shape == (512, 2)


def two_layers():
    keras.utils.set_random_seed(0)
    return stack(keras, layers.Dense(4, name="first"), layers.Dense(1, name="last"))


def assert_trains_as_fit(tmp_path, model, **fields):
    fields |= {"model": saved(model, tmp_path), "data": npz(tmp_path, x=X, y=Y), "shuffle": False}
    plan = make_plan(tmp_path, **fields)
    with gradviz.watch(str(tmp_path / "fit.gradviz")) as watched:
        model.fit(X, Y, epochs=3, shuffle=False, verbose=0)
    for found, expected in zip(weights_after(plan, 3).values(), model.get_weights(), strict=True):
        np.testing.assert_allclose(found, expected, rtol=1e-4, atol=1e-6)
    return fields, watched


@pytest.mark.skipif(not hasattr(optimizers, "MultiOptimizer"), reason="an older Keras")
@pytest.mark.parametrize("by_function", [False, True])
def test_each_part_of_a_multi_optimizer_updates_its_own_variables(tmp_path, by_function):
    model, code = two_layers(), {}
    exec(CHOOSER, code)
    (tmp_path / "own.py").write_text(CHOOSER)
    by_pattern = optimizers.OptimizerMap(code["slow"], {".*first/.*": code["quick"]})
    model.compile(optimizers.MultiOptimizer(code["choose"] if by_function else by_pattern), "mse")
    fields, _ = assert_trains_as_fit(tmp_path, model, code=str(tmp_path / "own.py"))

    run, _ = train(tmp_path, select="kernel", learning_rate=0.5, save=str(tmp_path / "after.keras"), **fields)
    assert run.series("first/kernel", "applied_norm")[0] == pytest.approx(0.125)
    assert run.series("last/kernel", "update_norm")[0] == close_to(0.5 * norm(run, "last/kernel"))
    again = make_plan(tmp_path, model=str(tmp_path / "after.keras"), overwrite=True)
    assert again.settings()["Learning rate"] == "0.5" and "norm 0.125" in again.settings()["Clipping"]
    exec(again.tuning().code, code := {"model": model})
    assert {type(part) for part in code["optimizer"].optimizers} == {optimizers.SGD, optimizers.Adam}
    assert make_plan(tmp_path, optimizer="lion", overwrite=True, **fields).settings()["Optimizer"] == "lion"


@pytest.mark.skipif(not hasattr(optimizers, "MultiOptimizer"), reason="an older Keras")
def test_a_multi_optimizer_under_loss_scaling_goes_on_without_one_parts_gradients(tmp_path):
    given = keras.Input(X.shape[1:])
    cut = keras.ops.stop_gradient(layers.Dense(3, name="first", dtype="mixed_float16")(given))
    model = keras.Model(given, layers.Dense(1, name="last")(cut))
    parts = optimizers.OptimizerMap(optimizers.SGD(0.125), {".*first/.*": optimizers.Adam()})
    model.compile(optimizers.MultiOptimizer(parts), "mse", auto_scale_loss=False)
    run, _ = train(tmp_path, model=saved(model, tmp_path), data=npz(tmp_path, x=X, y=Y))
    assert [finding.cause for finding in run.findings] == ["stop_gradient"]
    assert run.series("last/kernel", "update_norm")[0] == close_to(0.125 * norm(run, "last/kernel"))


def test_the_scales_of_float8_are_kept_up_but_not_recorded(tmp_path):
    model = two_layers()
    model.quantize("float8")
    model.compile("sgd", "mse")
    fields, watched = assert_trains_as_fit(tmp_path, model)
    weights = ["first/kernel", "first/bias", "last/kernel", "last/bias"]
    for run in (watched, train(tmp_path, wrt=["in"], select=".", **fields)[0]):
        assert [one.name for one in run.variables if one.trainable] == weights
        assert all(norm(run, name) > 0 for name in weights) and not run.findings
        with pytest.raises(InputError, match="inputs_scale"):
            run.series("first/inputs_scale", "grad_norm")
    assert norm(run, "in") > 0
