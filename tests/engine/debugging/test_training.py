"""The debugger on real trainings: on a tape with both Keras versions, and in a Session."""

import keras as keras3
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

import gradviz
from gradviz.core.breakpoints import Breakpoint
from gradviz.core.statistics import APPLIED_NORM, CLIPPED_FRACTION, GRAD_NORM, LEARNING_RATE, LOSS
from gradviz.messages.replies import (
    Finished,
    Found,
    ModelSaved,
    RequestRefused,
    Tuned,
    UnsavedChanged,
)
from gradviz.messages.requests import (
    ChangeSettings,
    GoOn,
    SaveModel,
)
from gradviz.recording.lineage import Parent, parent_of
from gradviz.recording.reader import Recording
from tests.engine.debugging.driving import Debugged, size
from tests.engine.loaders.graphs import checkpoint, v1
from tests.engine.training.kit import (
    KERNEL,
    SAMPLES,
    X,
    Y,
    linear_files,
    linear_gradients,
    npz,
    saved,
    stack,
    train,
)

BAD_STEP = 3
NAN, STEP = Breakpoint("non_finite"), lambda number: Breakpoint("step", number)


def normalised(keras, folder, dropout=0.5):
    layers = keras.layers
    model = stack(
        keras,
        layers.BatchNormalization(name="norm", momentum=0.5),
        layers.Dense(4, name="hidden"),
        layers.Dropout(dropout, name="drop"),
        layers.Dense(1, name="line"),
    )
    model.compile(keras.optimizers.Adam(0.01), "mse")
    return saved(model, folder)


def normalised_graph(folder, dropout=0.5):
    with checkpoint(folder) as path:
        x, y = v1.placeholder(tf.float32, (None, 3), "x"), v1.placeholder(tf.float32, (None, 1), "y")
        mean = v1.Variable(np.zeros(3, "f"), False, name="norm/moving_mean", use_resource=False)
        v1.add_to_collection("update_ops", mean.assign((mean + tf.reduce_mean(x, 0)) / 2))
        first = np.random.default_rng(0).normal(size=(3, 4)).astype("f")
        hidden = tf.matmul(x, v1.Variable(first, name="hidden/kernel", use_resource=False), name="hidden/out")
        if dropout:
            hidden = tf.multiply(hidden, tf.floor(tf.random.uniform(tf.shape(hidden)) + dropout), name="drop")
        line = tf.matmul(hidden, v1.Variable(np.ones((4, 1), "f"), name="line/kernel"), name="line/out")
        v1.train.AdamOptimizer(0.01).minimize(tf.reduce_mean((line - y) ** 2))
    return path


def linear_graph(folder):
    with checkpoint(folder) as path:
        x, y = v1.placeholder(tf.float32, (None, 3), "x"), v1.placeholder(tf.float32, (None, 1), "y")
        kernel = v1.Variable(KERNEL, name="line/kernel", use_resource=False)
        loss = tf.reduce_mean((x @ kernel + v1.Variable([0.0], name="line/bias") - y) ** 2, name="loss")
        v1.train.GradientDescentOptimizer(0.1).minimize(loss)
    return {"model": path, "data": npz(folder, x=X, y=Y), "batch_size": len(X)}


def make(kind, folder, **fields):
    if kind == "session":
        return normalised_graph(folder, **fields)
    return normalised(keras3 if kind == "keras3" else tf_keras, folder, **fields)


def examples(folder, spoiled=False):
    random = np.random.default_rng(3)
    x, y = random.normal(size=(80, 3)).astype("f"), random.normal(size=(80, 1)).astype("f")
    x[BAD_STEP * 8, 0] = np.inf if spoiled else 0
    return x, y, {"data": npz(folder, x=x, y=y), "batch_size": 8}


