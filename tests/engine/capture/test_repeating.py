"""A captured step, trained from its file, gives the gradients that the program had."""

import numpy as np
import pytest

import gradviz
from gradviz.core.options import TrainOptions
from gradviz.engine.process.trainer import Trainer
from gradviz.engine.recorder.run_control import RunControl
from tests.engine.programs import watched

CAPTURED, REPEATED = 2, 5
FIT = """
model = keras.Sequential({layers})
model.compile(keras.optimizers.{optimizer}, "mse", {options})
model.fit({data}, y, batch_size=2, shuffle=False, verbose=0)
"""
DENSE = "[keras.Input((4,)), keras.layers.Dense(6), {}, keras.layers.Dense(1)]"
NORMED = DENSE.format("keras.layers.BatchNormalization(), keras.layers.Dropout(0.3)")
TEXT = "[keras.Input((4,), dtype='int32'), keras.layers.Embedding(9, 3), keras.layers.LSTM(1)]"
LOOP = """
w = tf.Variable(tf.ones((4, 1)), name="w")
@tf.custom_gradient
def doubled_back(h):
    return h, lambda upstream: 2 * upstream
def step(batch, target):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean((doubled_back(batch @ w) + tf.random.normal([]) - target) ** 2)
    w.assign_sub(0.05 * tf.clip_by_norm(tape.gradient(loss, w), 1.0))
step = {wrap}(step)
for at in range(0, 16, 2):
    step(x[at:at + 2], y[at:at + 2])
"""
GAN = """
maker = keras.Sequential([keras.Input((4,)), keras.layers.Dense(4)], name="maker")
critic = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1)], name="critic")
first, second = keras.optimizers.Adam(0.1), keras.optimizers.RMSprop(0.1)
def step(real):
    noise = tf.random.normal([2, 4])
    with tf.GradientTape() as one, tf.GradientTape() as other:
        fake = tf.reduce_mean(tf.tanh(critic(maker(noise))))
        losses = -fake, fake - tf.reduce_mean(tf.tanh(critic(real)))
    for tape, loss, model, optimizer in zip((one, other), losses, (maker, critic), (first, second)):
        optimizer.apply(tape.gradient(loss, model.trainable_variables), model.trainable_variables)
step = {wrap}(step)
for at in range(0, 16, 2):
    step(x[at:at + 2])
"""
SESSION = """
with tf.Graph().as_default(), v1.Session() as session:
    given = v1.placeholder("float32", (None, 4))
    w = v1.Variable(tf.ones((4, 1)), name="w", use_resource={resource})
    count = v1.train.get_or_create_global_step()
    loss = tf.reduce_mean(tf.nn.dropout(given @ w, 0.3) ** 2)
    train = v1.train.AdamOptimizer(v1.train.exponential_decay(0.1, count, 2, 0.5)).minimize(loss, count)
    session.run(v1.global_variables_initializer())
    for at in range(0, 16, 2):
        session.run(train, {{given: x[at:at + 2]}})
"""


def fit(layers=NORMED, optimizer="Adam(0.1)", options="", data="x", prelude=""):
    return prelude + FIT.format(layers=layers, optimizer=optimizer, options=options, data=data)


SCHEDULE = "Adam(keras.optimizers.schedules.ExponentialDecay(0.1, 2, 0.5), clipnorm=0.2)"
WORDS = "(abs(x) * 3).astype('int32')"
PROGRAMS = {
    "dropout and BatchNorm": fit(),
    "the same, eagerly": fit(options="run_eagerly=True"),
    "the same, compiled": fit(DENSE.format("keras.layers.BatchNormalization()"), options="jit_compile=True"),
    "the same, in Keras 2": fit(prelude="import tf_keras as keras\n"),
    "a schedule and a clip": fit(optimizer=SCHEDULE),
    "accumulation": fit(optimizer="SGD(0.1, gradient_accumulation_steps=3)"),
    "two steps a call": fit(options="steps_per_execution=2"),
    "an embedding and an LSTM": fit(TEXT, data=WORDS),
    "an embedding and an LSTM, eagerly": fit(TEXT, options="run_eagerly=True", data=WORDS),
    "mixed precision": fit(
        DENSE.format("keras.layers.Dense(3, dtype='mixed_float16')"),
        "LossScaleOptimizer(keras.optimizers.SGD(0.02), initial_scale=64.0)",
    ),
    "a custom gradient": LOOP.format(wrap="tf.function"),
    "a custom gradient, eagerly": LOOP.format(wrap=""),
    "a GAN": GAN.format(wrap="tf.function"),
    "a GAN, eagerly": GAN.format(wrap=""),
    "a Session": SESSION.format(resource=True),
    "a Session with reference variables": SESSION.format(resource=False),
}


def capture(folder, program, step=CAPTURED):
    run = watched(folder, program, capture=folder / "kept", capture_step=step, examine="off").run
    return run, sorted((folder / "kept").glob("*.gradstep"))


def repeat(file, **settings):
    out, replies = file.with_suffix(".gradviz"), []
    options = TrainOptions(model=str(file), out=str(out), overwrite=True, **{"steps": REPEATED} | settings)
    Trainer(options, replies.append, RunControl()).run()
    assert not [reply for reply in replies if type(reply).__name__ == "Failed"]
    return gradviz.open(out)


