"""Each cause of a None gradient, in each style, with its op and line."""

import textwrap

import pytest

from tests.engine.programs import watched

TAPE = """
first, second = tf.Variable(tf.ones((4, 3)), name="first"), tf.Variable(tf.ones((3, 1)), name="second")
{setup}
def step():
    with tf.GradientTape() as tape:
        h = tf.tanh(x @ first)
        {fault}  # here
        loss = tf.reduce_mean(tf.square(h @ second - y))
    return [g for g in tape.gradient(loss, [first, second]) if g is not None]
step = {wrap}(step)
for _ in range(3):
    step()
"""
SESSION = """
with tf.Graph().as_default():
    first, second = v1.Variable(tf.ones((4, 3)), name="first"), v1.Variable(tf.ones((3, 1)), name="second")
    {setup}
    h = tf.tanh(x @ first)
    {fault}  # here
    train = v1.train.AdamOptimizer().minimize(tf.reduce_mean(tf.square(h @ second - y)))
    with v1.Session() as session:
        session.run(v1.global_variables_initializer())
        session.run(train)
"""
FIT = """
{setup}
class Middle(keras.layers.Layer):
    def call(self, h):
        {fault}  # here
        return h
layers = [keras.layers.Dense(3, name="first", use_bias=False), Middle(name="middle"), keras.layers.Dense(1)]
model = keras.Sequential([keras.Input((4,)), *layers])
model.compile("adam", "mse")
model.fit(x, y, verbose=0)
"""
STYLES = {
    "eager": TAPE.replace("{wrap}", ""),
    "function": TAPE.replace("{wrap}", "tf.function"),
    "xla": TAPE.replace("{wrap}", "tf.function(jit_compile=True)"),
    "session": SESSION,
    "fit": FIT,
}
pytestmark = pytest.mark.filterwarnings("ignore:Gradients do not exist")


def only_alarm(outcome):
    (finding,) = outcome.alarms
    assert finding.kind == "no_gradient"
    assert (finding.file, finding.line) == (str(outcome.path), outcome.marked_line)
    assert dict(finding.source)[finding.line].endswith("# here")
    return finding


@pytest.mark.parametrize("style", STYLES)
@pytest.mark.parametrize(
    ("fault", "cause", "op"),
    [
        ("h = tf.floor(h * 8) / 8", "non_differentiable_op", "Floor"),
        ("h = tf.one_hot(tf.argmax(h, axis=1), 3)", "non_differentiable_op", "ArgMax"),
        ("h = tf.cast(tf.cast(h * 8, tf.int32), tf.float32)", "integer_cast", "Cast"),
        ("h = tf.stop_gradient(h + tf.round(h) - h)", "stop_gradient", "StopGradient"),
    ],
)
def test_an_op_that_blocks(tmp_path, style, fault, cause, op):
    finding = only_alarm(watched(tmp_path, STYLES[style].format(setup="", fault=fault)))
    assert (finding.cause, finding.op, finding.severity) == (cause, op, "error")
    assert [name.partition("/")[0] for name in finding.variables] == ["first"]
    assert finding.node == ("middle" if style == "fit" else op)


@pytest.mark.parametrize(
    ("style", "setup", "fault", "cause"),
    [
        ("eager", "", "h = tf.constant(h.numpy() * 2)", "left_tensorflow"),
        ("eager", "", "h = np.sort(h, axis=1)", "left_tensorflow"),
        ("eager", "", "h = tf.ones((16, 3)) * float(tf.reduce_mean(h))", "left_tensorflow"),
        ("eager", "from numpy import cumsum", "h = cumsum(h, 1)", "left_tensorflow"),
        (
            "function",
            "",
            "h = tf.reshape(tf.numpy_function(np.sort, [h], tf.float32), (16, 3))",
            "left_tensorflow",
        ),
        ("eager", "", "h = tf.Variable(h)", "variable_rebound"),
        ("eager", "copy = tf.Variable(tf.zeros((16, 3)))", "copy.assign(h); h = copy", "variable_rebound"),
        ("function", "copy = tf.Variable(tf.zeros((16, 3)))", "h = copy.assign(h)", "variable_rebound"),
        (
            "session",
            "copy = v1.Variable(tf.zeros((16, 3)), trainable=False)",
            "h = v1.assign(copy, h)",
            "variable_rebound",
        ),
        ("eager", "", "h = tf.function(lambda h: tf.round(h) * 2)(h)", "non_differentiable_op"),
        ("function", "", "h = tf.function(lambda h: tf.stop_gradient(h) * 2)(h)", "stop_gradient"),
        ("eager", "", "h = tf.where(h > 0.5, 1.0, 0.0)", "non_differentiable_op"),
    ],
)
def test_other_ways_to_cut_the_path(tmp_path, style, setup, fault, cause):
    finding = only_alarm(watched(tmp_path, STYLES[style].format(setup=setup, fault=fault)))
    assert (finding.cause, finding.variables) == (cause, ("first",))