@pytest.mark.parametrize("kind", ["keras3", "tf_keras", "session"])
def test_a_nan_stops_before_its_update_and_each_step_can_be_looked_inside(tmp_path, kind):
    x, y, data = examples(tmp_path, spoiled=True)
    save = str(tmp_path / ("after" if kind == "session" else "after.keras"))
    with Debugged(tmp_path, NAN, STEP(BAD_STEP - 1), model=make(kind, tmp_path), save=save, **data) as run:
        assert run.pause().step == BAD_STEP - 1
        rows = slice(BAD_STEP * 8 - 8, BAD_STEP * 8)
        inputs, targets = run.look("batch", wants_names=True).names
        assert np.array_equal(run.array("batch", inputs), x[rows])
        for name, norms in run.series(GRAD_NORM).items():  # With the very dropout mask of the step.
            assert size(run.array("gradient", name)) == pytest.approx(norms[-1], rel=1e-4, abs=1e-6)
        answer = run.look("activation", "line")
        assert ("other random numbers" in answer.note) == (kind == "tf_keras")
        if kind != "tf_keras":
            assert np.mean((answer.cells.T - y[rows]) ** 2) == pytest.approx(run.series(LOSS)[-1], rel=1e-5)
            by_line = run.array("activation_gradient", "line")
            np.testing.assert_allclose(by_line, (answer.cells.T - y[rows]) / 4, rtol=1e-5)
        assert np.array_equal(run.array("batch", targets), y[rows])
        kernel = run.array("weights", "line/kernel") + run.array("update", "line/kernel")
        assert bool(run.history.caveats) == (kind != "keras3")

        run.go_on(NAN)
        pause = run.pause()
        assert (pause.step, pause.held) == (BAD_STEP, True) and "NaN or Inf" in pause.reason
        assert run.look("gradient", "hidden/kernel").totals["non_finite"] > 0
        assert run.look("update", "norm/moving_mean").totals["non_finite"] == 1
        run.control.stop()
        run.until(Finished)
    if kind == "session":
        read = tf.train.load_checkpoint(f"{save}/model.ckpt-7").get_tensor
        mean, saved_kernel = read("norm/moving_mean"), read("line/kernel")
    else:
        model = (keras3 if kind == "keras3" else tf_keras).models.load_model(save)
        mean, saved_kernel = (
            model.get_layer("norm").get_weights()[2],
            model.get_layer("line").get_weights()[0],
        )
    np.testing.assert_allclose(mean, [1 / 8, 1 / 4, 1 / 2] @ x[:24].reshape(3, 8, 3).mean(1), rtol=1e-4)
    np.testing.assert_array_equal(saved_kernel, kernel.astype("f"))
    recorded = gradviz.open(run.paths[0])
    assert [one.first_step for one in recorded.findings if one.kind == "non_finite"] == [BAD_STEP]
    assert [step for step, _ in run.events("break")] == [BAD_STEP - 1, BAD_STEP]


@pytest.mark.parametrize("kind", ["keras3", "tf_keras", "session"])
def test_debugging_changes_no_number_and_a_branch_repeats_them(tmp_path, kind):
    model, (*_, data) = make(kind, tmp_path, dropout=0.5 * (kind == "keras3")), examples(tmp_path)
    with Debugged(tmp_path, NAN, STEP(13), model=model, steps=24, **data) as run:
        assert run.pause().step == 13 and not run.history.caveats
        assert not run.look("activation_gradient").problem and not run.look("gradient").problem
        run.go_on()
        run.until(Finished)
        run.rewind(13)
        run.go_on()
        run.until(Finished)
        run.rewind(0)
        run.go_on()
        run.until(Finished)
    broken_into, branch, untouched = (run.series(GRAD_NORM, number) for number in range(3))
    for name, norms in untouched.items():
        assert len(norms) == 24
        np.testing.assert_array_equal(broken_into[name], norms)
        # The probe sums in float64 on sampled steps, and a branch samples by its own count.
        np.testing.assert_allclose(branch[name], norms[13:], rtol=1e-6)
    np.testing.assert_array_equal(run.series(LOSS, 1), run.series(LOSS, 2)[13:])
    with Recording(run.paths[1]) as recording:
        assert parent_of(recording) == Parent(run.paths[0], 13)


