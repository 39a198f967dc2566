"""What can be told of the probe on a GPU without one: from TensorFlow's kernel registry and XLA's output."""

import functools
import re

import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.framework import function_def_to_graph, kernels

import gradviz
from gradviz.engine.ops import reductions
from gradviz.engine.ops.placement import SCOPE, Placement
from gradviz.engine.private import tf_private

needs_the_registry = pytest.mark.skipif(not tf.test.is_built_with_cuda(), reason="it lists no GPU kernels")
SIZE = 2**16  # Of the large gradient, and of the batch.
LONG_TABLE = 512  # Rows.


def training_step(dtype, table_rows=None, clips=False):
    variables = [tf.Variable(tf.ones(shape, dtype)) for shape in ((table_rows or 256, 256), (256,))]
    optimizer = tf.compat.v1.train.GradientDescentOptimizer(0.1)

    def step(pixels, words):
        weights, bias = variables
        with tf.GradientTape() as tape:
            rows = tf.gather(weights, words) if table_rows else weights
            loss = tf.reduce_mean(tf.tanh(tf.cast(pixels, dtype) * rows + bias))
        gradients = tape.gradient(loss, variables)
        if clips:
            gradients = [tf.clip_by_value(gradients[0], -1, 1), tf.clip_by_norm(gradients[1], 1)]
        optimizer.apply_gradients(zip(gradients, variables, strict=True))

    return step


def batch():
    return tf.ones((256, 256), tf.uint8), tf.range(256)


@pytest.fixture
def watching(tmp_path, monkeypatch):
    """As on a GPU, the step has no clock and no atomic count. The examiner's branch is the host's."""
    monkeypatch.setattr(Placement, "is_on_host", False)
    monkeypatch.setattr(reductions, "_MOST_LISTED_ROWS", LONG_TABLE - 1)
    with gradviz.watch(tmp_path / "run.gradviz", examine="off") as run:
        yield run


def traced(step, compiled=False):
    return tf.function(step, jit_compile=compiled, autograph=False).get_concrete_function(*batch()).graph


def probe_ops(graph):
    """With those inside its branches, which are imported on arguments like their own to learn the shapes."""

    def like(tensor):
        if tensor.dtype != tf.resource:
            return tf.compat.v1.placeholder(tensor.dtype, tensor.shape)
        return tf.raw_ops.VarHandleOp(
            dtype=tf_private.resource_dtype(tensor), shape=tf_private.resource_shape(tensor)
        )

    def with_bodies(ops):
        for op in ops:
            yield op
            for side in ("then_branch", "else_branch") if op.type.endswith("If") else ():
                function = tf_private.function_definition(op.get_attr(side).name)
                with graph.as_default():
                    definition, _ = function_def_to_graph.function_def_to_graph_def(function)
                with tf.Graph().as_default() as body:
                    pairs = zip(function.signature.input_arg, list(op.inputs)[1:], strict=True)
                    tf.import_graph_def(definition, {f"{one.name}:0": like(given) for one, given in pairs})
                yield from with_bodies(one for one in body.get_operations() if one.name.startswith("import/"))

    found = with_bodies(op for op in graph.get_operations() if op.name.startswith(SCOPE))
    return [op for op in found if op.type != "Placeholder"]


@functools.cache
def registered(op_type):
    return kernels.get_registered_kernels_for_op(op_type).kernel


def kernel_of(op, devices):
    def allows(constraint):
        value = op.node_def.attr[constraint.name]
        return set(value.list.type if value.HasField("list") else [value.type]) <= set(
            constraint.allowed_values.list.type
        )

    fitting = (one for device in devices for one in registered(op.type) if one.device_type == device)
    return next((kernel for kernel in fitting if all(map(allows, kernel.constraint))), None)


def on_the_host(op, kernel):
    """The tensors that a GPU's kernel takes or gives in the host's memory."""
    for arguments, tensors in (
        (op.op_def.input_arg, list(op.inputs)),
        (op.op_def.output_arg, list(op.outputs)),
    ):
        for argument in arguments:
            count = op.get_attr(argument.number_attr) if argument.number_attr else 1
            count = len(op.get_attr(argument.type_list_attr)) if argument.type_list_attr else count
            own, tensors = tensors[:count], tensors[count:]
            yield from own if argument.name in kernel.host_memory_arg else ()


