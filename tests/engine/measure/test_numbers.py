"""The probe's numbers against float64 NumPy, in every way that a step can run."""

import contextlib

import keras
import numpy as np
import pytest
import tensorflow as tf

import gradviz
from gradviz.core import histograms
from gradviz.engine.measure import sampling
from gradviz.engine.recorder import live_stream, ring
from gradviz.recording.reader import Recording

STYLES = ["eager", "function", "xla", "session"]
RNG = np.random.default_rng(0)


@pytest.fixture(params=STYLES)
def train(request, tmp_path, monkeypatch):
    """Takes one SGD step of rate 1 on `loss_of(variables)`, twice, and returns the run."""
    style = request.param

    def train(values, loss_of, clip=lambda gradients: gradients):
        graph = tf.Graph().as_default() if style == "session" else contextlib.nullcontext()
        with gradviz.watch(tmp_path / "run.gradviz") as run, graph:
            variables = [tf.Variable(value, name=name) for name, value in values.items()]
            optimizer = tf.compat.v1.train.GradientDescentOptimizer(1.0)

            def step():
                with tf.GradientTape() as tape:
                    loss = loss_of(*variables)
                return optimizer.apply_gradients(
                    zip(clip(tape.gradient(loss, variables)), variables, strict=True)
                )

            if style == "session":
                update = step()
                with tf.compat.v1.Session() as session:
                    session.run(tf.compat.v1.global_variables_initializer())
                    session.run(update)
                    session.run(update)
            else:
                traced = tf.function(lambda: step() and None, jit_compile="xla" in style, autograph=False)
                call = step if style == "eager" else traced
                call()
                call()
        assert (run.steps, run.notes) == (2, [])
        return run

    return train


def first(run, name, series):
    return run.series(name, series)[0]


def test_norms_are_true_at_every_size_and_type(train):
    gradients = {
        "plain": RNG.normal(size=(7, 5)).astype("float32"),
        "huge": (RNG.normal(size=40_000) * 1e21).astype("float32"),
        "tiny": (RNG.normal(size=40_000) * 1e-25).astype("float32"),
        "large": RNG.normal(size=300_000).astype("float32"),
        "half": (RNG.normal(size=9000) * 300).astype("float16"),
        "double": RNG.normal(size=6) * 1e200,
        "scalar": np.float32(-2.5),
        "faint": np.array([4e-16, 1e-17, 9e-20, 1e-23], "float32"),
    }
    # Small tensors are measured together.
    for name, factor in (("plain", 1e22), ("huge", 1e-21), ("half", 0.5), ("scalar", 1e-26)):
        gradients[f"like_{name}"] = gradients[name] * gradients[name].dtype.type(factor)
    gradients["plain"][:2] = 0

    def loss_of(*variables):
        pairs = zip(variables, gradients.values(), strict=True)
        return tf.add_n([tf.cast(tf.reduce_sum(one * gradient), tf.float64) for one, gradient in pairs])

    run = train({name: np.zeros_like(gradient) for name, gradient in gradients.items()}, loss_of)
    for name, gradient in gradients.items():
        largest = float(abs(gradient).max())
        norm = largest * np.linalg.norm(gradient.astype("float64") / largest)
        expected = {"grad_norm": norm, "applied_norm": norm, "update_norm": norm, "max_abs": largest}
        expected |= {"zero_fraction": (gradient == 0).mean(), "weight_norm": 0, "clipped_fraction": 0}
        assert {series: first(run, name, series) for series in expected} == pytest.approx(
            expected, rel=1e-4, abs=0
        )
        assert run.series(name, "weight_norm")[1] == pytest.approx(norm, rel=1e-4, abs=0)
    assert run.series(None, "learning_rate").tolist() == [1, 1]
    assert run.series(None, "updates").tolist() == [1, 2]


