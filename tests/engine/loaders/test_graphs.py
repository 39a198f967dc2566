import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras

from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.engine.loaders.formats import identify
from gradviz.engine.training.input_gradient import InputGradient
from gradviz.engine.training.summary import summarise
from gradviz.messages.encoding import decode, encode
from tests.engine.loaders.graphs import checkpoint, close_to, exported, frozen, norm, v1
from tests.engine.training.kit import KERNEL, SAMPLES, X, Y, linear_gradients, make_plan, npz, train


def summary_of(path, **fields):
    return summarise(TrainOptions(model=str(path), **fields))


@pytest.mark.parametrize(
    "part",
    [
        *(f"tf1_checkpoint/{one}" for one in ("", "checkpoint", "model.ckpt", "model.ckpt.index")),
        "tf1_checkpoint/model.ckpt.data-00000-of-00001",
        *(
            f"k2_savedmodel/{one}"
            for one in ("", "keras_metadata.pb", "variables", "variables/variables.index")
        ),
    ],
)
def test_any_file_of_a_model_leads_to_it(part):
    files = identify(SAMPLES / part)
    assert files.definition.name in ("model.ckpt.meta", "saved_model.pb")
    assert files.checkpoint.name in ("model.ckpt", "variables")


def test_the_latest_checkpoint_is_found_on_another_machine(tmp_path):
    for name in ("m-9.meta", "m-9.index", "m-10.index", "m-11.index"):
        (tmp_path / name).touch()
    (tmp_path / "checkpoint").write_text('model_checkpoint_path: "C:\\\\old\\\\m-10"\n')
    files = identify(tmp_path)
    assert (files.definition.name, files.checkpoint.name) == ("m-9.meta", "m-10")


@pytest.mark.parametrize(
    ("model", "data", "variable", "expected"),
    [
        ("tf1_checkpoint", "tf1_checkpoint", "net/hidden1/weights", 0.43998873),
        ("tf1_savedmodel", "tf1_checkpoint", "net/hidden2/biases", 0.09270589),
        ("tf1_checkpoint_rnn", "tf1_checkpoint_rnn", "rnn/lstm_cell/kernel", 0.51993865),
    ],
)
def test_gradients_equal_those_of_tensorflow_1_15(tmp_path, model, data, variable, expected):
    run, notes = train(tmp_path, model=str(SAMPLES / model), data=str(SAMPLES / f"{data}_batch.npz"))
    assert norm(run, variable) == close_to(expected)
    assert "own loss" in notes and "Not used" not in notes
    assert tf.compat.v1.control_flow_v2_enabled()


def test_a_checkpoint_offers_its_choices():
    summary = decode(encode(summary_of(SAMPLES / "tf1_savedmodel")))
    assert (summary.signatures, summary.train_ops) == (("serving_default",), ("train/Adam",))
    assert (summary.defaults.objective, summary.defaults.learning_rate) == ("loss/xent", 0.01)
    assert {one.name: one.value for one in summary.placeholders} == {
        "x": None,
        "input/y": None,
        "keep_prob": 1,
    }
    layer = next(one for one in summary.tensors if one.name == "net/hidden1")
    assert (layer.role, layer.node, layer.shape[0]) == ("layer", "net/hidden1/", None)
    nodes = {node.id: node for node in summary.graph.nodes}
    assert nodes["net/hidden1/MatMul"].variables == ("net/hidden1/weights",)
    assert ("input/x", "net/hidden1/MatMul") in summary.graph.edges
    assert all(one.node in nodes for one in summary.tensors)
    assert not any("Adam" in name or "save" in name for name in nodes)