@pytest.mark.parametrize("wrap", ["", "tf.function"])
@pytest.mark.parametrize(
    ("body", "cause", "name"),
    [
        (
            """
            guess = x @ w  # here
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(guess - y)
            return tape.gradient(loss, w)
            """,
            "outside_tape",
            "w",
        ),
        (
            """
            with tf.GradientTape() as tape:
                errors = x @ w - y
            loss = tf.reduce_mean(errors)  # here
            return tape.gradient(loss, w, unconnected_gradients="zero")
            """,
            "outside_tape",
            "w",
        ),
        (
            """
            batch = tf.constant(x)
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(batch @ w)
            return tape.gradient(loss, batch)  # here
            """,
            "not_watched",
            "batch",
        ),
        (
            """
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(x @ w * frozen)
            return tape.gradient(loss, [w, frozen])  # here
            """,
            "not_watched",
            "frozen",
        ),
        (
            """
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                loss = tf.reduce_mean(x @ w)
            return tape.gradient(loss, w)  # here
            """,
            "not_watched",
            "w",
        ),
        (
            """
            small = w * 0.01  # here
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(x @ small)
            return tape.gradient(loss, small)
            """,
            "variable_rebound",
            "small",
        ),
        (
            """
            with tf.GradientTape() as tape:
                unused_head = x @ spare
                labels = np.abs(y) + np.zeros(unused_head.shape, "float32")
                loss = tf.reduce_mean(x @ w - labels)
            return tape.gradient(loss, [w, spare])  # here
            """,
            "unused",
            "spare",
        ),
    ],
)
def test_mistakes_with_the_tape(tmp_path, wrap, body, cause, name):
    setup = (
        "w, spare, frozen = tf.Variable(x[:4, :1]), tf.Variable(x[:4, :1]), tf.Variable(2.0, "
        "trainable=False)\n"
    )
    step = "def step():" + textwrap.indent(textwrap.dedent(body), "    ")
    finding = only_alarm(watched(tmp_path, setup, step, f"step = {wrap}(step)\nstep(); step()\n"))
    assert (finding.cause, finding.variables) == (cause, (name,))


@pytest.mark.parametrize("package", ["keras", "tf_keras"])
@pytest.mark.parametrize(
    "cut", ["keras.layers.Activation(tf.round)(h)", "getattr(keras, 'ops', tf).round(h)"]
)
def test_a_cut_inside_keras_points_to_the_line_that_made_it(tmp_path, package, cut):
    outcome = watched(
        tmp_path,
        f"""
        import {package} as keras
        inputs = keras.Input((4,))
        h = keras.layers.Dense(3)(inputs)
        h = {cut}  # here
        model = keras.Model(inputs, keras.layers.Dense(1)(h))
        model.compile("adam", "mse")
        model.fit(x, y, verbose=0)
        """,
    )
    assert only_alarm(outcome).op == "Round"


def test_a_variable_replaced_by_the_result_of_its_own_assignment(tmp_path):
    outcome = watched(
        tmp_path,
        """
        w = tf.Variable(1.0)
        for _ in range(2):
            with tf.GradientTape() as tape:
                loss = w * w
            g = tape.gradient(loss, w)
            w = w.assign_sub(0.1 * g)  # here
        """,
        may_fail=True,
    )
    assert only_alarm(outcome).cause == "variable_rebound"


@pytest.mark.parametrize(
    "copying",
    ["fast.set_weights(model.get_weights())", "fast.layers[0].kernel.assign(model.weights[0] * 0.9)"],
)
def test_weights_copied_into_another_model(tmp_path, copying):
    outcome = watched(
        tmp_path,
        f"""
        model = keras.Sequential([keras.Input((4,)), keras.layers.Dense(1, use_bias=False)])
        fast = keras.models.clone_model(model)
        with tf.GradientTape() as tape:
            {copying}  # here
            loss = tf.reduce_mean(fast(x))
        tape.gradient(loss, model.weights)
        """,
    )
    assert only_alarm(outcome).cause == "variable_rebound"


def test_a_cut_that_appears_late_is_traced_on_the_next_step(tmp_path):
    outcome = watched(
        tmp_path,
        """
        w = tf.Variable(1.0)
        for step in range(60):
            early = w * 2  # here
            with tf.GradientTape() as tape:
                loss = tf.square(w if step < 30 else early)
            tape.gradient(loss, w)
        """,
    )
    finding = only_alarm(outcome)
    assert (finding.cause, finding.first_step) == ("outside_tape", 30)


