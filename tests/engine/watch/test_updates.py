"""Updates are sampled whatever their period, and a loss scale is taken out whoever applies it."""

import numpy as np
import pytest

from tests.engine.programs import watched

WRAPS = pytest.mark.parametrize("wrap", ["", "tf.function", "tf.function(jit_compile=True)"])
SLOPE = """
w, total = tf.Variable([0.0], name="w"), tf.Variable([0.0], trainable=False)
def gradient():
    with tf.GradientTape() as tape:
        loss = 3 * tf.reduce_sum(w) + 0
    return tape.gradient(loss, w)
"""


def check_late_updates(outcome, period):
    """Each update moves the weight by `period` times 0.75."""
    changes = outcome.run.series("w", "update_norm")
    moved = np.flatnonzero(changes > 0)
    assert (outcome.run.notes, outcome.alarms) == ([], [])
    assert moved.max() > 128
    assert set(moved % period) == {period - 1}
    assert changes[moved] == pytest.approx(0.75 * period)


@WRAPS
@pytest.mark.parametrize("period", [2, 16])
def test_an_optimizer_that_accumulates(tmp_path, wrap, period):
    program = f"""
    optimizer = keras.optimizers.SGD({period} / 4, gradient_accumulation_steps={period})
    step = {wrap}(lambda: optimizer.apply([gradient()], [w]))
    for _ in range(224):
        step()
    """
    check_late_updates(watched(tmp_path, SLOPE, program), period)


@WRAPS
@pytest.mark.parametrize("update", ["w.assign_sub(total / 4)", "optimizer.apply([tf.identity(total)], [w])"])
@pytest.mark.parametrize("is_inside", [True, False])
def test_accumulation_by_hand(tmp_path, wrap, update, is_inside):
    program = f"""
    optimizer = keras.optimizers.SGD(0.25)
    optimizer.build([w])
    def update():
        {update}
        total.assign([0.0])
    def step(is_last):
        total.assign_add(gradient())
        if is_last:
            update()
    step = {wrap}(step)
    for number in range(1, 225):
        step(tf.constant(number % 4 == 0) if {is_inside} else False)
        if number % 4 == 0 and not {is_inside}:
            update()
    """
    check_late_updates(watched(tmp_path, SLOPE, program), 4)


def test_accumulation_by_hand_in_a_session(tmp_path):
    program = """
    with tf.Graph().as_default(), v1.Session() as session:
        w, total = v1.Variable([0.0], name="w"), v1.Variable([0.0], trainable=False)
        gather = total.assign_add(tf.gradients(3 * tf.reduce_sum(w) + 0, w)[0])
        update, clear = w.assign_sub(total / 4), total.assign([0.0])
        session.run(v1.global_variables_initializer())
        for number in range(1, 225):
            session.run(gather)
            if number % 4 == 0:
                session.run(update), session.run(clear)
    """
    check_late_updates(watched(tmp_path, program), 4)


SCALED = """
w, scale = tf.Variable([3.0, 4.0], name="w"), {scale}
def step():
    with tf.GradientTape() as tape:
        scaled = {scaling}
    gradient = tape.gradient(scaled, w)
    w.assign_sub(0.5 * ({undoing}))
step = {wrap}(step)
step(), step(), step()
"""


@WRAPS
@pytest.mark.parametrize(
    ("scale", "scaling", "undoing"),
    [
        ("1024.0", "scale * tf.nn.l2_loss(w)", "gradient / scale"),
        ("100", "tf.nn.l2_loss(w) * scale", "gradient * (1 / scale)"),
        ("tf.Variable(512.0, trainable=False)", "tf.nn.l2_loss(w) * scale", "gradient / scale"),
    ],
)
def test_a_loss_scale_by_hand_is_taken_out(tmp_path, wrap, scale, scaling, undoing):
    run = watched(tmp_path, SCALED.format(**locals())).run
    assert run.series("w") == pytest.approx([5, 2.5, 1.25])
    assert run.series("w", "max_abs") == pytest.approx([4, 2, 1])
    assert run.series(None, "loss") == pytest.approx([12.5, 3.125, 0.78125])