def test_an_input_pipeline_is_cut_off_and_partitions_are_restored(tmp_path):
    with checkpoint(tmp_path) as path:
        rows = tf.data.TextLineDataset(str(tmp_path / "gone.txt")).map(lambda _: (tf.zeros(3), tf.zeros(1)))
        x, y = v1.data.make_one_shot_iterator(rows.batch(8)).get_next()
        w = v1.get_variable(
            "w", (3, 1), initializer=v1.constant_initializer(2), partitioner=v1.fixed_size_partitioner(3)
        )
        v1.train.GradientDescentOptimizer(0.5).minimize(
            tf.reduce_mean((x @ tf.convert_to_tensor(w) - y) ** 2)
        )
    data = npz(tmp_path, x=X, y=Y)
    run, _ = train(tmp_path, model=path, data=data, save=str(tmp_path / "after"))
    expected, _ = linear_gradients(np.full((3, 1), 2))
    assert norm(run, "w/part_1") == close_to(expected[1])
    after = tf.train.load_variable(str(tmp_path / "after" / "model.ckpt-7"), "w")
    np.testing.assert_allclose(after, 2 - 0.5 * expected, rtol=1e-5)


def test_tokens_labels_and_settings_get_fitting_values(tmp_path):
    with checkpoint(tmp_path) as path:
        words, labels = (
            v1.placeholder(tf.int32, (None, None), "words"),
            v1.placeholder(tf.int64, (None,), "y"),
        )
        table = v1.get_variable("table", (11, 4), use_resource=False)
        logits = tf.reduce_mean(tf.nn.embedding_lookup(table, words), 1) @ v1.get_variable("w", (4, 5))
        logits *= v1.placeholder(tf.float32, None, "keep_prob")
        v1.losses.sparse_softmax_cross_entropy(labels, logits)
    (words,), (labels,) = make_plan(tmp_path, model=path).task.source.batch(0)
    assert (words.shape, words.max(), labels.shape, labels.max()) == ((32, 32), 10, (32,), 4)
    run, notes = train(tmp_path, model=path, clip_kind="norm", clip_bound=1e-4)
    assert "keep_prob = 1" in notes
    assert run.series("table", "applied_norm")[0] == close_to(1e-4)
    assert norm(train(tmp_path, model=path, feeds={"keep_prob": 0})[0], "w") == 0


def test_calls_are_inlined_even_inside_loops(tmp_path):
    product = tf.function(lambda x, w: (tf.matmul(x, w, name="product"), 7.0))

    def twice(module, x):
        def body(total):
            return [total + product(x, module.w)[0] / 2]

        with tf.name_scope("head"):
            start = product(x, module.w)[0] * 0
        return tf.while_loop(lambda _: True, body, [start], maximum_iterations=2)[0]

    path = exported(tmp_path, twice, spare=tf.Variable(1.0))
    assert "head/product" in {one.name for one in summary_of(path).tensors}
    run, _ = train(
        tmp_path, model=path, data=npz(tmp_path, x=X, y=Y), optimizer="sgd", save=str(tmp_path / "b")
    )
    expected, _ = linear_gradients()
    assert norm(run, "w") == close_to(expected)
    assert np.isnan(norm(run, "spare"))
    np.testing.assert_allclose(
        tf.saved_model.load(str(tmp_path / "b")).w, KERNEL - 0.001 * expected, rtol=1e-5
    )


def test_an_export_has_the_gradients_of_the_model_that_it_came_from(tmp_path):
    tokens, numbers = keras.Input((4,), dtype="int32", name="tokens"), keras.Input((3,), name="numbers")
    text = keras.layers.GRU(2)(keras.layers.Embedding(9, 2, mask_zero=True, name="table")(tokens))
    joined = keras.layers.Concatenate()([text, keras.layers.Dense(2, "silu", name="side")(numbers)])
    model = keras.Model([tokens, numbers], keras.layers.Dense(3, "softmax")(joined))
    model.export(str(tmp_path / "export"), verbose=False)
    arrays = {"tokens": np.arange(32).reshape(8, 4) % 9, "numbers": X, "y": np.arange(8) % 3}
    with tf.GradientTape() as tape:
        result = model([arrays["tokens"], X])
        loss = keras.losses.SparseCategoricalCrossentropy()(arrays["y"], result)
    expected = tape.gradient(loss, [model.get_layer(name).weights[0] for name in ("table", "side")])
    run, _ = train(tmp_path, model=str(tmp_path / "export"), data=npz(tmp_path, **arrays))
    assert norm(run, "table/embeddings") == close_to(tf.convert_to_tensor(expected[0]))
    assert norm(run, "side/kernel") == close_to(expected[1])


