"""Fails plainly when an upgrade moves or changes a private name that the engine replaces or calls."""

import ast
import importlib
import inspect
import io
import tempfile
import threading
import zipfile
from pathlib import Path

import h5py
import keras
import numpy as np
import pytest
import tensorflow as tf
import tf_keras
from tensorflow.python.framework import convert_to_constants

from gradviz.engine import private
from gradviz.engine.private import branch_private, graph_private, hook_places, keras_private, tf_private
from gradviz.engine.watch.patches import Patches, left_alone

v1 = tf.compat.v1
SAMPLES = Path(__file__).parent / "loaders" / "samples"


def offered_names(path):
    """What a module defines, and the imports that it passes on."""
    for statement in ast.parse(path.read_text()).body:
        if isinstance(statement, ast.FunctionDef | ast.ClassDef):
            yield statement.name
        elif isinstance(statement, ast.Assign | ast.AnnAssign):
            parts = [node for node in ast.walk(statement) if isinstance(node, ast.Name)]
            names = [node.id for node in parts if isinstance(node.ctx, ast.Store)]
            names = [name for name in names if not is_loop_variable(name, statement)]
            yield from ast.literal_eval(statement.value) if names == ["__all__"] else names


def is_loop_variable(name, statement):
    loops = (node for node in ast.walk(statement) if isinstance(node, ast.comprehension))
    return any(getattr(node, "id", None) == name for loop in loops for node in ast.walk(loop.target))


def test_every_name_is_used_by_a_test_that_asserts():
    statements = ast.parse(Path(__file__).read_text()).body
    checks = [
        statement
        for statement in statements
        if ast.unparse(statement).startswith("USES =")
        or (
            getattr(statement, "name", "").startswith("test_")
            and any(isinstance(node, ast.Assert) for node in ast.walk(statement))
        )
    ]
    used = {
        ast.unparse(node) for check in checks for node in ast.walk(check) if isinstance(node, ast.Attribute)
    }
    offered = {
        f"{path.stem}.{name}"
        for path in Path(private.__file__).parent.glob("*.py")
        for name in offered_names(path)
        if not name.startswith("_")
    }
    assert {"tf_private.run_op", "graph_private.SavedModel", "hook_places.CLIPS"} < offered
    assert sorted(offered - used - {"tf_private.Tensor"}) == []  # That one is only `Any`.


HOOKED = {
    "TAPE_GRADIENT": ["self", "target", "sources", "output_gradients", "unconnected_gradients"],
    "TAPE_WATCH": ["self", "tensor"],
    "TAPE_START": ["self"],
    "TAPE_STOP": ["self"],
    "GRAPH_GRADIENTS": ["ys", "xs", "grad_ys"],
    "TRACE_END": ["self"],
    "FUNCTION_CALL": ["self", "tensor_inputs", "captured_inputs"],
    "FUNCTION_DEFINE": ["args", "kwargs", "tracing_options"],
    "GET_CONCRETE": ["self"],
    "SAVE_CHILDREN": ["self", "obj"],
    "SAVE_SIGNATURES": ["signatures"],
    "SESSION_RUN": ["self", "handle", "target_list", "fetch_list", "feed_dict"],
    "SESSION_CALLABLE": ["self", "fetches", "feed_list"],
    "SESSION_CALLABLE_FROM_OPTIONS": ["self", "callable_options"],
    "SUM_REPLICAS": ["self", "reduce_op", "value_destination_pairs"],
    "GRAPH_EXPORT": ["self"],
    "TENSOR_TO_NUMPY": ["self"],
}


def hooked(place):
    return getattr(place.owner(), place.name)


@pytest.mark.parametrize("name", HOOKED)
def test_a_hooked_function_has_its_parameters(name):
    parameters = list(inspect.signature(hooked(getattr(hook_places, name))).parameters)
    assert parameters[: len(HOOKED[name])] == HOOKED[name]


def every_place(value):
    if isinstance(value, hook_places.HookPlace):
        return [value]
    parts = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [place for part in parts for place in every_place(part)]