@WRAPS
@pytest.mark.parametrize("undoing", ["gradient", "gradient / 8"])
def test_a_loss_weight_is_no_scale(tmp_path, wrap, undoing):
    scale, scaling = "2.0", "scale * tf.nn.l2_loss(w)"
    run = watched(tmp_path, SCALED.format(**locals())).run
    assert (run.series("w")[0], run.series(None, "loss")[0]) == pytest.approx((10, 25))
    assert np.isnan(run.series(None, "loss_scale")).all()


@WRAPS
@pytest.mark.parametrize("scale", ["256.0", "given"])
def test_a_scale_that_is_removed_after_the_call(tmp_path, wrap, scale):
    program = f"""
    w = tf.Variable([3.0, 4.0], name="w")
    def gradient(given):
        with tf.GradientTape() as tape:
            scaled = {scale} * tf.nn.l2_loss(w)
        return scaled, tape.gradient(scaled, w)
    gradient = {wrap}(gradient)
    for _ in range(3):
        w.assign_sub(0.5 * (gradient(tf.constant(256.0))[1] / 256.0))
    """
    run = watched(tmp_path, program).run
    assert run.series("w") == pytest.approx([5, 2.5, 1.25])
    assert run.series(None, "loss") == pytest.approx([12.5, 3.125, 0.78125])


@WRAPS
def test_a_scale_that_is_given_as_output_gradients(tmp_path, wrap):
    program = f"""
    w = tf.Variable([3.0, 4.0], name="w")
    def step():
        with tf.GradientTape() as tape:
            loss = tf.nn.l2_loss(w)
        w.assign_sub(0.5 * (tape.gradient(loss, w, tf.constant(256.0)) / 256.0))
    step = {wrap}(step)
    step(), step()
    """
    run = watched(tmp_path, program).run
    assert (run.series("w").tolist(), run.series(None, "loss").tolist()) == ([5, 2.5], [12.5, 3.125])


def test_a_loss_scale_by_hand_in_a_session(tmp_path):
    program = """
    with tf.Graph().as_default(), v1.Session() as session:
        w = v1.Variable([3.0, 4.0], name="w")
        optimizer = v1.train.GradientDescentOptimizer(0.5)
        pairs = optimizer.compute_gradients(128.0 * tf.nn.l2_loss(w))
        train = optimizer.apply_gradients([(gradient / 128.0, one) for gradient, one in pairs])
        session.run(w.initializer)
        session.run(train), session.run(train)
    """
    run = watched(tmp_path, program).run
    assert (run.series("w").tolist(), run.series(None, "loss").tolist()) == ([5, 2.5], [12.5, 3.125])


@pytest.mark.parametrize("wrap", ["", "tf.function"])
def test_a_scale_by_hand_may_overflow_and_be_lowered(tmp_path, wrap):
    program = f"""
    w, scale = tf.Variable([3.0, 4.0], name="w"), tf.Variable(2.0 ** 16, trainable=False)
    optimizer = keras.optimizers.SGD(0.5)
    optimizer.build([w])
    def step():
        with tf.GradientTape() as tape:
            scaled = scale * tf.cast(tf.reduce_sum(tf.cast(w, tf.float16) ** 2), tf.float32)
        gradient = tape.gradient(scaled, w)
        if tf.reduce_all(tf.math.is_finite(gradient)):
            optimizer.apply([gradient / scale * 0.5], [w])
        else:
            scale.assign(scale / 4)
    step = {wrap}(step)
    for _ in range(6):
        step()
    """
    outcome = watched(tmp_path, program)
    assert outcome.alarms == []
    assert outcome.run.series("w")[2:] == pytest.approx([10, 5, 2.5, 1.25], rel=1e-2)


@pytest.mark.parametrize("wrap", ["", "tf.function"])
@pytest.mark.parametrize(("name", "notes"), [("Optimizer", 1), ("Model", 0)])
def test_an_optimizer_that_is_not_recognised_gets_a_note(tmp_path, wrap, name, notes):
    program = f"""
    class {name}(tf.Module):
        def apply(self, updates, parameters):
            for update, parameter in zip(updates, parameters):
                parameter.assign_sub(0.1 * update)
    descent = {name}()
    step = {wrap}(lambda: descent.apply([gradient()], [w]))
    step(), step()
    """
    run = watched(tmp_path, SLOPE, program).run
    assert [note.partition(" is not an optimizer")[0] for note in run.notes] == [name] * notes
