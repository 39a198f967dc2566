import json
import shutil
import sys

import h5py
import keras as keras3
import pytest
import tensorflow as tf
import tf_keras

from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.engine.loaders.screen import Screen
from gradviz.engine.training.summary import summarise
from tests.engine.training.kit import SAMPLES, both_keras


def entry(name, module=None, config=None, **more):
    return {"class_name": name, "config": config or {}, **({"module": module} if module else {}), **more}


def function(module, name):
    return entry("function", module, name, registered_name="function")


@both_keras
@pytest.mark.parametrize(
    ("config", "mentions"),
    [
        (entry("__lambda__", config={"code": ""}), "bytecode"),
        (entry("Lambda", config={"function": "f", "output_shape_type": "lambda"}), "bytecode"),
        (entry("Dense", config={"activation": function("os", "getcwd")}), "getcwd from the module os"),
        (function("builtins", "print"), "print"),
        (function("keras.utils", "set_random_seed"), "set_random_seed"),
        (function("keras.losses", "deserialize"), "deserialize"),
        (entry("Dense", "keras_lookalike"), "keras_lookalike"),
        (entry("Dense", "keras.src.utils", registered_name="set_random_seed"), "Dense"),
        (entry("TensorShape", "json"), "json"),
        (entry("__typespec__", "json", spec_name="TensorSpec"), "json"),
        (entry("TFOpLambda", config={"function": "io.read_file"}), r"tf\.io\.read_file"),
        (entry("TFOpLambda", config={"function": "compat.v1.py_func"}), "py_func"),
        (entry("TensorFlowOpLayer", config={"node_def": {"op": "WriteFile"}}), "WriteFile"),
        (entry("TFSMLayer", "keras.layers"), "TFSMLayer"),
        (entry("StringLookup", config={"vocabulary": "words.txt"}), "vocabulary file"),
    ],
)
def test_anything_but_plain_keras_is_refused_at_any_depth(keras, config, mentions):
    nested = entry("Sequential", config={"layers": [{"inbound_nodes": [[{"y": config}]]}]})
    with pytest.raises(InputError, match=mentions):
        raise InputError(Screen(keras, {}, trust=False).check(nested).refusal)


@both_keras
def test_ordinary_models_pass(keras):
    ops = keras3.ops if keras is keras3 else tf
    tokens = keras.Input((6,), dtype="int32")
    x = keras.layers.Embedding(9, 4, mask_zero=True, embeddings_regularizer="l2")(tokens)
    x = keras.layers.Bidirectional(keras.layers.GRU(2, return_sequences=True))(x)
    x = keras.layers.LayerNormalization()(x + keras.layers.MultiHeadAttention(1, 2)(x, x))
    x = ops.reshape(ops.exp(x[:, 1:]) / 2, (-1, 20))
    dense = keras.layers.Dense(
        2, keras.layers.LeakyReLU(), kernel_constraint="unit_norm", dtype="mixed_float16"
    )
    model = keras.Model(tokens, keras.layers.Activation(keras.activations.gelu)(dense(x)))
    rate = keras.optimizers.schedules.CosineDecay(0.1, 10)
    model.compile(keras.optimizers.AdamW(rate), keras.losses.huber, metrics=[keras.metrics.AUC()])
    config = json.loads(json.dumps(keras.utils.serialize_keras_object(model)))
    assert Screen(keras, {}, trust=False).check(config).refusal is None


def test_a_module_that_a_file_names_is_imported_only_with_trust(tmp_path, monkeypatch):
    (tmp_path / "their_layers.py").write_text("from tf_keras.layers import Dense as Theirs")
    monkeypatch.syspath_prepend(tmp_path)
    config, objects = entry("Theirs", "their_layers"), {}
    assert "--trust" in Screen(tf_keras, objects, trust=False).check(config).refusal
    assert "their_layers" not in sys.modules
    assert Screen(tf_keras, objects, trust=True).check(config).refusal is None
    assert objects == {"Theirs": tf_keras.layers.Dense}


def test_the_compile_configuration_is_screened_too(tmp_path):
    path = shutil.copy(SAMPLES / "k2_lstm.h5", tmp_path)
    with h5py.File(path, "r+") as file:
        file.attrs["training_config"] = json.dumps({"loss": entry("__lambda__", config={"value": []})})
    with pytest.raises(InputError, match="bytecode"):
        summarise(TrainOptions(model=path))