def use_a_tape():
    x = tf.ones((1, 2))
    with tf.GradientTape(persistent=True) as tape:
        tape.watch(x)
        y = x * x
    tape.gradient(y, x).numpy()
    tape.jacobian(y, x, experimental_use_pfor=False)
    tape.batch_jacobian(y, x, experimental_use_pfor=False)


def use_a_session():
    with tf.Graph().as_default() as graph, v1.Session() as session:
        weight = v1.Variable(1.0)
        optimizer = v1.mixed_precision.MixedPrecisionLossScaleOptimizer(v1.train.AdamOptimizer(), "dynamic")
        optimizer.minimize(weight * weight)
        session.run(v1.global_variables_initializer())
        session.make_callable(weight)
        graph.as_graph_def()


def use_a_keras_2_function():
    with tf.Graph().as_default(), v1.Session().as_default():
        given = v1.placeholder(tf.float32, ())
        tf_keras.backend.function([given], [given * 2])([1.0])


def save_a_function():
    module = tf.Module()
    module.double = tf.function(lambda x: x * 2)
    module.double(tf.constant(1.0))
    with tempfile.TemporaryDirectory() as folder:
        tf.saved_model.save(module, folder, module.double.get_concrete_function(tf.TensorSpec(())))


def freeze_a_function():
    function = tf.function(lambda x: x * 2).get_concrete_function(tf.TensorSpec(()))
    convert_to_constants.convert_variables_to_constants_v2(function)
    convert_to_constants.convert_variables_to_constants_v2_as_graph(function)


def fit(package, optimizer):
    model = package.Sequential([package.Input((1,)), package.layers.Dense(1)])
    model.compile(optimizer, "mse", jit_compile=False)
    model.fit(np.ones((2, 1)), np.ones((2, 1)), verbose=0)


def use_a_custom_gradient():
    double = tf.custom_gradient(lambda x: (2 * x, lambda upstream: upstream))
    double(tf.constant(1.0))
    tf.function(double)(tf.constant(1.0))


def add_losses():
    keras.layers.Identity().add_loss(tf.constant(1.0))
    tf_keras.layers.Identity().add_loss(lambda: tf.constant(1.0))


def sum_replicas():
    tf.distribute.MirroredStrategy(["CPU:0"]).run(
        lambda: tf.distribute.get_replica_context().all_reduce("SUM", tf.ones(2))
    )


def use_both_kerases():
    fit(keras, keras.optimizers.LossScaleOptimizer(keras.optimizers.SGD(clipnorm=1.0)))
    fit(keras, keras.optimizers.SGD(loss_scale_factor=2.0))
    for optimizer in (tf_keras.optimizers.SGD(clipnorm=1.0), tf_keras.optimizers.legacy.SGD()):
        fit(tf_keras, tf_keras.mixed_precision.LossScaleOptimizer(optimizer))


# What a program does through public names, and the places that this must pass through.
USES = {
    use_a_tape: [
        hook_places.TAPE_GRADIENT,
        hook_places.TAPE_JACOBIANS,
        hook_places.TAPE_WATCH,
        hook_places.TAPE_START,
        hook_places.TAPE_STOP,
        hook_places.TENSOR_TO_NUMPY,
    ],
    use_a_custom_gradient: [hook_places.CUSTOM_GRADIENTS],
    sum_replicas: [hook_places.SUM_REPLICAS],
    add_losses: [hook_places.ADD_LOSS],
    use_a_session: [
        hook_places.GET_COLLECTION,
        hook_places.GRAPH_GRADIENTS,
        hook_places.SESSION_RUN,
        hook_places.SESSION_CALLABLE,
        hook_places.GRAPH_EXPORT,
        hook_places.V1_APPLY,
        hook_places.V1_SCALE_LOSS,
    ],
    use_a_keras_2_function: [hook_places.SESSION_CALLABLE_FROM_OPTIONS],
    freeze_a_function: [hook_places.FREEZING],
    save_a_function: [
        hook_places.TRACE_END,
        hook_places.FUNCTION_CALL,
        hook_places.FUNCTION_DEFINE,
        hook_places.GET_CONCRETE,
        hook_places.SAVE_CHILDREN,
        hook_places.SAVE_SIGNATURES,
    ],
    use_both_kerases: [
        hook_places.KERAS_APPLY,
        hook_places.KERAS_CLIP,
        hook_places.KERAS_UPDATE,
        hook_places.KERAS_SUM_REPLICAS,
        hook_places.KERAS_FIXED_SCALE,
        hook_places.KERAS_ADAPTING_SCALE,
        hook_places.TF_KERAS_APPLY,
        hook_places.TF_KERAS_CLIP,
        hook_places.TF_KERAS_UPDATE,
        hook_places.TF_KERAS_OLD_APPLY,
        hook_places.TF_KERAS_OLD_TRANSFORM,
        hook_places.TF_KERAS_SCALES,
        hook_places.TF_KERAS_FIT,
        hook_places.COMPILE,
        hook_places.EPOCH_BEGIN,
        hook_places.EPOCH_END,
        hook_places.TRAIN_FUNCTION,
        hook_places.CONSTRUCTORS,
    ],
}


