"""Files that are past a limit, cut short or altered get one clear message."""

import json
import random
import shutil
import zipfile

import h5py
import keras
import pytest
import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.options import TrainOptions
from gradviz.engine.training.summary import summarise
from tests.engine.loaders.graphs import frozen, v1
from tests.engine.training.kit import SAMPLES, make_plan, saved


def refusal(path):
    with pytest.raises(InputError) as caught:
        summarise(TrainOptions(model=str(path)))
    return caught.value


def hdf5(folder, config):
    with h5py.File(folder / "m.h5", "w") as file:
        file.attrs["model_config"] = config
    return folder / "m.h5"


def test_an_archive_that_expands_hugely(tmp_path):
    with zipfile.ZipFile(tmp_path / "m.keras", "w") as archive:
        archive.writestr("config.json", "{}")
        archive.writestr("model.weights.h5", "")
        archive.infolist()[-1].file_size = 2**40
    assert "would expand to 1,099,511,627,778" in str(refusal(tmp_path / "m.keras"))


def test_a_dataset_that_is_declared_and_not_stored(tmp_path):
    with h5py.File(path := hdf5(tmp_path, "{}"), "a") as file:
        file.create_dataset("kernel", (10**6, 10**6), "f4", chunks=(10, 10))
    assert "would expand" in str(refusal(path))


@pytest.mark.parametrize(
    ("config", "message"),
    [
        ("[" * 5000 + "]" * 5000, "depth of 5,000"),
        (json.dumps({"name": "[" * 5000, "units": 10**12}), "1,000,000,000,000"),
        (json.dumps({"batch_shape": [None, 10**6, 10**6]}), "1,000,000,000,000"),
    ],
    ids=["nesting", "units", "shape"],
)
def test_a_configuration_past_a_limit(tmp_path, config, message):
    assert message in str(refusal(hdf5(tmp_path, config)))


def test_a_constant_of_a_huge_shape(tmp_path):
    with frozen(tmp_path) as path:
        tensor = tf.make_tensor_proto(1.0, shape=(10**6, 10**6))
        attributes = {"value": v1.AttrValue(tensor=tensor), "dtype": v1.AttrValue(type=tensor.dtype)}
    (tmp_path / "frozen.pb").write_bytes(
        v1.GraphDef(node=[v1.NodeDef(name="big", op="Const", attr=attributes)]).SerializeToString()
    )
    assert "'big' is 1,000,000,000,000" in str(refusal(path))


@pytest.mark.parametrize(("last", "message"), [("NoOp", "inlined ops"), ("f0", "nested to a depth")])
def test_functions_that_multiply_or_never_end(tmp_path, last, message):
    graph = v1.GraphDef(node=[v1.NodeDef(name="call", op="f0")])
    for level in range(40):
        function = graph.library.function.add()
        function.signature.name = f"f{level}"
        for name in "ab":
            function.node_def.add(name=name, op=last if level == 39 else f"f{level + 1}")
    (tmp_path / "g.pb").write_bytes(graph.SerializeToString())
    assert message in str(refusal(tmp_path / "g.pb"))


def test_bare_operations_in_hdf5_point_to_the_other_format(tmp_path):
    x = keras.Input((3,))
    message = str(refusal(saved(keras.Model(x, keras.layers.Dense(1)(x) / 2), tmp_path, "m.h5")))
    assert "Save the model as .keras" in message and "--code" not in message


def test_the_refusal_lists_all_that_would_run(tmp_path):
    layers = [keras.layers.Lambda(lambda x: x, name=f"own{number}") for number in range(6)]
    path = saved(keras.Sequential([keras.Input((3,)), *layers]), tmp_path)
    assert refusal(path).hazards == [f"Lambda bytecode in 'own{number}'" for number in range(6)]


@pytest.mark.parametrize(
    "part",
    [
        "tf1_frozen.pb",
        "tf1_checkpoint/model.ckpt.meta",
        "tf1_checkpoint/model.ckpt.index",
        "tf1_checkpoint/model.ckpt.data-00000-of-00001",
        "k2_savedmodel/saved_model.pb",
        "k2_v3zip.keras",
        "k2_really_h5.keras",
    ],
)
def test_a_cut_or_altered_file_opens_or_gets_one_message(tmp_path, part):
    original, chance = (SAMPLES / part).read_bytes(), random.Random(0)
    path = shutil.copytree(SAMPLES, tmp_path / "samples", copy_function=shutil.copyfile) / part
    signature = "serving_default" if part.endswith("saved_model.pb") else None
    refused = 0
    for trial in range(6):
        content = bytearray(original if trial % 2 else original[: chance.randrange(len(original) // 4)])
        for _ in range(20 * (trial % 2)):
            content[chance.randrange(len(content))] = chance.randrange(128)
        path.write_bytes(content)
        try:
            make_plan(tmp_path, model=str(path), signature=signature)
        except InputError as error:
            refused += 1
            assert "Traceback" not in str(error) and len(str(error)) < 1000
    assert refused >= 3
