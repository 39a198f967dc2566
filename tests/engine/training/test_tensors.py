import keras as keras3
import numpy as np
import pytest
import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.engine.process.server import Server
from gradviz.engine.recorder.run_control import RunControl
from gradviz.engine.training.summary import summarise
from gradviz.messages.replies import Ascended, FrameComputed, TableWanted
from gradviz.messages.requests import Ascend, ComputeSaliency, PreviewData, SavePicture, TakeTable
from gradviz.tables.opening import read_table
from tests.engine.loaders.graphs import checkpoint, close_to, frozen, norm, v1
from tests.engine.training.kit import (
    KERNEL,
    X,
    Y,
    both_keras,
    linear_files,
    make_plan,
    npz,
    piped,
    saved,
    stack,
    train,
)

FIRST = np.array([[1, -2, 0.5], [0, 3, 1], [2, 1, -1]], np.float32)
SUBCLASSED = """
import keras, numpy as np

class Net(keras.Model):
    def __init__(self):
        super().__init__()
        self.inner = keras.layers.Dense(1, kernel_initializer="ones", name="inner")

    def call(self, x):
        return 3 * self.inner(x)

def build():
    return Net()
"""


def two_keras_layers(keras, folder):
    dense = keras.layers.Dense
    model = stack(keras, dense(3, use_bias=False, name="hidden"), dense(1, use_bias=False, name="out"))
    model.set_weights([FIRST, KERNEL])
    model.compile("sgd", "mse")
    return saved(model, folder)


def two_graph_layers(_, folder):
    with checkpoint(folder) as path:
        x, y = v1.placeholder(tf.float32, (None, 3), "in"), v1.placeholder(tf.float32, (None, 1), "y")
        for name, value in (("hidden", FIRST), ("out", KERNEL)):
            with v1.variable_scope(name):
                x = x @ v1.get_variable("kernel", initializer=value)
        v1.losses.mean_squared_error(y, x)
    return path


@pytest.mark.parametrize("make", [two_keras_layers, two_graph_layers])
def test_any_tensor_by_any_tensor(tmp_path, make):
    files = {"model": make(keras3, tmp_path), "data": npz(tmp_path, x=X, y=Y)}
    by_hidden = 2 * (X @ FIRST @ KERNEL - Y) / len(X) @ KERNEL.T
    run, _ = train(tmp_path, wrt=["hidden[2]", "in:0", "out/kernel"], **files)
    assert norm(run, "hidden[2]") == close_to(by_hidden[:, 2])
    assert norm(run, "in") == close_to(by_hidden @ FIRST.T)
    assert run.series("out/kernel", "applied_norm")[0] > 0
    assert {one.name for one in run.variables if one.is_tensor} == {"hidden[2]", "in"}

    run, _ = train(tmp_path, objective="hidden[1]", **files)
    assert norm(run, "hidden/kernel") == close_to(X.sum(axis=0))
    assert np.isnan(norm(run, "out/kernel"))


@pytest.mark.parametrize("make", [two_keras_layers, two_graph_layers])
def test_an_unconnected_pair_shows_none_and_why(tmp_path, make):
    run, _ = train(tmp_path, model=make(keras3, tmp_path), objective="hidden", wrt=["out"], steps=2)
    assert [(one.kind, one.cause) for one in run.findings] == [("no_gradient", "unused")]
    assert len(run.series("out", "grad_norm")) == 2 and np.isnan(norm(run, "out"))


@both_keras
def test_layers_are_offered_and_wrong_names_get_near_ones(tmp_path, keras):
    path = two_keras_layers(keras, tmp_path)
    choices = {
        one.name: (one.role, one.node, one.shape) for one in summarise(TrainOptions(model=path)).tensors
    }
    assert choices["hidden"] == ("layer", "hidden", (None, 3)) and choices["in"][0] == "input"
    with pytest.raises(InputError, match=r"^--wrt: the model has no tensor 'hiden'. The nearest: hidden,"):
        make_plan(tmp_path, model=path, wrt=["hiden"])
    with pytest.raises(InputError, match="channels 0 to 2"):
        make_plan(tmp_path, model=path, objective="hidden[3]")


def test_a_function_builds_a_subclassed_model(tmp_path):
    (tmp_path / "net.py").write_text(SUBCLASSED)
    files = {"model": f"{tmp_path / 'net.py'}:build", "data": npz(tmp_path, x=X, y=Y)}
    run, _ = train(tmp_path, objective="output", wrt=["inner", "inner/bias"], **files)
    assert norm(run, "inner") == close_to(np.full(len(X), 3)) and norm(run, "inner/bias") == 3 * len(X)
    with pytest.raises(InputError, match="nearest: build"):
        make_plan(tmp_path, model=f"{tmp_path / 'net.py'}:biuld", overwrite=True)


class Asker:
    def __init__(self):
        self.control, self.answers = RunControl(), []
        self._server = Server(self._hear, self.control)

    def _hear(self, reply):
        if isinstance(reply, TableWanted):
            self._server.answer(piped(TakeTable(read_table(reply.options))))
        else:
            self.answers.append(piped(reply))

    def __call__(self, request):
        """Return the frames."""
        self.answers.clear()
        self._server.answer(piped(request))
        return [one.frame for one in self.answers if isinstance(one, FrameComputed)]


def test_saliency_of_a_tables_row_has_a_bar_for_each_column(tmp_path):
    (tmp_path / "t.csv").write_text("age,size,rooms,price\n1,2,3,4\n5,6,7,8\n")
    options, ask = TrainOptions(**linear_files(keras3, tmp_path) | {"data": str(tmp_path / "t.csv")}), Asker()
    (frame,) = ask(ComputeSaliency(options, example=1))
    assert (frame.kind, frame.labels, list(frame.values)) == ("bars", ("age", "size", "rooms"), [5, 6, 7])
    assert list(frame.gradient) == list(KERNEL[:, 0]) and frame.value == 10.5
    assert not ask(ComputeSaliency(options, example=2)) and "no example 2" in ask.answers[0].message
    ask(PreviewData(options))
    assert ask.answers[0].preview.titles[0] == "age"


def test_ascent_raises_the_objective_and_saves_the_picture(tmp_path):
    ask, options = Asker(), TrainOptions(example="dream", objective="patterns[1]")
    ascend = Ascend(ComputeSaliency(options), steps=10, rate=0.02)
    first, *_, last = ask(ascend)
    assert (first.step, last.step, ask.answers[-1]) == (0, 10, Ascended())
    assert last.value > 5 * first.value and last.gradient.shape == (96, 96)
    ask(SavePicture(str(tmp_path / "dream.png")))
    np.testing.assert_array_equal(tf.io.decode_png((tmp_path / "dream.png").read_bytes()), last.values)
    ask.control.stop()
    assert [frame.step for frame in ask(ascend)] == [0]


def test_saliency_of_an_image_in_a_frozen_graph(tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(300, 300, 3), dtype=np.uint8)
    (tmp_path / "cat.png").write_bytes(tf.io.encode_png(pixels).numpy())
    with frozen(tmp_path) as path:
        v1.placeholder(tf.float32, (2, 300, 300, 3), "image")[:, 11, 21] * [1, -4, 2]
    ask = Asker()
    frames = ask(ComputeSaliency(TrainOptions(model=path, data=str(tmp_path / "cat.png"))))
    assert frames, ask.answers
    np.testing.assert_array_equal(frames[0].values, pixels[::2, ::2])
    assert frames[0].gradient[5, 10] == frames[0].gradient.sum() == 4