@pytest.mark.parametrize("use", USES)
def test_a_program_passes_through_each_hooks_place(use):
    places, passed, patches = every_place(USES[use]), set(), Patches()

    def noting(place):
        @left_alone
        def hook(original, *args, **kwargs):
            passed.add(place)
            return original(*args, **kwargs)

        return hook

    try:
        for place in places:
            patches.install(place, noting(place))
        use()
    finally:
        patches.remove()
    assert [place.path for place in places if place not in passed] == []


@pytest.mark.parametrize("package", [keras, tf_keras])
def test_setting_trainable_passes_through_its_hook(package):
    layer, heard, patches = package.layers.Dense(1), [], Patches()
    place = hook_places.TRAINABLE[package.__name__.partition(".")[0]]
    patches.install_on_setter(place, lambda original, *args: (heard.append(args[1]), original(*args)))
    layer.trainable = False
    patches.remove()
    assert (heard, layer.trainable) == ([False], False)
    layer.trainable = True
    assert heard == [False]


def test_a_hooks_place_finds_its_owner_or_raises():
    place = hook_places.HookPlace("tensorflow", "GradientTape.gradient", "")
    assert (place.owner(), place.name) == (tf.GradientTape, "gradient")
    with pytest.raises(AttributeError):
        place._replace(path="Moved.gradient").owner()


def test_the_hooked_clips_are_the_public_ones():
    for kind, place in hook_places.CLIPS.items():
        assert hooked(place) is getattr(tf, f"clip_by_{kind}")


def test_determinism_is_set_at_its_place_and_read(monkeypatch):
    place, asked = hook_places.SET_DETERMINISM, []
    set_determinism = hooked(place)
    monkeypatch.setattr(place.owner(), place.name, asked.append)
    tf.config.experimental.enable_op_determinism()
    assert (asked, tf_private.is_deterministic()) == ([True], False)
    set_determinism(True)
    try:
        assert tf_private.is_deterministic()
    finally:
        set_determinism(False)


def test_the_tapes_backward_function_gets_the_name_scope_last():
    parameters = list(inspect.signature(hooked(hook_places.TAPE_BACKWARD)).parameters)
    assert (parameters[3:5], parameters[-1]) == (["inputs", "outputs"], "forward_pass_name_scope")


def test_an_ops_position_counts_the_graphs_ops():
    with tf.Graph().as_default() as graph:
        assert tf_private.op_position((tf.constant(1.0) * 2).op) == graph.num_operations()


def test_variables_are_unwrapped_and_described():
    variable = keras.Variable([1.0, 2.0])
    plain = tf_private.plain_variable(variable)
    assert plain is variable.value
    assert (tf_private.resource_dtype(plain.handle), tf_private.resource_shape(plain.handle)) == (
        tf.float32,
        [2],
    )
    assert tf_private.is_result_of_assignment(plain.assign([3, 4]))


def test_optimizers_give_their_variables_and_rates():
    variable, optimizer = keras.Variable(1.0), keras.optimizers.SGD()
    optimizer.build([variable])
    assert tf_private.optimizer_variables(optimizer)[0] is variable
    old = tf.compat.v1.train.AdamOptimizer(0.5), tf.compat.v1.train.MomentumOptimizer(0.5, 0.9)
    assert [tf_private.old_learning_rate(one) for one in old] == [0.5, 0.5]
    assert tf_private.old_learning_rate(tf_keras.optimizers.legacy.SGD(0.5)) == 0.5


