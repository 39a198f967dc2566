"""What models are called, choosing by that name, and the expression behind a NaN."""

import keras
import pytest
import tensorflow as tf

import gradviz
from gradviz.cli.main import main


class Holder:
    def __init__(self, **parts):
        vars(self).update(parts)


class Dense(keras.Model):
    def __init__(self):
        super().__init__()
        self.layer = keras.layers.Dense(1)

    def call(self, x):
        return self.layer(x)


def unnamed(**options):
    return keras.Sequential([keras.Input((2,)), keras.layers.Dense(1)], **options)


def update(model):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(model(tf.ones((1, 2))))
    tape.gradient(loss, model.trainable_variables)


def test_a_model_takes_the_name_that_the_script_holds_it_by(tmp_path):
    agent = Holder(actor=unnamed(), critic=Holder(model=unnamed()))
    target, given, heads = Dense(), unnamed(name="mine"), [unnamed(), unnamed()]
    with gradviz.watch(tmp_path / "run.gradviz") as run:
        for model in (agent.actor, agent.critic.model, target, given, *heads):
            update(model)
    assert run.streams == ["actor", "critic", "target", "mine", "heads_0", "heads_1"]


@pytest.mark.parametrize("match", ["scope", "regex", "text"])
def test_only_one_model_is_recorded_or_reported_by_its_name(tmp_path, match, capsys):
    generator, critic = unnamed(name="generator"), unnamed(name="critic")
    with gradviz.watch(tmp_path / "one.gradviz", select="generator", match=match) as one:
        update(generator), update(critic)
    assert one.streams == ["generator"] and one.series(f"{generator.layers[0].name}/bias").tolist() == [1]
    with gradviz.watch(tmp_path / "both.gradviz") as both:
        update(generator), update(critic)
    assert main(["report", str(both.path), "--select", "critic/", "--match", match]) == 0
    report = capsys.readouterr().out
    assert f"{critic.layers[0].name}/bias" in report and f"{generator.layers[0].name}/bias" not in report


@pytest.mark.parametrize("wrap", [lambda step: step, tf.function])
@pytest.mark.parametrize(("value", "expression"), [(0.0, "tf.math.log(p)"), (1.0, "tf.math.log(1 - p)")])
def test_of_two_logs_on_a_line_the_right_one_is_named(tmp_path, wrap, value, expression):
    p = tf.Variable(value)

    def step():
        with tf.GradientTape() as tape:
            loss = tf.math.log(p) + tf.math.log(1 - p)
        return tape.gradient(loss, p)

    with gradviz.watch(tmp_path / "run.gradviz") as run:
        wrap(step)()
    assert [(one.op, one.expression) for one in run.findings] == [("Log", expression)]