def test_a_keras_2_saved_model_keeps_its_layers_or_else_opens_as_a_graph(tmp_path):
    summary = summary_of(SAMPLES / "k2_savedmodel")
    assert (summary.format, summary.defaults.loss) == ("Keras 2 SavedModel", "mean_squared_error")
    metadata = shutil.copytree(SAMPLES / "k2_savedmodel", tmp_path / "m") / "keras_metadata.pb"
    metadata.write_bytes(metadata.read_bytes().replace(b'"Dense"', b'"Fancy"'))
    summary = summary_of(tmp_path / "m")
    assert summary.format == "TensorFlow 2 SavedModel" and "Fancy" in summary.notes[0]
    assert sum(one.trainable for one in summary.variables) == 6


def test_a_frozen_graph_is_differentiated_by_its_input(tmp_path):
    kernel = np.array([[1, 0], [0, 2], [-1, 3]], np.float32)
    with frozen(tmp_path) as path:
        tf.nn.softmax(v1.placeholder(tf.float32, None, "x") @ kernel, name="probs")
    run, notes = train(tmp_path, model=path, data=npz(tmp_path, x=X))
    assert norm(run, "x") == close_to(kernel.T[(X @ kernel).argmax(axis=1)])
    assert "top class's logit" in notes
    assert summary_of(path).placeholders[0].shape == (None, 3)


@pytest.mark.parametrize(("dropout", "value"), [("keep_prob", 1), ("rate", 0)])
def test_an_unnamed_placeholder_of_dropout_drops_nothing(tmp_path, dropout, value):
    with checkpoint(tmp_path) as path:
        x, y, share = (v1.placeholder("float", shape) for shape in ((None, 3), (None, 1), None))
        result = tf.matmul(v1.nn.dropout(x, **{dropout: share}), v1.Variable(KERNEL, name="w"))
        v1.train.AdamOptimizer().minimize(tf.reduce_mean((result - y) ** 2))
    run, notes = train(tmp_path, model=path, data=npz(tmp_path, x=X, y=Y))
    assert f"Placeholder_2 = {value}" in notes
    assert norm(run, "w") == close_to(linear_gradients()[0])


@pytest.mark.parametrize("decodes", [False, True])
def test_a_picture_of_bytes_is_differentiated_as_floats_and_through_a_branch(tmp_path, decodes):
    (tmp_path / "grey.png").write_bytes(tf.io.encode_png(np.full((2, 2, 3), 5, np.uint8)).numpy())
    with frozen(tmp_path) as path:
        given = tf.io.decode_jpeg(b"", 3) if decodes else v1.placeholder(tf.uint8, (None, None, None, 3))
        pixels = tf.cast(given, tf.float32)
        pixels = tf.expand_dims(pixels, 0) if decodes else pixels
        tf.cond(v1.placeholder(tf.bool, name="is_training"), lambda: pixels, lambda: pixels**2)
    files = {"model": path, "data": str(tmp_path / "grey.png")}
    assert norm(train(tmp_path, **files)[0], pixels.op.name) == close_to(np.full(12, 10))
    assert InputGradient(TrainOptions(**files)).frame().gradient.tolist() == [[10, 10], [10, 10]]


def test_a_saved_model_reads_its_own_vocabulary_without_trust(tmp_path):
    (tmp_path / "words.txt").write_text("bad\ngood\n")
    lines = tf.lookup.TextFileInitializer(str(tmp_path / "words.txt"), tf.string, -2, tf.int64, -1)
    path = exported(
        tmp_path,
        lambda module, x: tf.gather(module.w, module.table.lookup(x)),
        tf.TensorSpec((None,), tf.string),
        table=tf.lookup.StaticHashTable(lines, 2),
    )
    (tmp_path / "words.txt").unlink()
    run, _ = train(tmp_path, model=path, data=npz(tmp_path, x=np.array(["good"] * 3), y=np.zeros((3, 1))))
    assert norm(run, "w") == close_to(2 * KERNEL[1])


def writing(path, then):
    with tf.control_dependencies([tf.io.write_file(str(path), "ran")]):
        return tf.identity(then)


def in_the_graph(folder, marker):
    with frozen(folder) as path:
        writing(marker, v1.placeholder(tf.float32, (None, 3)) * 2)
    return path