def test_a_graph_tells_its_writes_and_can_be_rewired():
    variable = tf.Variable(1.0)

    def body(given):
        write = tf.raw_ops.AssignVariableOp(resource=given.handle, value=2.0)
        assert tf_private.written_handles(write) == [write.inputs[0]]
        result = tf.identity(3.0)
        tf_private.replace_input(result.op, 0, write.inputs[1])
        return result

    function = tf.function(body).get_concrete_function(variable)
    assert function(variable) == 2
    assert tf_private.is_variable_spec(function.structured_input_signature[0][0])


def test_an_eager_op_is_added_to_a_graph_from_its_flat_inputs():
    with tf.Graph().as_default():
        parts = [tf.constant([1.0]), tf.constant([2.0, 3.0]), tf.constant(0)]
        op = tf_private.add_op("ConcatV2", "joined", parts, {"N": 2, "T": 1, "Tidx": 3})
        assert (op.name, tf.get_static_value(op.outputs[0]).tolist()) == ("joined", [1, 2, 3])


def test_saving_can_be_feigned():
    with tf_private.as_if_saving(), tf_private.as_if_saving():
        assert tf_private.is_saving()


def test_the_eager_context_is_read():
    with tf.device("CPU:0"):
        assert tf_private.eager_device().endswith("CPU:0")
    assert tf_private.eager_device() == ""
    with tf.name_scope("outer"):
        assert tf_private.name_scope_now() == "outer/"
    with tf.Graph().as_default(), tf_private.eager_mode():
        assert tf.executing_eagerly()


def graph_of(function, *specs, **options):
    return tf.function(function, autograph=False, **options).get_concrete_function(*specs).graph


def first_op(graph, op_type):
    return next(op for op in graph.get_operations() if op.type.endswith(op_type))


def test_an_eager_tensor_is_read():
    first, second = tf.ones((2, 3)), tf.constant(2.0)
    assert type(first) is tf_private.EagerTensor
    assert tf_private.element_count(first) == 6
    assert tf_private.tensor_id(first) < tf_private.tensor_id(second)
    assert np.shares_memory(tf_private.host_array(first), tf_private.host_array(first))
    assert tf_private.host_array(second) == 2


def test_a_new_variable_escapes_creators_and_takes_any_shape():
    with tf.variable_creator_scope(lambda *_, **__: pytest.fail("A creator heard of it.")):
        assert not tf_private.new_variable(1.0).trainable
    variable = tf_private.new_variable([1.0], any_shape=True)
    assert variable.assign([1.0, 2.0]).numpy().tolist() == [1, 2]
    assert type(variable) is type(tf.Variable(1.0)) is tf_private.ResourceVariable


def test_wrapped_and_old_variables_are_found():
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        mirrored = tf.Variable(1.0)
    assert tf_private.plain_variable(mirrored) is mirrored.values[0]
    layer = tf_keras.layers.Dense(1, dtype="mixed_float16")
    layer.build((1, 1))
    assert type(tf_private.plain_variable(layer.kernel)) is tf_private.ResourceVariable
    with tf.Graph().as_default():
        old = v1.Variable(1.0, use_resource=False)
        assert tf_private.plain_variable(old.op.outputs[0]) is old
        assert tf_private.plain_variable(tf.constant(1.0)) is None


def test_a_handle_in_a_graph_is_described():
    variable = tf.Variable([1, 2, 3])
    handle = graph_of(lambda: variable + 1).inputs[0]
    assert (tf_private.resource_dtype(handle), tf_private.resource_shape(handle)) == (tf.int32, [3])


def test_a_module_tracks_under_a_prefix():
    module = tf.Module()
    module.weight = tf.Variable(1.0)
    holders = [key for key, value in vars(module).items() if isinstance(value, dict) and "weight" in value]
    assert holders
    assert all(key.startswith(tf_private.TRACKING_PREFIX) for key in holders)