@pytest.mark.parametrize("kind", ["keras3", "session"])
def test_a_change_takes_the_held_step_again_and_its_code_does_the_same(tmp_path, kind):
    files = linear_graph(tmp_path) if kind == "session" else linear_files(keras3, tmp_path)
    kernel, bias = linear_gradients()
    bound = float(np.median(abs(kernel)) * 1.01)
    above = Breakpoint("norm_above", size(kernel) * 0.99, "kern", "text")
    decay = {"decay_rate": 0.5, "decay_steps": 1}
    with Debugged(tmp_path, Breakpoint("norm_above", 1e-9, "nothing"), above, **files, **decay) as run:
        pause = run.pause()
        assert (pause.step, pause.variables) == (0, ("line/kernel",))
        np.testing.assert_allclose(run.array("update", "line/bias"), -0.1 * bias, rtol=1e-5)
        run.ask(ChangeSettings({"variables": ["no such"]}))
        assert "no variable no such" in run.until(RequestRefused).message
        tuning = run.change(learning_rate=0.2, clip_kind="value", clip_bound=bound, variables=["line/kernel"])
        assert run.pause().held
        clipped = np.clip(kernel, -bound, bound)
        np.testing.assert_allclose(run.array("update", "line/kernel"), -0.2 * clipped, rtol=1e-5)
        assert run.look("gradient", "line/kernel").marks.ravel().tolist() == [*(abs(kernel.ravel()) > bound)]
        assert "not trained" in run.look("gradient", "line/bias").problem

        run.go_on(Breakpoint("clipped", 0.99), STEP(1))
        assert run.pause().step == 1
        second = run.array("weights", "line/kernel") + run.array("update", "line/kernel")
        run.control.breakpoints = ()
        run.control.step()
        assert not run.pause().held
        run.change(clip_kind=None, clip_bound=None, no_clip=True, variables=["line/bias"])
        run.go_on(Breakpoint("norm_below", 1e9))
        assert run.pause().variables == ("line/bias",)
    first = KERNEL - 0.2 * clipped
    np.testing.assert_allclose(
        second, first - 0.1 * linear_gradients(first)[0].clip(-bound, bound), rtol=1e-5
    )
    np.testing.assert_allclose(run.series(LEARNING_RATE), [0.2, 0.1, 0.05, 0.025], rtol=1e-6)
    assert run.series(CLIPPED_FRACTION)["line/kernel"][0] == pytest.approx(1 / 3)
    assert run.series(APPLIED_NORM)["line/kernel"][0] == pytest.approx(size(clipped), rel=1e-5)
    assert np.isnan(run.series(GRAD_NORM)["line/bias"]).tolist() == [True, True, True, False]
    (at_first, text), (at_last, _) = run.events("change")
    assert (at_first, at_last) == (0, 3) and "clipping none → value" in text and "froze line/bias" in text
    np.testing.assert_allclose(two_steps_of(tuning.code, kind, files["model"])[0], second, rtol=1e-5)
    assert two_steps_of(tuning.code, kind, files["model"])[1] == 0


def two_steps_of(code, kind, model):
    """Run copied code on the linear model, and return its kernel and bias."""
    if kind != "session":
        keras = keras3 if kind == "keras3" else tf_keras
        names = {"model": keras.models.load_model(model), "loss_function": keras.losses.MeanSquaredError()}
        exec(code, names)
        for _ in range(2):
            names["train_step"](X, Y)
        return names["model"].get_weights()
    with tf.Graph().as_default() as graph, v1.Session() as session:
        v1.train.import_meta_graph(model)
        exec(code, names := {"loss": graph.get_tensor_by_name("loss:0")})
        session.run(v1.global_variables_initializer())
        for _ in range(2):
            session.run(names["train_op"], {"x:0": X, "y:0": Y})
        return session.run(v1.trainable_variables())


@pytest.mark.parametrize("kind", ["tf_keras", "session"])
def test_a_change_keeps_the_optimizers_state(tmp_path, kind):
    """A bound that is never reached changes nothing, and neither does a branch that starts with it."""
    model, (*_, data) = make(kind, tmp_path, dropout=0), examples(tmp_path)
    with Debugged(tmp_path, STEP(4), model=model, steps=9, **data) as run:
        run.pause()
        run.go_on()
        run.until(Finished)
        run.change(clip_kind="value", clip_bound=1e6)
        run.rewind(0)
        run.go_on(STEP(4))
        run.pause()
        run.change(clip_kind="value", clip_bound=1e7)
        run.pause()
        run.go_on(STEP(8))
        run.pause()
        run.change(learning_rate=0.5)
        run.pause()
        run.go_on()
        run.until(Finished)
    np.testing.assert_allclose(run.series(LOSS, 1), run.series(LOSS, 0), rtol=1e-6)
    assert [step for step, _ in run.events("change")] == [0, 4, 8]
    np.testing.assert_allclose(run.series(LEARNING_RATE)[7:], [0.01, 0.5], rtol=1e-6)


