"""Sets of op types. One that serves a single algorithm lives beside that algorithm."""

from __future__ import annotations

import re

ALIAS = "Alias"  # Ours: in an `OpGraph` it joins a function's arguments and results to its caller's.

# Variables.
REFERENCE_VARIABLES = frozenset({"Variable", "VariableV2"})  # TensorFlow 1's, which have no handle.
VARIABLES = REFERENCE_VARIABLES | {"VarHandleOp"}
VALUE_READS = frozenset({"ReadVariableOp", "ResourceGather"})  # Of a whole variable, or of rows.
VALUE_OR_SHAPE_READS = VALUE_READS | {"VariableShape"}
WEIGHT_SOURCES = VALUE_READS | REFERENCE_VARIABLES | {"ResourceGatherNd"}  # Their results are weights.
ASSIGNMENTS = frozenset({"Assign", "AssignVariableOp"})  # These replace the value.
OPTIMIZER_UPDATE = re.compile(r"(?:Resource)?(?:Sparse)?Apply(\w+)")  # The group names the optimizer.

# Ops that hand a value on unchanged.
IDENTITIES = frozenset({"Identity", "IdentityN"})
READS = frozenset({ALIAS, "ReadVariableOp", "Identity", "_EagerConst"})  # One value in, the same one out.
PLUMBING = READS | IDENTITIES  # No graph that is drawn shows these.
PLUMBING_AND_SHAPE_CHECKS = PLUMBING | {"EnsureShape"}
PLUMBING_AND_LOOP_ENTRIES = PLUMBING | {"Enter", "RefEnter"}

# Ops that keep a value's elements.
IDENTITY_OR_CAST = frozenset({"Identity", "Cast"})
RESHAPES = frozenset({"Reshape", "Squeeze", "ExpandDims"})

# What these give depends on no value of their input.
SHAPE_ONLY_OF_TENSORS = frozenset({"Shape", "ShapeN", "Size", "Rank", "ZerosLike", "OnesLike"})
SHAPE_ONLY = SHAPE_ONLY_OF_TENSORS | {"VariableShape", "TensorListLength"}  # Of variables and lists too.

PLACEHOLDERS = frozenset({"Placeholder", "PlaceholderWithDefault"})

ACTIVATIONS = frozenset(
    {"Relu", "Relu6", "LeakyRelu", "Elu", "Selu", "Sigmoid", "Tanh", "Softplus", "Softsign", "Softmax", "Sin"}
)
PRODUCTS = frozenset(  # Of a layer's input and its kernel.
    {
        "MatMul",
        "BatchMatMulV2",
        "BatchMatMulV3",
        "Einsum",
        "Conv",
        "Conv2D",
        "Conv3D",
        "DepthwiseConv2dNative",
        "Conv2DBackpropInput",
    }
)

DIVISIONS = frozenset({"RealDiv", "Div", "DivNoNan"})
SCALINGS = DIVISIONS | {"Mul"}

# Control flow whose bodies are functions.
CALLS = frozenset({"PartitionedCall", "StatefulPartitionedCall"})
IFS = frozenset({"If", "StatelessIf"})
BRANCHES = IFS | {"Case", "StatelessCase"}
LOOPS = frozenset({"While", "StatelessWhile"})

# TensorFlow 1's control flow, whose bodies lie in the graph itself.
V1_BRANCHING = frozenset({"Switch", "Merge"})
V1_FLOW_STARTS = frozenset({"Enter", "Switch"})
V1_FLOW_ENDS = frozenset({"Exit", "Merge"})
V1_FLOW_ENDS_WITH_REFERENCES = V1_FLOW_ENDS | {"RefExit", "RefMerge"}

# Ops that call the user's Python.
PYTHON_ON_ARRAYS = frozenset({"PyFunc", "PyFuncStateless"})  # `tf.numpy_function`, which has no gradient.
PYTHON_WITH_STATE = frozenset({"PyFunc", "EagerPyFunc"})
PYTHON = PYTHON_ON_ARRAYS | PYTHON_WITH_STATE

_SELF_SEEDED = re.compile(
    r"Random(?!Dataset).*|Multinomial|(Parameterized)?TruncatedNormal|.*CandidateSampler"
    r"|SampleDistortedBoundingBox.*|Fractional(Avg|Max)Pool"
)


def assigns_or_adds(op_type: str) -> bool:
    """`ASSIGNMENTS`, and those that add to a variable or subtract from it."""
    return op_type.startswith("Assign")


def closes_v1_loop(op_type: str) -> bool:
    return "NextIteration" in op_type


def has_hidden_state(op_type: str) -> bool:
    """Whether it keeps its state in the kernel or in Python, where nothing can read or set it."""
    return op_type in PYTHON_WITH_STATE or bool(_SELF_SEEDED.fullmatch(op_type))
