"""No global switch, and no private name that moves, breaks a program or bends a number."""

import pytest

from gradviz.engine.private import hook_places
from tests.engine.programs import run_alone, watched


@pytest.mark.parametrize(
    "switches",
    [
        ["one", "numpy errors", "warnings as errors", "determinism", "check numerics"],
        [
            "one",
            "all intermediates",
            "explicit copies",
            "float64",
            "old shapes",
            "numpy behaviour",
            "weak types",
            "debug dump",
        ],
        ["two", "strict placement", "asynchronous", "determinism", "auto clustering"],
    ],
    ids=lambda switches: switches[1],
)
def test_a_healthy_step_is_recorded_under_each_switch(tmp_path, switches):
    assert run_alone("watch.switches", tmp_path, *switches).splitlines()[-1] == "done"


def test_gradients_on_two_devices(tmp_path):
    assert run_alone("watch.two_devices", tmp_path).splitlines()[-1] == "done"


SCALED = """
w = keras.Variable(1.0, name="w")
optimizer = keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(0.25, clipnorm=1.0))
for _ in range(2):
    with tf.GradientTape() as tape:
        loss = optimizer.scale_loss(w * w)
    optimizer.apply(tape.gradient(loss, [w]), [w])
"""


def move(monkeypatch, name):
    place = getattr(hook_places, name)
    monkeypatch.setattr(hook_places, name, place._replace(path=f"{place.path}_elsewhere"))


@pytest.mark.parametrize(
    "name", ["KERAS_CLIP", "KERAS_APPLY", "TAPE_BACKWARD", "TAPE_START", "FUNCTION_DEFINE"]
)
def test_a_missing_name_costs_only_its_own_hook(tmp_path, monkeypatch, name):
    move(monkeypatch, name)
    outcome = watched(tmp_path, SCALED)
    (note,) = outcome.run.notes
    assert "this version has no" in note
    assert outcome.run.series("w") == pytest.approx([2, 1.5])
    assert outcome.run.series("w", "applied_norm") == pytest.approx([1, 1])


def test_a_scale_that_cannot_be_read_gives_no_number(tmp_path, monkeypatch):
    move(monkeypatch, "KERAS_ADAPTING_SCALE")
    outcome = watched(tmp_path, SCALED)
    assert (outcome.run.steps, float(outcome.names["w"])) == (0, 0.5)
    assert "may be scaled" in outcome.run.notes[-1]


def test_hooks_pass_on_arguments_that_they_do_not_know(tmp_path, monkeypatch):
    seen = []

    def widen(owner, name):
        original = getattr(owner, name)

        def widened(*args, extra=None, **kwargs):
            seen.append(extra)
            return original(*args, **kwargs)

        monkeypatch.setattr(owner, name, widened)

    for place in (hook_places.TAPE_GRADIENT, hook_places.TAPE_WATCH, hook_places.KERAS_APPLY):
        widen(place.owner(), place.name)
    program = """
    w = keras.Variable(1.0, name="w")
    with tf.GradientTape() as tape:
        tape.watch(w.value, extra=1)
        loss = w * w
    keras.optimizers.SGD(0.25).apply(tape.gradient(loss, [w], extra=2), [w], extra=3)
    """
    run = watched(tmp_path, program).run
    assert (seen, run.notes, run.series("w", "applied_norm").tolist()) == ([1, 2, 3], [], [2])