def elements(tensor):
    assert tensor.shape.is_fully_defined() or tensor.dtype == tf.int64, tensor  # A buffer's first cell.
    return tensor.shape.num_elements() or 0


@needs_the_registry
@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("table_rows", [None, 300, LONG_TABLE])
@pytest.mark.parametrize("dtype", [tf.float16, tf.bfloat16, tf.float32, tf.float64])
def test_every_op_has_a_gpu_kernel_and_nothing_large_leaves_it_or_is_widened(
    watching, dtype, table_rows, compiled
):
    ops = probe_ops(traced(training_step(dtype, table_rows, clips=True), compiled))
    assert {"ConcatV2", "Bitcast", "ResourceScatterUpdate"} <= {op.type for op in ops}
    for op in ops:
        kernel = kernel_of(op, ["XLA_GPU_JIT"] if compiled else ["GPU", "DEFAULT"])
        assert kernel is not None, op.node_def
        for tensor in () if compiled else on_the_host(op, kernel):
            assert elements(tensor) <= 8, op.node_def
        for tensor in (one for one in op.outputs if one.dtype.base_dtype in (tf.float64, tf.int64)):
            assert dtype == tensor.dtype or elements(tensor) < SIZE // 4, op.node_def


def ancestors(tensor):
    found, waiting = set(), [tensor.op]
    while waiting:
        if (op := waiting.pop()) not in found:
            found.add(op)
            waiting += [*(one.op for one in op.inputs), *op.control_inputs]
    return found


def test_a_usual_step_passes_over_each_gradient_once_and_waits_once(watching):
    ops = [op for op in traced(training_step(tf.float32)).get_operations() if op.name.startswith(SCOPE)]
    first, second = (op for op in ops if op.type.endswith("If"))
    passes = [
        op.type
        for op in ops
        if op is not first and any((one.shape.num_elements() or 0) >= SIZE for one in op.inputs)
    ]
    assert passes == ["L2Loss"]
    # The host has the second branch's condition by the time that it has the first's.
    assert second.inputs[0].op in ancestors(first.inputs[0])
    assert not any(op.get_attr("_lower_using_switch_merge") for op in (first, second))


@pytest.mark.parametrize("table_rows", [None, 300, LONG_TABLE])
def test_a_usual_compiled_step_copies_no_weights_and_compares_no_pairs(watching, table_rows):
    step = tf.function(training_step(tf.float32, table_rows), jit_compile=True, autograph=False)
    code = step.experimental_get_compiler_ir(*batch())("optimized_hlo")
    usual = code[code.index("\nENTRY") :]
    assert usual.count(" conditional(") == 2
    assert not re.findall(rf"f32\[(?:{table_rows or 256},256|\d{{5,}})\]\S* (?:copy|select)\(", usual)
    assert "pred[256,256]" not in code or table_rows is None


@pytest.mark.parametrize("clips", [False, True])
def test_an_eager_step_reads_from_the_device_as_often_whatever_its_variables(tmp_path, monkeypatch, clips):
    monkeypatch.setattr(
        reductions, "on_host", lambda tensor: tensor if isinstance(tensor, np.ndarray) else None
    )
    reads = []
    for name in ("_numpy_internal", "__array__"):
        original = getattr(tf_private.EagerTensor, name)
        monkeypatch.setattr(
            tf_private.EagerTensor,
            name,
            lambda *args, original=original, **named: reads.append(1) or original(*args, **named),
        )

    def count(variables):
        variables = [tf.Variable(tf.ones(3)) for _ in range(variables)]
        optimizer = tf.compat.v1.train.GradientDescentOptimizer(0.01)
        with gradviz.watch(tmp_path / "run.gradviz", examine="off") as run:
            for _ in range(6):
                reads.clear()
                with tf.GradientTape() as tape:
                    loss = tf.reduce_sum(tf.stack(variables))
                gradients = [
                    tf.clip_by_value(one, -0.5, 0.5) if clips else one
                    for one in tape.gradient(loss, variables)
                ]
                optimizer.apply_gradients(zip(gradients, variables, strict=True))
            last = len(reads)
        np.testing.assert_allclose(run.series(run.variables[0].name), 3**0.5, rtol=1e-6)
        return last

    assert 0 < count(2) == count(12)
