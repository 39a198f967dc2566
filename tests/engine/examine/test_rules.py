"""Faults that raise no error get their cause and line. Correct programs that look like them get nothing."""

from textwrap import dedent

import pytest

from gradviz.engine.capture.time_budget import TimeBudget
from tests.engine.programs import watched

SETUP = """
x = rng.normal(size=(640, 4)).astype("float32")
amount = (x[:, :1] - x[:, 1:2]).astype("float32")
kind = x[:, :3].argmax(1).astype("int32")
Dense = keras.layers.Dense
def stack(*layers):
    return keras.Sequential([keras.Input((4,)), *layers])
def train(loss_of, variables, targets=amount, steps=12, optimizer=None, inputs=x, wrap=tf.function):
    optimizer = optimizer or keras.optimizers.SGD(0.05)
    @wrap
    def step(given, target):
        with tf.GradientTape() as tape:
            loss = loss_of(given, target)
        optimizer.apply(tape.gradient(loss, variables), variables)
    for at in range(steps):
        rows = slice(at % 20 * 32, at % 20 * 32 + 32)
        step(tf.constant(inputs[rows]), tf.constant(targets[rows]))
def fit(model, loss=keras.losses.MeanSquaredError(), targets=amount, **settings):
    train(lambda given, target: loss(target, model(given)), model.trainable_variables, targets, **settings)
def eagerly(step):
    return step
"""