def test_an_old_optimizers_loss_scale_is_read():
    optimizer = v1.mixed_precision.MixedPrecisionLossScaleOptimizer(v1.train.AdamOptimizer(), 128)
    assert tf_private.v1_loss_scale(optimizer) == 128


def test_op_callbacks_are_set_hidden_and_removed():
    heard = []
    ours, theirs = (
        lambda kind, *_, name=name, **__: heard.append((name, kind)) for name in ("ours", "theirs")
    )
    x = tf.constant(1.0)
    try:
        tf_private.set_op_callback(theirs, True)
        tf_private.set_op_callback(ours, True)
        with tf_private.only_op_callback(ours):
            tf.exp(x)
        tf.sin(x)
    finally:
        tf_private.set_op_callback(theirs, False)
        assert tf_private.has_op_callbacks()
        tf_private.set_op_callback(ours, False)
    tf.cos(x)
    assert heard == [("ours", "Exp"), ("ours", "Sin"), ("theirs", "Sin")]


def test_a_tape_tells_its_state_and_can_be_paused():
    variable = tf.Variable(1.0)
    assert not tf_private.is_recording()
    with tf.GradientTape() as tape:
        assert tf_private.is_recording()
        with tf_private.stop_recording():
            hidden = variable * 2
    assert tf_private.watches_variables(tape)
    assert not tf_private.watches_variables(tf.GradientTape(watch_accessed_variables=False))
    assert not tf_private.is_spent(tape)
    assert tape.gradient(hidden, variable) is None
    assert tf_private.is_spent(tape)


def test_the_tapes_backward_function_can_be_replaced():
    original, x = hooked(hook_places.TAPE_BACKWARD), tf.constant(0.0)
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.exp(x)
    tf_private.set_tape_backward_function(lambda *args: [original(*args) * 7])
    try:
        assert tape.gradient(y, x) == 7
    finally:
        tf_private.set_tape_backward_function(original)


def test_gradient_functions_are_looked_up():
    assert callable(tf_private.gradient_function("Exp"))
    assert tf_private.gradient_function("StopGradient") is None
    with pytest.raises(LookupError):
        tf_private.gradient_function("NoSuchOp")


def test_a_backward_op_knows_its_forward_op():
    with tf.Graph().as_default():
        x = tf.constant(1.0)
        y = tf.exp(x)
        assert tf_private.forward_op(tf.gradients(y, x)[0].op) is y.op
        assert tf_private.forward_op(y.op) is None


def test_the_public_gradients_lie_in_their_file():
    assert {inspect.getfile(one) for one in (tf.gradients, v1.gradients)} == {
        tf_private.PUBLIC_GRADIENTS_FILE
    }


def test_a_stack_names_the_line_that_autograph_rewrote():
    stacks = []

    def body():
        stacks.append(tf_private.mapped_stack())

    tf.function(body)()
    places = [(frame.filename, frame.lineno) for frame in stacks[0]]
    assert (__file__, body.__code__.co_firstlineno + 1) in places


def test_a_trace_knows_that_it_is_for_saving(tmp_path):
    answers, module = [], tf.Module()
    module.run = tf.function(lambda: answers.append(tf_private.is_saving()), input_signature=())
    tf.saved_model.save(module, str(tmp_path))
    assert (answers, tf_private.is_saving()) == ([True], False)


def test_ops_are_defined_and_run_by_name():
    for op_definition in (tf_private.op_definition, graph_private.op_definition):
        assert (op_definition("RandomUniform").is_stateful, op_definition("NoSuchOp")) == (True, None)
    assert tf_private.run_op("Neg", 1, [tf.constant(2.0)], ("T", tf.float32.as_datatype_enum)) == [-2]


def test_replicas_know_their_number_and_graph():
    strategy = tf.distribute.MirroredStrategy(["CPU:0"])
    places = []

    def note():
        places.append((tf_private.replica_number(), tf_private.replica_graph()))
        assert threading.current_thread().replica_id == 0  # Else that was only the default.

    graph = graph_of(lambda: strategy.run(note))
    assert (places, tf_private.replica_graph()) == ([(0, graph)], None)
    assert strategy.reduce("SUM", tf_private.per_replica([tf.constant(3.0)]), axis=None) == 3