@pytest.mark.parametrize(
    "program",
    [
        """
        heads = [tf.Variable(1.0), tf.Variable(1.0)]
        def step(task):
            with tf.GradientTape() as tape:
                loss = heads[task] ** 2
            tape.gradient(loss, heads)
        for run in (step, tf.function(step)):
            for turn in range(30):
                run(turn // 5 % 2)
        """,
        """
        with tf.Graph().as_default():
            online, target, counter = v1.Variable(1.0), v1.Variable(1.0), v1.Variable(0)
            train = v1.train.AdamOptimizer().minimize((online - tf.stop_gradient(target)) ** 2, counter)
            follow = v1.assign(target, online * 0.5)
            with v1.Session() as session:
                session.run(v1.global_variables_initializer())
                session.run([train, follow])
        """,
        """
        point = tf.constant(1.0)
        with tf.GradientTape() as tape:
            tape.watch(point)
            flat = tf.constant(2.0) * 3
        assert float(tape.gradient(flat, point, unconnected_gradients="zero")) == 0
        """,
        """
        student, teacher = tf.Variable(1.0), tf.Variable(2.0)
        for _ in range(15):
            with tf.GradientTape() as tape:
                loss = (student - tf.stop_gradient(teacher)) ** 2
            student.assign_sub(0.1 * tape.gradient(loss, [student, teacher])[0])
            teacher.assign(0.9 * teacher + 0.1 * student)
        """,
        """
        both = actor, critic = tf.Variable(1.0), tf.Variable(2.0)
        for _ in range(15):
            with tf.GradientTape(persistent=True) as tape:
                losses = (actor * tf.stop_gradient(critic)) ** 2, (critic - 1) ** 2
            actor.assign_sub(0.01 * tape.gradient(losses[0], both)[0])
            critic.assign_sub(0.01 * tape.gradient(losses[1], both)[1])
        """,
    ],
    ids=[
        "tasks take turns",
        "target network and step counter",
        "zeros asked for",
        "mean teacher",
        "two losses",
    ],
)
def test_a_none_that_is_meant_raises_no_alarm(tmp_path, program):
    assert watched(tmp_path, program).alarms == []


@pytest.mark.parametrize(
    "use", ["tf.matmul(x, w)", "tf.square(w)", "tf.ones((4, 1)) * w", "tf.concat([tf.ones((2, 1)), w], 0)"]
)
def test_a_variable_given_straight_to_an_eager_op_is_followed(tmp_path, use):
    program = f"""
    w = tf.Variable(tf.ones((4, 1)), name="w")
    with tf.GradientTape() as tape:
        h = {use}
        h = tf.round(h)  # here
        loss = tf.reduce_sum(h)
    tape.gradient(loss, w)
    """
    finding = only_alarm(watched(tmp_path, program))
    assert (finding.cause, finding.op, finding.variables) == ("non_differentiable_op", "Round", ("w",))


def test_a_forward_pass_before_the_tape_is_one_finding(tmp_path):
    outcome = watched(
        tmp_path,
        """
        w, b = tf.Variable(tf.ones([4, 1]), name="w"), tf.Variable(0.0, name="b")
        guess = x @ w  # here
        guess += b
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(guess - y)
        tape.gradient(loss, [w, b])
        """,
    )
    finding = only_alarm(outcome)
    assert (finding.cause, finding.variables) == ("outside_tape", ("w", "b"))


def test_pretraining_does_not_excuse_a_later_cut(tmp_path):
    program = """
    w, b = tf.Variable(1.0, name="w"), tf.Variable(1.0, name="b")
    with tf.GradientTape() as tape:
        loss = w * b
    tape.gradient(loss, [w, b])
    for _ in range(3):
        with tf.GradientTape() as tape:
            loss = tf.round(w) * b  # here
        tape.gradient(loss, [w, b])
    """
    finding = only_alarm(watched(tmp_path, program))
    assert (finding.severity, finding.op, finding.variables) == ("error", "Round", ("w",))


def test_an_inner_gradient_does_not_excuse_an_outer_one_that_is_all_none(tmp_path):
    program = """
    slow, fast = tf.Variable(1.0, name="slow"), tf.Variable(1.0, name="fast")
    for _ in range(2):
        with tf.GradientTape() as outer:
            with tf.GradientTape() as inner:
                first = slow**2
            fast.assign(slow - 0.1 * inner.gradient(first, slow))  # here
            second = fast**2
        outer.gradient(second, slow)
    """
    finding = only_alarm(watched(tmp_path, program))
    assert (finding.severity, finding.cause) == ("error", "variable_rebound")


@pytest.mark.parametrize(("place", "bands"), [("__init__", 4), ("build", 4), ("__init__", 400)])
@pytest.mark.parametrize("eagerly", [False, True])
def test_a_tensor_that_was_computed_once_from_a_weight(tmp_path, place, bands, eagerly):
    program = f"""
    class Gain(keras.layers.Layer):
        def {place}(self, shape=None):
            {"super().__init__()" if place == "__init__" else "pass"}
            self.levels = self.add_weight(shape=({bands},), initializer="zeros", name="levels")
            self.gains = tf.exp(self.levels)  # here
        def call(self, h):
            return h * self.gains
    model = keras.Sequential([keras.Input((4,)), keras.layers.Dense({bands}), Gain(), keras.layers.Dense(1)])
    model.compile("sgd", "mse", run_eagerly={eagerly})
    model.fit(x, y, verbose=0)
    """
    outcome = watched(tmp_path, program)
    (finding,) = outcome.alarms
    assert (finding.severity, finding.cause, finding.line) == ("error", "outside_tape", outcome.marked_line)