FAULTS = {
    "broadcast": """
        model = stack(Dense(1))
        def loss(given, target):
            return tf.reduce_mean(tf.abs(target - model(given)[:, 0]))  # here
        train(loss, model.weights, wrap=eagerly)
    """,
    "squashed_twice": """
        model = stack(Dense(1))
        def loss(given, target):
            chance = tf.sigmoid(model(given))  # here
            return tf.reduce_mean(tf.nn.sigmoid_cross_entropy_with_logits(target, chance))
        train(loss, model.weights, (amount > 0).astype("float32"))
    """,
    "not_probabilities": """
        model = stack(Dense(3))  # here
        fit(model, keras.losses.SparseCategoricalCrossentropy(), kind)
    """,
    "softmax_of_one": """
        model = stack(Dense(1, "softmax"))  # here
        fit(model, keras.losses.BinaryCrossentropy(), (amount > 0).astype("float32"))
    """,
    "softmax_over_examples": """
        model = stack(Dense(3))
        def loss(given, target):
            shares = tf.nn.softmax(model(given), axis=0)  # here
            return -tf.reduce_mean(tf.reduce_sum(tf.one_hot(target, 3) * tf.math.log(shares), 1))
        train(loss, model.weights, kind, steps=2)
    """,
    "swapped_arguments": """
        model = stack(Dense(3))
        def loss(given, target):
            rows = tf.nn.softmax_cross_entropy_with_logits(model(given), tf.one_hot(target, 3))  # here
            return tf.reduce_mean(rows)
        train(loss, model.weights, kind)
    """,
    "unreachable_targets": """
        model = stack(Dense(1, "relu"))  # here
        fit(model)
    """,
    "labels_out_of_range": """
        model = stack(Dense(3))
        def loss(given, target):
            rows = tf.nn.softmax_cross_entropy_with_logits(tf.one_hot(target, 3), model(given))  # here
            return tf.reduce_mean(rows)
        train(loss, model.weights, kind + 1)
    """,
    "term_without_gradient": """
        model = stack(Dense(3))
        def loss(given, target):
            logits = model(given)
            wrong = tf.reduce_mean(tf.cast(tf.argmax(logits, 1, tf.int32) != target, tf.float32))  # here
            return tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(target, logits)) + wrong
        train(loss, model.weights, kind)
    """,
    "term_outside_tape": """
        model = stack(Dense(1))
        @tf.function
        def step(given, target):
            decay = tf.nn.l2_loss(model.weights[0])  # here
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(model(given) - target)) + 0.1 * decay
            model.weights[0].assign_sub(0.1 * tape.gradient(loss, model.weights[0]))
        step(x, amount), step(x, amount)
    """,
    "regularisers": """
        class Sparse(keras.layers.Layer):
            def call(self, h):
                self.add_loss(tf.reduce_mean(tf.abs(h)))  # here
                return h
        fit(stack(Dense(4), Sparse(), Dense(1)), wrap=eagerly)
    """,
    "untracked_variable": """
        class Gain(keras.layers.Layer):
            def build(self, shape):
                self.gain = tf.Variable(tf.ones(4), name="gain")
            def call(self, h):
                return h * self.gain  # here
        fit(stack(Gain(), Dense(1)))
    """,
    "constant_term": """
        model = stack(Dense(1))
        def loss(given, target):
            output = model(given)
            return tf.reduce_mean(tf.square(output - target)) + np.abs(output).mean()  # here
        train(loss, model.weights, wrap=eagerly)
    """,
    "saturation": """
        positive = keras.initializers.RandomUniform(0, 1)
        model = stack(
            Dense(64, "sigmoid", kernel_initializer=positive),
            Dense(8, "sigmoid", kernel_initializer=keras.initializers.RandomUniform(0, 0.8)),  # here
            Dense(1),
        )
        fit(model, steps=60, optimizer=keras.optimizers.SGD(0.002))
    """,
    "made_in_call": """
        class Gain(keras.layers.Layer):
            def call(self, h):
                return h * tf.Variable(np.ones(4, "float32"))  # here
            def compute_output_shape(self, shape):
                return shape
        fit(stack(Gain(), Dense(1)), wrap=eagerly)
    """,
    "not_compiled_again": """
        base = Dense(4, trainable=False)
        model = stack(base, Dense(1))
        model.compile("sgd", "mse")
        model.fit(x, amount, 160, verbose=0)
        base.trainable = True  # here
        model.fit(x, amount, 160, 2, verbose=0)
    """,
    "unlearned_statistics": """
        model = stack(
            keras.layers.BatchNormalization(),  # here
            Dense(1),
        )
        fit(model, inputs=x + 5, optimizer=keras.optimizers.Adam())
    """,
    "custom_gradient": """
        @tf.custom_gradient
        def cube(h):
            return h ** 3, lambda upstream: upstream * h ** 2  # here
        model = stack(Dense(1, "tanh"))
        def loss(given, target):
            return tf.reduce_mean(tf.square(cube(model(given)) - target))
        train(loss, model.weights, wrap=eagerly)
    """,
    "uphill": """
        w = tf.Variable(tf.zeros((4, 1)), name="w")
        for _ in range(3):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(x @ w - amount))
            w.assign_add(0.01 * tape.gradient(loss, w))  # here
    """,
    "wrong_variable": """
        a, b = (tf.Variable(tf.random.normal((4, 4)) / 2, name=name) for name in "ab")
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(tf.tanh(x @ a) @ b - x))
        keras.optimizers.Adam().apply(tape.gradient(loss, [a, b]), [b, a])  # here
    """,
    "accumulator_not_reset": """
        w, total = tf.Variable(tf.zeros((4, 1)), name="w"), tf.Variable(tf.zeros((4, 1)), trainable=False)
        for step in range(12):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(x @ w - amount))
            total.assign_add(tape.gradient(loss, w))  # here
            if step % 3 == 2:
                w.assign_sub(0.01 * total)
    """,
    "float16_underflow": """
        model = stack(Dense(1, dtype="mixed_float16"))
        optimizer = keras.optimizers.Adam()  # here
        def loss(given, target):
            return 1e-7 * tf.reduce_mean(tf.square(tf.cast(model(given), tf.float32) - target))
        train(loss, model.weights, optimizer=optimizer, steps=3)
    """,
    "optimizer": """
        optimizer = keras.optimizers.Adam(epsilon=0)  # here
        fit(stack(Dense(1)), inputs=x * np.float32([1, 1, 1, 0]), optimizer=optimizer, steps=3)
    """,
    "advantage_not_constant": """
        actor, critic = stack(Dense(3)), stack(Dense(1))
        def loss(given, reward):
            chosen = tf.reduce_sum(tf.nn.log_softmax(actor(given)) * tf.one_hot(kind[:32], 3), 1, True)
            advantage = reward - critic(given)
            policy = -tf.reduce_mean(advantage * chosen)  # here
            return policy + tf.reduce_mean(advantage ** 2)
        train(loss, actor.weights + critic.weights)
    """,
    "flat_op": """
        model = stack(
            Dense(1),
            keras.layers.LayerNormalization(),  # here
            Dense(1),
        )
        fit(model, steps=60)
    """,
    "by_hand": """
        w = tf.Variable(tf.zeros((4, 1)), name="w")
        @tf.function
        def step(given, target):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(given @ w - target))
            w.assign_sub(0.1 * tf.minimum(tf.maximum(tape.gradient(loss, w), -1e-6), 1e-6))  # here
        for _ in range(60):
            step(x, amount)
    """,
    "unscaled_targets": """
        model = stack(Dense(1))
        def loss(given, target):
            return tf.reduce_mean(tf.square(model(given) - target))  # here
        train(loss, model.weights, 1e4 * amount + 1e5, 160, keras.optimizers.Adam())
    """,
    "through_time": """
        words = np.zeros((640, 30), "int32")
        words[:, 0] = 1 + kind
        model = keras.Sequential([
            keras.layers.Embedding(4, 4),
            keras.layers.SimpleRNN(4, recurrent_initializer=keras.initializers.Identity(0.3)),  # here
            Dense(3),
        ])
        model(words)
        fit(model, keras.losses.SparseCategoricalCrossentropy(True), kind, inputs=words, steps=60)
    """,
}
TESTED = {
    "low_rate": """
        optimizer = keras.optimizers.SGD(1e-6)  # here
        fit(stack(Dense(1)), steps=160, optimizer=optimizer)
    """,
    "high_rate": """
        optimizer = keras.optimizers.Adam(0.5)  # here
        model = stack(Dense(64, "tanh"), Dense(64, "tanh"), Dense(1))
        fit(model, targets=amount / 20, steps=160, optimizer=optimizer)
    """,
    "schedule_dies": """
        optimizer = keras.optimizers.SGD(keras.optimizers.schedules.ExponentialDecay(0.05, 1, 0.5))  # here
        fit(stack(Dense(1)), steps=100, optimizer=optimizer)
    """,
    "unscaled_inputs": """
        model = stack(Dense(1))  # here
        fit(model, inputs=x * np.float32([1, 1, 1e5, 1]), steps=160, optimizer=keras.optimizers.Adam(0.01))
    """,
    "no_nonlinearity": """
        model = stack(Dense(16), Dense(1))  # here
        fit(model, targets=np.abs(amount), steps=160)
    """,
    "drowned_term": """
        model = stack(Dense(8, "relu"), Dense(8, "relu"), Dense(2))
        def loss(given, target):
            price = tf.reduce_mean(tf.square(model(given)[:, :1] - 500 * target))  # here
            size = tf.reduce_mean(tf.square(model(given)[:, 1] - given[:, 2]))
            return price + size
        train(loss, model.weights, steps=200, optimizer=keras.optimizers.Adam(0.01))
    """,
    "not_differentiated": """
        table, head = keras.layers.Embedding(40, 1), keras.Sequential([keras.Input((1,)), Dense(1)])
        words = rng.integers(0, 40, 640)
        optimizer = keras.optimizers.Adam(0.01)
        @tf.function
        def step(given, target):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(head(table(given)) - target))
            optimizer.apply(tape.gradient(loss, head.weights), head.weights)  # here
        for at in range(160):
            step(given := words[at % 20 * 32 :][:32], np.float32(given[:, None] % 2))
    """,
    "heavy_penalty": """
        model = stack(Dense(8, "tanh"), Dense(1))
        def loss(given, target):
            decay = 5 * sum(tf.nn.l2_loss(one) for one in model.weights)  # here
            return tf.reduce_mean(tf.square(model(given) - target)) + decay
        train(loss, model.weights, steps=160)
    """,
}
SOUND = {
    "a pairwise loss": """
        model = stack(Dense(1))
        def loss(given, target):
            ahead = tf.cast(target > target[:, 0], tf.float32)
            return tf.reduce_mean(ahead * tf.nn.softplus(model(given)[:, 0] - model(given)))
        train(loss, model.weights)
    """,
    "straight-through and reversed gradients": """
        snap = tf.custom_gradient(lambda h: (tf.round(h), lambda upstream: upstream))
        reverse = tf.custom_gradient(lambda h: (h * 1.0, lambda upstream: -0.1 * upstream))
        model = stack(Dense(1))
        def loss(given, target):
            misfit = tf.reduce_mean(tf.square(snap(model(given)) - target))
            return misfit + tf.reduce_mean(reverse(model(given)) ** 2)
        train(loss, model.weights)
    """,
    "ascent on a likelihood": """
        w = tf.Variable(tf.zeros((4, 3)), name="w")
        for _ in range(3):
            with tf.GradientTape() as tape:
                fitness = tf.reduce_mean(tf.one_hot(kind, 3) * tf.nn.log_softmax(x @ w))
            w.assign_add(0.1 * tape.gradient(fitness, w))
    """,
    "a long ascent": """
        w = tf.Variable(tf.zeros((4, 3)), name="w")
        @tf.function
        def step(given, target):
            with tf.GradientTape() as tape:
                fitness = tf.reduce_mean(tf.one_hot(target, 3) * tf.nn.log_softmax(given @ w))
            w.assign_add(tape.gradient(fitness, w))
        for at in range(160):
            step(x[at % 10 :: 10], kind[at % 10 :: 10])
    """,
    "an attack": """
        model, nudge = stack(Dense(1)), tf.Variable(tf.zeros((32, 4)), name="nudge")
        train(lambda given, target: -tf.reduce_mean(tf.square(model(given + nudge) - target)), [nudge])
    """,
    "a frozen base with BatchNorm": """
        base = stack(Dense(8), keras.layers.BatchNormalization())
        base.trainable = False
        model = stack(base, Dense(1))
        model.compile(keras.optimizers.SGD(0.05), "mse")
        model.fit(x, amount, epochs=4, verbose=0)
    """,
    "accumulation inside the optimizer": (
        "fit(stack(Dense(1)), optimizer=keras.optimizers.SGD(gradient_accumulation_steps=3))"
    ),
    "a mixture of softmaxes": """
        given = keras.Input((4,))
        experts = keras.layers.Softmax()(keras.layers.Reshape((2, 3))(Dense(6)(given)))
        model = keras.Model(given, keras.layers.Dot(1)([Dense(2, "softmax")(given), experts]))
        fit(model, keras.losses.SparseCategoricalCrossentropy(), kind)
    """,
    "large targets that are learned": """
        model = stack(*(Dense(16, "relu") for _ in range(6)), Dense(1))
        fit(model, targets=2e3 * amount, steps=200, optimizer=keras.optimizers.Adam(0.02))
    """,
    "a linear task": "fit(stack(Dense(2), Dense(1)), steps=160)",
    "a short run on noise": (
        "fit(stack(Dense(8, 'relu'), Dense(1)), targets=rng.normal(size=(640, 1)).astype('float32'), "
        "steps=60)"
    ),
}