def test_a_graph_with_loops_and_branches_of_tensorflow_1(tmp_path):
    files = {
        "model": str(SAMPLES / "tf1_checkpoint_rnn"),
        "data": str(SAMPLES / "tf1_checkpoint_rnn_batch.npz"),
    }
    with Debugged(tmp_path, STEP(1), steps=3, **files) as run:
        run.pause()
        name = "rnn/lstm_cell/kernel"
        assert size(run.array("gradient", name)) == pytest.approx(run.series(GRAD_NORM)[name][1], rel=1e-4)
        for name in run.look("activation", wants_names=True).names[::6]:
            assert not run.look("activation", name).problem
        assert run.look("activation_gradient", "dense").totals["norm"] > 0
        run.go_on()
        assert run.until(Finished).reason == "done"


def test_a_traced_finding_and_a_none_stop_the_run(tmp_path):
    with Debugged(tmp_path, Breakpoint("finding", 0, "^decoder"), example="disconnected") as run:
        pause = run.pause()
        assert pause.held and "get no gradient" in pause.reason
        assert "None" in run.look("gradient", "decoder/out/bias").problem
        run.go_on(Breakpoint("none", 0, "encoder"), Breakpoint("none", 0, "out/bias"))
        then = run.pause()
        assert (then.step, then.variables) == (pause.step + 1, ("decoder/out/bias",))


def test_a_trend_stops_the_run_when_it_is_found(tmp_path):
    with Debugged(tmp_path, Breakpoint("finding"), example="vanishing", steps=10**6) as run:
        pause = run.pause()
        with Recording(run.paths[0]) as recording:
            assert recording.steps == pause.step + 1
            assert run.latest[Found].finding.message in pause.reason


def test_a_step_that_loss_scaling_skips_is_no_nan(tmp_path):
    files = linear_files(keras3, tmp_path, dtype="mixed_float16") | {"data": npz(tmp_path, x=X, y=Y + 30)}
    with Debugged(
        tmp_path, NAN, Breakpoint("norm_above", 1e3), Breakpoint("norm_below", 1e3), **files
    ) as run:
        pause = run.pause()
        assert pause.step > 0 and "below" in pause.reason
        assert not np.isfinite(run.series(GRAD_NORM)["line/kernel"][0])
        np.testing.assert_allclose(
            run.array("gradient", "line/kernel"), linear_gradients(bias=-30)[0], rtol=0.01
        )
        by_line = run.array("activation_gradient", "line")
        np.testing.assert_allclose(by_line, (X @ KERNEL - Y - 30) / 4, rtol=0.01, atol=1e-3)


@pytest.mark.parametrize("kind", ["keras3", "tf_keras", "session"])
def test_going_on_after_the_end_or_a_save_gives_the_numbers_of_one_long_run(tmp_path, kind):
    model, (*_, data) = make(kind, tmp_path, dropout=0.5 * (kind == "keras3")), examples(tmp_path)
    whole, _ = train(tmp_path, model=model, steps=14, shuffle=True, **data)
    fields = {"out": str(tmp_path / "part.gradviz"), "shuffle": True, "steps": 7, **data}
    with Debugged(tmp_path, model=model, **fields) as run:
        run.until(Finished)
        assert run.latest[UnsavedChanged].is_unsaved
        run.control.reset(paused=True)
        run.control.breakpoints = (STEP(2),)
        run.ask(GoOn(str(tmp_path / "rest.gradviz")))
        run.pause()
        run.control.resume()
        assert run.pause().held
        run.ask(SaveModel(str(tmp_path / f"saved{run.latest[Tuned].suffix}")))
        assert run.until(ModelSaved).is_as_asked and not run.latest[UnsavedChanged].is_unsaved
        run.control.stop()  # That discards the update of step 9, which is then taken again.
        run.until(Finished)
        run.control.reset()
        run.control.breakpoints = ()
        run.ask(GoOn(str(tmp_path / "last.gradviz")))
        run.until(Finished)
        assert run.latest[UnsavedChanged].is_unsaved
    losses = [*run.series(LOSS, 0), *run.series(LOSS, 1)[:2], *run.series(LOSS, 2)]
    np.testing.assert_allclose(losses, whole.series(None, LOSS), rtol=1e-5)