def test_none_zero_and_non_finite_are_told_apart(train):
    values = dict.fromkeys(["ok", "none", "zero", "non_finite"], np.zeros(3, "float32"))
    run = train(values, lambda ok, none, zero, bad: tf.reduce_sum(ok + zero * 0 + tf.sqrt(bad)))
    assert [first(run, name, "status") for name in values] == list(values)
    assert np.isnan(first(run, "none", "grad_norm"))


@pytest.mark.parametrize("rows", [4, 50, 2**18 + 1])  # Each is summed in another way.
def test_repeated_sparse_rows_are_summed(train, rows):
    def loss_of(table):
        return tf.reduce_sum(tf.gather(table, [3, 1, 3, 3]) * [[1.0, 2], [0, 4], [1, 2], [1, -9]])

    def clip(gradients):
        return [tf.clip_by_value(gradients[0], -1.5, 1.5)]

    run = train({"table": np.zeros((rows, 2), "float32")}, loss_of, clip)
    expected = {"grad_norm": np.linalg.norm([3, -5, 4]), "applied_norm": np.linalg.norm([3, 1.5, 1.5])}
    expected |= {"max_abs": 5, "zero_fraction": 1 - 1.5 / rows, "clipped_fraction": 1 / rows}
    assert {series: first(run, "table", series) for series in expected} == pytest.approx(expected)


@pytest.mark.parametrize(
    ("kind", "clip", "applied", "fractions"),
    [
        ("value", lambda gs: [tf.clip_by_value(g, -3.5, 3.5) for g in gs], [np.hypot(3, 3.5), 1], [0.5, 0]),
        ("norm", lambda gs: [tf.clip_by_norm(g, 3.5) for g in gs], [3.5, 1], [1, 0]),
        ("norm", lambda gs: [tf.clip_by_norm(g * 2, 3.5) for g in gs], [3.5, 2], [1, 0]),
        (
            "global_norm",
            lambda gs: tf.clip_by_global_norm(gs, 3.5)[0],
            np.array([5, 1]) * 3.5 / 26**0.5,
            [1, 1],
        ),
    ],
)
def test_the_users_clipping(train, kind, clip, applied, fractions):
    values = {"a": np.zeros(2, "float32"), "b": np.zeros(1, "float32")}
    run = train(values, lambda a, b: tf.reduce_sum(a * [3, -4]) + tf.reduce_sum(b), clip)
    assert [first(run, name, "grad_norm") for name in values] == pytest.approx([5, 1])
    assert [first(run, name, "applied_norm") for name in values] == pytest.approx(applied)
    assert [first(run, name, "clipped_fraction") for name in values] == fractions
    assert run.series(None, "clip_bound").tolist() == [3.5, 3.5]
    with Recording(run.path) as recording:
        assert recording.streams[0].info["clip_kind"] == kind


def test_steps_that_lap_the_ring_are_counted_as_dropped(tmp_path, monkeypatch):
    monkeypatch.setattr(ring.Ring, "_ROWS", (256, 256))
    weight = tf.Variable(0.0, name="weight")

    @tf.function(jit_compile=True)  # A compiled loop cannot be drained until it returns.
    def loop():
        for _ in tf.range(1000):
            with tf.GradientTape() as tape:
                loss = weight * weight / 2
            weight.assign_add(1 + 0 * tape.gradient(loss, weight))

    with gradviz.watch(tmp_path / "run.gradviz") as run:
        loop()
    with Recording(run.path) as recording:
        assert (recording.steps, recording.dropped_steps) == (1000, 744)
    np.testing.assert_array_equal(run.series("weight")[744:], np.arange(744, 1000))