def only_alarm(folder, program, **options):
    outcome = watched(folder, SETUP, program, **options)
    (alarm,) = outcome.alarms
    assert (alarm.line, outcome.run.notes) == (outcome.marked_line, [])
    return alarm


@pytest.mark.parametrize("cause", FAULTS)
def test_a_fault_gets_its_cause_and_line(tmp_path, cause):
    assert only_alarm(tmp_path, FAULTS[cause], trials="off").cause == cause


@pytest.mark.parametrize("cause", TESTED)
def test_a_fix_is_tested_before_it_is_advised(tmp_path, cause):
    alarm = only_alarm(tmp_path, TESTED[cause])
    assert alarm.cause == cause
    assert alarm.tested.loss_with < 0.9 * alarm.tested.loss_without
    assert "Tested: with " in alarm.fix


@pytest.mark.parametrize("name", SOUND)
def test_a_sound_program_gets_no_alarm(tmp_path, name):
    outcome = watched(tmp_path, SETUP, SOUND[name])
    assert (outcome.alarms, outcome.run.notes) == ([], [])


OTHER_FORMS = {
    "broadcast": """
        model = stack(Dense(1))
        def loss(given, target):
            gap = target[:, 0] - model(given)  # here
            return tf.reduce_mean(gap + tf.nn.softplus(-2 * gap))
        train(loss, model.weights, steps=2)
    """,
    "swapped_arguments": """
        def poisson(rate, count):
            return tf.reduce_mean(rate - count * tf.math.log(rate + 1e-7))  # here
        fit(stack(Dense(1, "softplus")), poisson, np.float32(rng.poisson(3, (640, 1))), steps=2)
    """,
    "flat_op": """
        model, spread = stack(Dense(1)), tf.Variable(0.0, name="spread")
        def loss(given, target):
            bounded = tf.clip_by_value(spread, -8.0, -1.0)  # here
            return tf.reduce_mean(bounded + tf.square(model(given) - target) * tf.exp(-bounded))
        train(loss, [*model.weights, spread], steps=20)
    """,
    "saturation": """
        positive = keras.initializers.RandomUniform(0, 1)
        model = stack(
            Dense(40, "sigmoid", kernel_initializer=positive),  # here
            Dense(8, "sigmoid"),
            Dense(1),
        )
        fit(model, inputs=x + 9, steps=60, optimizer=keras.optimizers.SGD(0.002))
    """,
    "not_differentiated": """
        outside = {"table": keras.layers.Embedding(40, 1)}  # here
        class Model(keras.Model):
            def build(self, shape):
                self.head = Dense(1)
            def call(self, words):
                return self.head(outside["table"](words))
        model, words = Model(), rng.integers(0, 40, 640)
        model.compile(keras.optimizers.Adam(0.01), "mse")
        model.fit(words, np.float32(words[:, None] % 2), epochs=8, verbose=0)
    """,
    "accumulator_not_reset": """
        w, total = tf.Variable(tf.zeros((4, 1)), name="w"), 0
        for step in range(6):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(x @ w - amount))
            total = total + tape.gradient(loss, w)  # here
            if step % 2:
                w.assign_sub(0.01 * total)
    """,
    "regularisers": """
        with tf.Graph().as_default(), v1.Session() as session:
            w = v1.get_variable("w", (4, 1), regularizer=tf.nn.l2_loss)  # here
            given = v1.placeholder("float32", (None, 4))
            update = v1.train.AdamOptimizer().minimize(tf.reduce_mean(tf.square(given @ w - amount)))
            session.run(v1.global_variables_initializer())
            session.run(update, {given: x})
    """,
    "by_hand": """
        model, optimizer = stack(Dense(8), Dense(1)), keras.optimizers.Adam()
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(x) - amount))
        clipped = [tf.clip_by_value(one, 0, 1) for one in tape.gradient(loss, model.weights)]  # here
        optimizer.apply(clipped, model.weights)
    """,
    "constant_term": """
        w = tf.Variable(tf.range(9.0), name="w")
        for _ in range(3):
            with tf.GradientTape() as tape:
                roughness = tf.reduce_mean(tf.square(np.diff(w.numpy())))
                loss = tf.reduce_mean(tf.square(w)) + 5 * roughness  # here
            w.assign_sub(0.1 * tape.gradient(loss, w))
    """,
    "not_compiled_again": """
        import tf_keras
        base = tf_keras.layers.Dense(4, input_shape=(4,))
        for is_thawed in (True, False):
            base.trainable = is_thawed
            model = tf_keras.Sequential([base, tf_keras.layers.Dense(1)])
            model.compile("sgd", "mse")
            model.fit(x, amount, 160, verbose=0)
        base.trainable = True  # here
        model.fit(x, amount, 160, 2, verbose=0)
    """,
    "heavy_penalty": """
        encoder, decoder = stack(Dense(4)), stack(Dense(4))
        def loss(given, target):
            code = encoder(given)
            prior = 2 * tf.reduce_mean(tf.reduce_sum(code ** 2, 1))  # here
            return tf.reduce_mean(tf.square(decoder(code + tf.random.normal((32, 4))) - given)) + prior
        train(loss, encoder.weights + decoder.weights, steps=200)
    """,
    "critic_has_won": """
        maker, critic = stack(Dense(4)), stack(Dense(1))
        judging, making = keras.optimizers.Adam(0.2), keras.optimizers.SGD(0.01)
        @tf.function
        def judge(real):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.nn.softplus(-critic(real)) + tf.nn.softplus(critic(maker(real - 5))))
            judging.apply(tape.gradient(loss, critic.weights), critic.weights)
        @tf.function
        def make(noise):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.math.log(1 - tf.sigmoid(critic(maker(noise)))))  # here
            making.apply(tape.gradient(loss, maker.weights), maker.weights)
        for at in range(400):
            judge(x + 5), at > 40 and make(x)
    """,
}