@pytest.mark.parametrize("compiled", [False, True])
def test_a_graph_knows_whether_it_is_compiled(compiled):
    answers = []
    graph_of(lambda: answers.append(tf_private.is_compiled(v1.get_default_graph())), jit_compile=compiled)
    assert answers == [compiled]


def test_only_a_function_orders_its_side_effects():
    answers = []
    graph_of(lambda: answers.append(tf_private.orders_side_effects(v1.get_default_graph())))
    assert (answers, tf_private.orders_side_effects(tf.Graph())) == ([True], False)


def test_an_op_knows_that_it_is_in_old_control_flow():
    inside, was_v2 = [], v1.control_flow_v2_enabled()
    v1.disable_control_flow_v2()
    try:
        with tf.Graph().as_default():
            x = tf.constant(1.0)
            tf.cond(x > 0, lambda: inside.append(x * 2) or inside[0], lambda: x)
    finally:
        if was_v2:
            v1.enable_control_flow_v2()
    assert [tf_private.in_v1_control_flow(one.op) for one in (inside[0], x)] == [True, False]


def test_a_finalized_graph_is_opened_and_an_op_delayed():
    with tf.Graph().as_default() as graph:
        later = tf.no_op()
        graph.finalize()
        with tf_private.unfinalized(graph):
            tf_private.run_after(later, earlier := tf.no_op())
    assert (later.control_inputs, graph.finalized) == ([earlier], True)


def test_call_time_captures_are_put_last():
    variable, deferred = tf.Variable(1.0), []
    graph = graph_of(
        lambda: deferred.append(
            v1.get_default_graph().capture_call_time_value(lambda: 1.0, tf.TensorSpec(()))
        )
    )
    with graph.as_default():
        late = graph.capture(variable.handle)
    assert graph.inputs[-1] is late
    tf_private.order_inputs(graph)
    assert [*map(id, graph.inputs)] == [id(late), id(deferred[0])]


def branch(x):
    return tf.cond(x > 0, lambda: tf.exp(tf.sin(x)), lambda: x)


@pytest.mark.parametrize("is_whole", [False, True])
def test_a_branch_is_built_by_hand(is_whole):
    read, written = tf.Variable(2.0), tf.Variable(0.0)

    def side(name, factor):
        body = branch_private.trace(f"{name}_{is_whole}", lambda: written.assign(factor * read) + 0)
        return body, branch_private.add_function(branch_private.definition_of(body), body)

    def function(condition):
        bodies, names = zip(side("by_hand_then", 3), side("by_hand_else", 5), strict=True)
        op = branch_private.add_if(condition, bodies[0].external_captures, names, bodies, is_whole, is_whole)
        assert op.get_attr("_lower_using_switch_merge") != is_whole
        assert len(tf_private.written_handles(op)) == 1
        return op.outputs[0]

    function = tf.function(function, autograph=False)
    assert [float(function(tf.constant(choice))) for choice in (True, False)] == [6, 10]
    assert float(written) == 10


def test_an_op_is_taken_out_of_the_program_order():
    variable = tf.Variable(1.0)

    @tf.function(jit_compile=True, autograph=False)
    def function():
        adding = tf.raw_ops.AssignAddVariableOp(resource=variable.handle, value=1.0)
        (five,) = tf_private.xla_barrier([tf.constant(5.0)])
        setting = tf.raw_ops.AssignVariableOp(resource=variable.handle, value=five)
        tf_private.leave_unordered(setting)
        tf_private.run_after(adding, setting)

    function()
    assert float(variable) == 6


def test_the_bodies_of_ops_are_found_traced_or_imported():
    inner = tf.function(lambda x: tf.cos(x))

    def body(x):
        return tf.while_loop(lambda y: y < 3, lambda y: [tf.square(y)], [branch(inner(x))])

    traced = graph_of(body, tf.TensorSpec(()))
    with tf.Graph().as_default() as imported:
        tf.import_graph_def(traced.as_graph_def())
    wanted = [("Call", "f", "Cos"), ("If", "then_branch", "Exp"), ("While", "body", "Square")]
    for graph in (traced, imported):
        for outer, attribute, inside in wanted:
            found = tf_private.function_graph(first_op(graph, outer), attribute)
            assert inside in [op.type for op in found.get_operations()]
    call, kept = first_op(traced, "Call"), tf.Graph()
    tf_private.keep_function_graph(call, kept)
    assert tf_private.function_graph(call, "f") is kept