def in_a_branch(folder, marker):
    return exported(
        folder, lambda module, x: tf.cond(tf.size(x) > 0, lambda: writing(marker, x), lambda: x) @ module.w
    )


def in_an_initializer(folder, marker):
    with frozen(folder) as path:
        v1.placeholder(tf.float32, (None, 3)) @ v1.Variable(writing(marker, KERNEL), name="w")
    return path


def in_the_main_op(folder, marker):
    with tf.Graph().as_default(), v1.Session() as session:
        v1.placeholder(tf.float32, (None, 3)) * 2
        builder = v1.saved_model.Builder(str(folder / "export"))
        builder.add_meta_graph_and_variables(session, ["serve"], main_op=writing(marker, 1.0).op)
        builder.save()
    return str(folder / "export")


@pytest.mark.parametrize("make", [in_the_graph, in_a_branch, in_an_initializer, in_the_main_op])
def test_a_file_op_runs_only_with_trust(tmp_path, make):
    marker = tmp_path / "marker"
    path = make(tmp_path, marker)
    summary_of(path)
    with pytest.raises(InputError, match="--trust") as refusal:
        train(tmp_path, model=path)
    assert len(refusal.value.hazards) == 1 and "WriteFile" in refusal.value.hazards[0]
    assert not marker.exists()
    train(tmp_path, model=path, trust=True)
    assert marker.read_text() == "ran"


def test_only_what_the_objective_needs_is_screened(tmp_path):
    with frozen(tmp_path) as path:
        doubled = tf.multiply(v1.placeholder(tf.float32, (None, 3), "x"), 2, name="doubled")
        v1.py_func(np.sin, [doubled], tf.float32, stateful=False, name="python")
    with pytest.raises(InputError, match="PyFuncStateless in 'python'"):
        make_plan(tmp_path, model=path)
    assert norm(train(tmp_path, model=path, objective="doubled")[0], "x") == close_to(np.full((32, 3), 2))


def test_ops_that_tensorflow_lacks_are_named(tmp_path):
    text = 'node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }'
    (tmp_path / "g.pbtxt").write_text(f'{text} node {{ name: "y" op: "FancyOp" input: "x" }}')
    assert "FancyOp" in summary_of(tmp_path / "g.pbtxt").notes[0]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"signature": "serving"}, "nearest: serving_default"),
        ({"train_op": "adam"}, "nearest: train/Adam"),
        ({"objective": "loss/xnet"}, "nearest: loss/xent"),
        ({"feeds": {"keep": 1}}, "nearest: keep_prob"),
        ({"optimizer": "nadam"}, "Choose from: sgd"),
        ({"xla": True}, "without XLA"),
    ],
)
def test_a_wrong_choice_gets_the_right_ones(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        make_plan(tmp_path, model=str(SAMPLES / "tf1_savedmodel"), **fields)


def test_a_decaying_rate_gives_its_start_and_the_saved_checkpoint_is_the_latest(tmp_path):
    with checkpoint(tmp_path) as path:
        x, y = (v1.placeholder("float", (None, width), name) for name, width in (("x", 3), ("y", 1)))
        rate = v1.train.exponential_decay(0.05, v1.train.create_global_step(), 10, 0.5)
        loss = tf.reduce_mean((x @ v1.Variable(KERNEL, name="w") - y) ** 2)
        v1.train.GradientDescentOptimizer(rate).minimize(loss)
    train(tmp_path, model=path, data=npz(tmp_path, x=X, y=Y), save=str(tmp_path / "out"))
    trained = tf.train.load_variable(tf.train.latest_checkpoint(tmp_path / "out"), "w")
    np.testing.assert_allclose(trained, KERNEL - 0.05 * linear_gradients()[0], rtol=1e-5)


def test_an_adapted_layer_needs_no_trust(tmp_path):
    spread = tf_keras.layers.Normalization(input_shape=(3,))
    spread.adapt(X)
    tf_keras.Sequential([spread, tf_keras.layers.Dense(1)]).save(tmp_path / "model")
    assert summary_of(tmp_path / "model").format == "Keras 2 SavedModel"