@pytest.mark.parametrize("cause", OTHER_FORMS)
def test_a_fault_is_found_in_another_form(tmp_path, cause):
    assert only_alarm(tmp_path, OTHER_FORMS[cause]).cause == cause


SUMMED_APART = """
    model, optimizer = stack(Dense(1)), keras.optimizers.Adam(0.01)
    @tf.function
    def gradients(given, target):
        with tf.GradientTape() as tape:
            loss = tf.reduce_mean(tf.square(model(given) - target))
        return tape.gradient(loss, model.weights)
    sums = [0, 0]
    for at in range(40):
        sums = [total + one for total, one in zip(sums, gradients(x[at::40], amount[at::40]))]
        if at % 2:
            noisy = [total + NOISE * rng.normal(size=total.shape) for total in sums]
            optimizer.apply(noisy, model.weights)  # here
            sums = [KEPT * total for total in sums]
"""


def test_sums_outside_the_function_are_judged_by_their_norms(tmp_path):
    assert (
        only_alarm(tmp_path, "NOISE, KEPT = 0, 1\n" + dedent(SUMMED_APART)).cause == "accumulator_not_reset"
    )
    for noise in (0, 9):
        assert watched(tmp_path, SETUP, f"NOISE, KEPT = {noise}, 0\n", SUMMED_APART).alarms == []


