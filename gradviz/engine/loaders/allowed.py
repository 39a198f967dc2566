"""What a model file may name without `--trust`: the parts of Keras and TensorFlow that only compute."""

from __future__ import annotations

import functools
import inspect
import re
import sys
from collections.abc import Iterable
from typing import Any


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Plain values that Keras writes in the shape of an object.
VALUE_CLASSES = _names("""
    __bytes__ __ellipsis__ __keras_tensor__ __numpy__ __slice__ __tensor__ __tuple__ CompositeTensor
    TensorShape TypeSpec
""")
# Keras's own, but they load other files, unpickle, or call methods by name.
UNSAFE_CLASSES = _names("""
    ClassMethod FlaxLayer InstanceMethod InstanceProperty JaxLayer ModuleWrapper TFSMLayer
    TorchModuleWrapper
""")
TYPE_SPECS = frozenset(("TensorSpec", "RaggedTensorSpec", "SparseTensorSpec"))
# Written by Keras, but not exported under these names.
_INTERNAL_CLASSES = _names("""
    AddLoss AddMetric BatchNormalizationV1 BatchNormalizationV2 Functional LossFunctionWrapper
    LossScaleOptimizerV3 SlicingOpLambda TensorFlowOpLayer TFOpLambda
""")
_CLASS_HOMES = _names("""
    layers models initializers regularizers constraints losses metrics optimizers optimizers.schedules
    mixed_precision dtype_policies quantizers
""")
_FUNCTION_HOMES = ("activations", "losses", "metrics", "ops", "ops.image", "ops.linalg")
_NOT_MATHS = frozenset(("get", "serialize", "deserialize"))

_TENSORFLOW_MODULES = re.compile(
    r"(__operators__|bitwise|dtypes|image|linalg|math|nn|ragged|random|signal|sparse|strings)\.\w+"
)
# Functions of `tf` itself, and graph op types, in lower case without underscores.
_TENSORFLOW_NAMES = _names("""
    abs add addn addv2 all any argmax argmin argsort atan atan2 avgpool batchmatmul batchmatmulv2
    batchtospace batchtospacend biasadd booleanmask broadcastto cast ceil clipbynorm clipbyvalue complex
    concat concatv2 conv2d converttotensor cos cumsum depthtospace div divide einsum elu ensureshape equal
    erf exp expanddims eye fill floor floordiv floormod gather gathernd gatherv2 greater greaterequal
    identity leakyrelu less lessequal linspace log log1p logicaland logicalnot logicalor logsoftmax matmul
    max maximum maxpool mean meshgrid min minimum mirrorpad mul multiply neg negative norm notequal onehot
    ones oneslike pack pad padv2 pow prod randomstandardnormal randomuniform range rank realdiv reducemax
    reducemean reducemin reduceprod reducesum relu relu6 repeat reshape resizebicubic resizebilinear
    resizenearestneighbor reverse reversesequence reversev2 roll round rsqrt scalarmul scatternd select
    selectv2 selu sequencemask shape sigmoid sign sin size slice softmax softplus sort spacetobatch
    spacetobatchnd spacetodepth split splitv sqrt square squareddifference squeeze stack stopgradient
    stridedslice sub subtract sum tan tanh tensordot tensorscatterndadd tensorscatterndupdate tile topkv2
    transpose truediv unpack unstack where zeros zeroslike
""")


def is_plain_maths(symbol: Any) -> bool:
    """Judge a `tf` symbol such as `math.add`, or an op type such as `AddV2`."""
    name = re.sub(r"^compat\.v[12]\.", "", symbol) if isinstance(symbol, str) else ""
    return bool(_TENSORFLOW_MODULES.fullmatch(name)) or name.lower().replace("_", "") in _TENSORFLOW_NAMES


def is_keras_module(module: str) -> bool:
    return module.partition(".")[0] in ("keras", "tf_keras")


def is_keras_class(keras: Any, module: str | None, name: str) -> bool:
    if name in _INTERNAL_CLASSES or any(
        inspect.isclass(lookup) for lookup in _lookups(keras, _CLASS_HOMES, name)
    ):
        return True
    # Keras 3's operations, such as the one behind `x + y`. Only modules that are loaded already count.
    found = vars(sys.modules.get(module or "", sys)).get(name)
    return inspect.isclass(found) and issubclass(found, getattr(keras, "Operation", keras.layers.Layer))


def is_keras_function(keras: Any, name: str) -> bool:
    return name not in _NOT_MATHS and any(map(inspect.isfunction, _lookups(keras, _FUNCTION_HOMES, name)))


def _lookups(keras: Any, homes: Iterable[str], name: str) -> list[Any]:
    if name.startswith("_"):
        return []
    paths = ([*home.split("."), name] for home in homes)
    return [functools.reduce(lambda owner, part: getattr(owner, part, None), path, keras) for path in paths]