@pytest.mark.parametrize("wrap", [lambda step: step, tf.function])
@pytest.mark.parametrize("size", [3.0, 1e-30, 1e30])
def test_large_tensors_keep_their_numbers_and_only_small_ones_are_copied(tmp_path, monkeypatch, wrap, size):
    monkeypatch.setattr(sampling, "_MOST_COPIED_ELEMENTS", 2**20)
    large, small = tf.Variable(tf.fill([2048, 1024], size), name="large"), tf.Variable(1.0, name="small")

    def step():
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(large * 0) + small + tf.reduce_sum(large - tf.stop_gradient(large)) * -size
        small.assign_sub(tape.gradient(loss, [large, small])[1])

    with gradviz.watch(tmp_path / "run.gradviz") as run:
        wrap(step)()
    found = [run.series("large", name)[0] / size for name in ("grad_norm", "weight_norm", "max_abs")]
    assert found == pytest.approx([2**10.5, 2**10.5, 1], rel=1e-4)
    assert (np.isnan(run.series("large", "update_norm")[0]), run.series("small", "update_norm")[0]) == (
        True,
        1,
    )


def test_a_long_run_loses_no_step(tmp_path, monkeypatch):
    monkeypatch.setattr(live_stream, "_SHORTEST_WAIT", 0.001)
    weight, optimizer = tf.Variable(0.0, name="weight"), keras.optimizers.SGD(1.0)

    @tf.function
    def step():
        with tf.GradientTape() as tape:
            loss = -1 * weight
        optimizer.apply([tape.gradient(loss, weight)], [weight])

    with gradviz.watch(tmp_path / "run.gradviz") as run:
        for _ in range(3000):
            step()
    np.testing.assert_array_equal(run.series(None, "loss"), -np.arange(3000))
    np.testing.assert_array_equal(run.series(None, "updates"), np.arange(1, 3001))
    assert (np.diff(run.series(None, "wall_time")) >= 0).all()
    sampled = np.flatnonzero(~np.isnan(run.series("weight", "update_norm")))
    assert sampled[0] == 0
    assert 40 < len(sampled) < 100


def counted(values):
    """A histogram's cells, element by element."""
    cells = np.zeros(histograms.WIDTH, int)
    cells[histograms.TOP] = top = np.frexp(np.abs(values[np.isfinite(values)]).max())[1]
    for value in values.ravel():
        sign = histograms.NEGATIVE if value < 0 else histograms.POSITIVE
        place = sign + min(top - np.frexp(value)[1], histograms.OCTAVES - 1)
        cells[histograms.ZERO if value == 0 else place if np.isfinite(value) else histograms.NON_FINITE] += 1
    return cells


def test_histograms_count_every_element_of_a_small_gradient_and_a_fair_share_of_a_large_one(train):
    small = np.array([[0.5, -0.5, 0.49, 0, 3, -1e-20, np.inf], [1, 2, 4, 8, 16, -32, 1e-3]], "float32")
    large = np.zeros((512, 512), "float32")
    large[:, :128], large[:256, 128:] = 4, -0.125
    run = train(
        {
            "small": np.ones_like(small),
            "large": np.ones_like(large),
            "one": np.float32(1),
            "two": np.float32(1),
        },
        lambda a, b, c, d: tf.reduce_sum(a * small) + tf.reduce_sum(b * large) + 3 * c - 70 * d,
        lambda gradients: [tf.clip_by_value(one, -1, 1) for one in gradients],
    )
    with Recording(run.path) as recording:
        assert recording.histograms.steps(0, histograms.RAW, 0, 2).tolist() == [0, 1]
        raw, applied = (recording.histograms.cells(0, name, 1, 4) for name in histograms.SERIES)
    assert raw[0].tolist() == counted(small).tolist()
    assert raw[2].tolist() == counted(np.array(3.0)).tolist()
    assert raw[3].tolist() == counted(np.array(-70.0)).tolist()
    assert applied[0].tolist() == counted(small.clip(-1, 1)).tolist()
    shares = histograms.Histogram.of(raw[1:2], np.ones(1))
    found = shares.share(2), shares.share(-3), shares.negative, shares.zero
    assert found == pytest.approx((0.25, 0.375, 0.375, 0.375), abs=0.02)