def test_a_saved_model_and_its_checkpoint_are_parsed(tmp_path):
    (tmp_path / "words.txt").write_text("word")
    module = tf.Module()
    module.weight, module.words = tf.Variable(1.0), tf.saved_model.Asset(str(tmp_path / "words.txt"))
    tf.saved_model.save(module, str(tmp_path / "model"))
    saved = graph_private.SavedModel.FromString((tmp_path / "model" / "saved_model.pb").read_bytes())
    meta = saved.meta_graphs[0]
    assert (
        graph_private.AssetFileDef.FromString(meta.asset_file_def[0].SerializeToString()).filename
        == "words.txt"
    )
    assert type(meta.graph_def.library.function[0]) is graph_private.FunctionDef
    stored = tf.train.load_variable(
        str(tmp_path / "model/variables/variables"), "_CHECKPOINTABLE_OBJECT_GRAPH"
    )
    root = graph_private.TrackableObjectGraph.FromString(stored).nodes[0]
    assert "weight" in [child.local_name for child in root.children]


def test_a_graph_is_imported_with_its_variables_and_no_saver():
    with tf.Graph().as_default(), tf.device("GPU:7"):
        v1.Variable(1.0, name="weight")
        meta = v1.train.export_meta_graph()
    described = graph_private.VariableDef.FromString(meta.collection_def["variables"].bytes_list.value[0])
    with tf.Graph().as_default() as graph:
        graph_private.import_graph(meta)
        assert [one.name for one in v1.global_variables()] == [described.variable_name] == ["weight:0"]
    assert [(op.name, op.device) for op in graph.get_operations()] == [
        (node.name, "") for node in meta.graph_def.node
    ]


def test_a_saved_datasets_metadata_is_parsed(tmp_path):
    tf.data.Dataset.range(3).save(str(tmp_path))
    metadata = graph_private.SnapshotMetadataRecord.FromString((tmp_path / "snapshot.metadata").read_bytes())
    assert (metadata.num_elements, (tmp_path / metadata.run_id).is_dir()) == (3, True)


def test_a_nodes_private_attributes_have_their_names():
    with tf.Graph().as_default() as graph:
        x = tf.constant([1.0, 2.0], name="x")
        with v1.colocate_with(x), graph.gradient_override_map({"Exp": "Identity"}):
            tf.exp(x)
        call = tf.function(lambda y: y * 2, jit_compile=True)(x).op
    attributes = graph.as_graph_def(add_shapes=True).node[1].attr
    assert attributes[graph_private.GRADIENT_OVERRIDE].s == b"Identity"
    assert attributes[graph_private.COLOCATION].list.s == [b"loc:@x"]
    assert attributes[graph_private.INFERRED_SHAPES].list.shape[0].dim[0].size == 2
    assert call.get_attr(graph_private.MUST_COMPILE)