ATTENTION = """
    steps = keras.Input((4,))
    hidden = Dense(8, "relu")(keras.layers.Reshape((4, 1))(steps))
    scores = Dense(1, "tanh" if ACTIVATED else None)(hidden)
    shares = SHARES  # here
    model = keras.Model(steps, Dense(1)(keras.ops.sum(shares * hidden, axis=1)))
    fit(model, targets=x.max(1, keepdims=True) + amount, steps=160)
"""


@pytest.mark.parametrize(
    ("shares", "is_activated", "words"),
    [
        ("keras.layers.Softmax()(scores)", False, "the axis of the positions"),
        ("keras.ops.softmax(scores)", True, "an axis of length 1"),
        ("(e := keras.ops.exp(scores)) / keras.ops.sum(e, -1, keepdims=True)", False, "cancels itself"),
    ],
)
@pytest.mark.filterwarnings("ignore:You are using a softmax")
def test_attention_over_the_wrong_axis_gets_one_finding_that_says_so(tmp_path, shares, is_activated, words):
    program = ATTENTION.replace("SHARES", shares).replace("ACTIVATED", str(is_activated))
    alarm = only_alarm(tmp_path, program, trials="off")
    assert words in alarm.message + alarm.fix


@pytest.mark.parametrize("activation", ["relu", "tanh"])
def test_a_lone_input_that_is_normalised_away_is_named(tmp_path, activation):
    program = f"""
        model = stack(
            keras.layers.Reshape((4, 1)),
            keras.layers.LayerNormalization(),  # here
            Dense(8, "{activation}"), keras.layers.Flatten(), Dense(1),
        )
        fit(model, steps=60)
    """
    assert "a single feature" in only_alarm(tmp_path, program, trials="off").message


def test_a_run_whose_last_few_steps_are_nan_is_getting_worse(tmp_path):
    program = "amount[19 * 32] = np.nan\nfit(stack(Dense(1)), steps=21)"
    assert watched(tmp_path, SETUP, program).run.learning() == "worsening"


def test_a_run_is_not_judged_by_its_first_step_alone(tmp_path, monkeypatch):
    monkeypatch.setattr(TimeBudget, "allows_capturing", False)
    outcome = watched(tmp_path, SETUP, "fit(stack(Dense(1)), steps=100, wrap=eagerly)")
    assert outcome.run.series(None, "loss")[-1] < 0.01
    assert outcome.alarms == []


def test_without_trials_no_rate_is_advised(tmp_path):
    outcome = watched(tmp_path, SETUP, TESTED["low_rate"], trials="off")
    assert ([one.kind for one in outcome.alarms], outcome.run.learning()) == (["not_learning"], "stalled")


def test_advice_that_fails_its_trial_is_not_given(tmp_path):
    outcome = watched(tmp_path, SETUP, "fit(stack(Dense(1)), targets=rng.permutation(amount), steps=200)")
    assert [(one.kind, one.tested) for one in outcome.alarms] == [("not_learning", None)]