def check(run, file, first=CAPTURED):
    again = repeat(file)
    (stream,) = again.streams
    names = [variable.name for variable in again.variables if variable.trainable]
    assert (again.notes, again.steps, bool(names)) == ([], REPEATED, True)
    for name in names:
        expected = run.series(name, stream=stream)[first : first + REPEATED]
        assert again.series(name) == pytest.approx(expected, rel=5e-3, abs=1e-5), name


@pytest.mark.parametrize("name", PROGRAMS)
def test_the_step_and_those_after_it_repeat(tmp_path, name):
    run, files = capture(tmp_path, PROGRAMS[name])
    assert len(files) == len(run.streams) == len(run.notes), run.notes
    for file in files:
        check(run, file)


@pytest.mark.parametrize("options", ["", "run_eagerly=True"])
def test_the_first_step_has_its_optimizer_too(tmp_path, options):
    run, (file,) = capture(tmp_path, fit(options=options), 0)
    check(run, file, 0)


def test_the_flags_change_what_the_script_did(tmp_path):
    _, (file,) = capture(
        tmp_path, fit(DENSE.format("keras.layers.ReLU(name='gate')"), "SGD(0.1, clipnorm=0.01)")
    )
    own = repeat(file)
    first, *_, last = [variable.name for variable in own.variables]
    norm = own.series(last)[0]

    def change(run, name=last):
        return run.series(name, "update_norm")[0]

    assert (own.series(last, "clipped_fraction")[0], change(own)) == pytest.approx((1, 0.001), rel=1e-2)
    assert change(repeat(file, learning_rate=0.5)) == pytest.approx(0.005, rel=1e-2)
    assert change(repeat(file, no_clip=True)) == pytest.approx(0.1 * norm, rel=1e-2)
    assert change(repeat(file, clip_kind="value", clip_bound=0.02)) == pytest.approx(0.002, rel=1e-2)
    assert change(repeat(file, optimizer="adam", learning_rate=0.25)) == pytest.approx(0.25, rel=1e-2)
    alone = repeat(file, variables=[last])
    assert change(alone) == pytest.approx(0.001, rel=1e-2)
    with pytest.raises(gradviz.InputError):
        alone.series(first)


def test_a_clip_that_cannot_be_replaced_is_never_said_to_be(tmp_path):
    _, (file,) = capture(tmp_path, LOOP.format(wrap="tf.function"))
    for looser in ({"no_clip": True}, {"clip_kind": "norm", "clip_bound": 5.0}):
        with pytest.raises(gradviz.InputError, match=r"own clipping \(norm 1\).*--optimizer"):
            repeat(file, **looser)
    tighter = repeat(file, clip_kind="norm", clip_bound=0.25)
    assert tighter.series("w", "update_norm")[0] == pytest.approx(0.05 * 0.25, rel=1e-2)
    assert "follows the one that was given" in tighter.notes[0]


NAN = """
table, optimizer = tf.Variable(tf.ones((3, 2)), name="table"), keras.optimizers.Adam(0.1)
def step(row, factor):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(tf.sqrt(factor * tf.gather(table, row) + 0 * tf.random.uniform([])))
    optimizer.apply([tape.gradient(loss, table)], [table])
step = {wrap}(step)
for factor in (1.0, 1.0, 0.0, 1.0):
    step(tf.constant([1]), tf.constant(factor))
"""
NAN_IN_A_SESSION = """
with tf.Graph().as_default(), v1.Session() as session:
    table = v1.Variable(tf.ones((3, 2)), name="table", use_resource=False)
    factor = v1.placeholder("float32", ())
    train = v1.train.AdamOptimizer(0.1).minimize(tf.reduce_sum(tf.sqrt(factor * table)))
    session.run(v1.global_variables_initializer())
    for value in (1.0, 1.0, 0.0, 1.0):
        session.run(train, {factor: value})
"""


@pytest.mark.parametrize(
    "program",
    [
        *(NAN.format(wrap=wrap) for wrap in ("", "tf.function", "tf.function(jit_compile=True)")),
        NAN_IN_A_SESSION,
    ],
    ids=["eager", "function", "compiled", "session"],
)
def test_the_first_nan_repeats_with_its_finding_and_without_the_script(tmp_path, program):
    run, (file,) = capture(tmp_path, program, ())
    (tmp_path / "program.py").unlink()
    again = repeat(file)
    (first,), (second,) = run.findings, again.findings
    assert (file.name, second.op, second.pass_, second.first_step) == (
        "step-2.gradstep",
        "Sqrt",
        "backward",
        0,
    )
    assert (second.file, second.line, second.source) == (first.file, first.line, first.source)
    assert again.series("table", "weight_norm")[0] == pytest.approx(run.series("table", "weight_norm")[2])


@pytest.mark.parametrize("wrap", ["", "tf.function"])
def test_a_step_that_cannot_be_captured_names_its_op(tmp_path, wrap):
    program = f"""
    w = tf.Variable(1.0, name="w")
    def step():
        with tf.GradientTape() as tape:
            loss = tf.py_function(lambda h: h * h, [3 * w], tf.float32)
        w.assign_sub(0.01 * tape.gradient(loss, w))
    step = {wrap}(step)
    step(), step(), step()
    """
    run, files = capture(tmp_path, program)
    (note,) = run.notes
    assert (files, "EagerPyFunc at program.py" in note, np.isfinite(run.series("w")).sum()) == ([], True, 3)


def test_a_step_that_never_came_is_said_to_be_missing(tmp_path):
    run, files = capture(tmp_path, LOOP.format(wrap=""), 50)
    assert (files, run.notes) == ([], ["The run ended before step 50 could be captured."])