@pytest.mark.parametrize("package", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_a_models_layers_and_calls_are_listed(package):
    first, second = package.layers.Dense(2, name="first"), package.layers.Dense(1, name="second")
    given = package.Input((3,), name="given")
    inner = package.Sequential([package.Input((2,)), second], name="inner")
    model = package.Model(given, inner(hidden := first(given)))
    assert [layer.name for layer in keras_private.direct_sublayers(model)] == ["given", "first", "inner"]
    calls = keras_private.functional_calls(model)
    assert [call.operation.name for call in calls] == ["given", "first", "inner"]
    assert type(calls[1]) is keras_private.Call
    assert [*map(id, (*calls[1].inputs, *calls[1].outputs))] == [id(given), id(hidden)]
    assert keras_private.functional_calls(inner)[-1].operation is second
    assert keras_private.functional_calls(first) == []
    assert keras_private.scoped_name(first.kernel).removesuffix(":0") == "first/kernel"
    assert keras_private.stored_name(first) == "first"
    plain = package.optimizers.SGD()
    if hasattr(package.optimizers, "MultiOptimizer"):
        assert (
            keras_private.part_for(package.optimizers.MultiOptimizer(lambda _: plain), first.kernel) is plain
        )


@pytest.mark.parametrize("package", [keras, tf_keras], ids=["keras", "tf_keras"])
def test_a_loss_is_prepared_for_replicas(package):
    loss, strategy = package.losses.MeanSquaredError(), tf.distribute.MirroredStrategy(["CPU:0"])
    assert keras_private.prepare_for_replicas(loss) == (package is keras)
    assert strategy.run(lambda: loss(tf.zeros((2, 1)), tf.ones((2, 1)) * 2)) == 4


def test_keras_2_files_hold_their_private_names():
    stored = (SAMPLES / "k2_savedmodel" / "keras_metadata.pb").read_bytes()
    metadata = importlib.import_module(keras_private.SAVED_METADATA_MODULE).SavedMetadata.FromString(stored)
    assert metadata.nodes[0].node_path == "root"
    with zipfile.ZipFile(SAMPLES / "k2_v3zip.keras") as archive:
        assert keras_private.OLD_LAYER_LIST in h5py.File(io.BytesIO(archive.read("model.weights.h5")))


def test_our_variables_are_told_from_the_programs():
    handles = tf_private.new_variable(1.0).handle, tf.Variable(1.0).handle
    assert [*map(tf_private.is_ours, handles)] == [True, False]


def test_a_mirrored_variable_is_found_from_its_first_replica():
    with tf.distribute.MirroredStrategy(["CPU:0"]).scope():
        mirrored = tf.Variable(1.0)
    (first,), plain = mirrored.values, tf.Variable(2.0)
    assert [*map(id, (*tf_private.replicas_of(first), *tf_private.replicas_of(plain)))] == [
        id(first),
        id(plain),
    ]


def test_a_wrapper_shows_tensorflow_the_signature_of_what_it_wraps():
    def run(gradient):
        weight = tf.Variable(2.0)
        wrapper = tf_private.with_signature_of(gradient, lambda *given, **named: gradient(*given, **named))
        return float(tf.custom_gradient(lambda x: (x * weight, wrapper))(tf.constant(3.0)))

    assert run(lambda upstream, variables: (upstream, [upstream])) == 6
    with pytest.raises(TypeError, match="variables"):
        run(lambda upstream: upstream)


def test_one_op_is_differentiated_as_a_tape_would():
    inputs, attributes = [tf.constant(3.0), tf.constant(5.0)], ("T", tf.float32.as_datatype_enum)
    found = tf_private.input_gradients("Mul", attributes, inputs, [tf.constant(15.0)], [tf.constant(2.0)], ())
    assert [*map(float, found)] == [10, 6]


def test_a_function_that_ran_eagerly_can_be_called_in_another_graph():
    weight = tf.Variable(2.0)
    function = tf.function(lambda x: x * weight).get_concrete_function(tf.TensorSpec(()))
    function(tf.constant(1.0))
    name = function.name.decode()
    assert tf_private.function_definition(name).signature.name == name
    assert tf_private.function_definition("no such function") is None
    with tf.Graph().as_default():
        inputs = [tf.constant(1.0), tf.raw_ops.VarHandleOp(dtype=tf.float32, shape=())]
        call = tf_private.add_call(name, "call", inputs, [tf.float32], function.graph)
    assert (call.get_attr("f").name, tf_private.written_handles(call)) == (name, [])
    assert tf_private.traced_graph(call, "f") is function.graph


def test_a_collected_regulariser_gives_its_tensor():
    with tf.Graph().as_default() as graph:
        v1.get_variable("w", initializer=2.0, regularizer=lambda weight: tf.square(weight, "penalty"))
        (collected,) = graph.get_collection(v1.GraphKeys.REGULARIZATION_LOSSES)
    assert tf_private.evaluated(collected).op.type == "Square"


def test_a_line_of_autographs_code_leads_back_to_the_users():
    def double(x):
        return 2 * x

    converted = tf.autograph.to_graph(double)
    generated, origin = next(iter(converted.ag_source_map.items()))
    assert tf_private.original_line(*generated) == (__file__, origin.loc.lineno)
