"""What the hooks replace, and what is lost where a version of TensorFlow or Keras lacks it.

Each is looked up only when its hook goes in, so a missing one costs nothing else.
`tests/engine/test_private.py` fails plainly when an upgrade moves one.
"""

from __future__ import annotations

import functools
import sys
from typing import Any, NamedTuple


class HookPlace(NamedTuple):
    module: str
    path: str  # A function, or `Class.method`.
    without_it: str
    hides_gradients: bool = False

    @property
    def name(self) -> str:
        return self.path.rpartition(".")[2]

    def owner(self) -> Any:
        """Raises KeyError or AttributeError if it has moved."""
        return functools.reduce(getattr, self.path.split(".")[:-1], sys.modules[self.module])


_EAGER, _OPS = "tensorflow.python.eager", "tensorflow.python.ops"
_FRAMEWORK, _FUNCTIONS = "tensorflow.python.framework", f"{_EAGER}.polymorphic_function"
_SAVING, _SESSION = "tensorflow.python.saved_model", "tensorflow.python.client.session"
_UNEXPLAINED = "Some None gradients and NaNs cannot be explained"
_UNSAVED = "A concrete function that computes gradients cannot be saved"
_NO_CALLABLES = "A Session's callables are not watched"
_NO_UPDATES = "Applied norms and learning rates are not recorded"
_NO_SCALE = "The loss scale cannot be read"
_NO_LINES = "The lines that made layers and optimizers are not known"

TAPE_GRADIENT = HookPlace(f"{_EAGER}.backprop", "GradientTape.gradient", "Tapes are not watched", True)
TAPE_JACOBIANS = [
    HookPlace(f"{_EAGER}.backprop", f"GradientTape.{name}", "Jacobians go unmentioned")
    for name in ("jacobian", "batch_jacobian")
]
TAPE_WATCH = HookPlace(f"{_EAGER}.backprop", "GradientTape.watch", _UNEXPLAINED)
TAPE_START = HookPlace(f"{_EAGER}.backprop", "GradientTape._push_tape", _UNEXPLAINED)
TAPE_STOP = HookPlace(f"{_EAGER}.backprop", "GradientTape._pop_tape", _UNEXPLAINED)
TAPE_BACKWARD = HookPlace(f"{_EAGER}.backprop", "_gradient_function", _UNEXPLAINED)
CUSTOM_GRADIENTS = [
    HookPlace(f"{_OPS}.custom_gradient", f"_{mode}_mode_decorator", "Custom gradients are not examined")
    for mode in ("eager", "graph")
]
TENSOR_TO_NUMPY = HookPlace(f"{_FRAMEWORK}.ops", "_EagerTensorBase._numpy", _UNEXPLAINED)
GET_COLLECTION = HookPlace(f"{_FRAMEWORK}.ops", "Graph.get_collection", "An empty scope is not explained")
GRAPH_GRADIENTS = HookPlace(f"{_OPS}.gradients_util", "_GradientsHelper", "tf.gradients is not watched", True)
SUM_REPLICAS = HookPlace(
    "tensorflow.python.distribute.distribute_lib",
    "StrategyExtendedV2.batch_reduce_to",
    "Replicas' gradients are summed twice",
)
CLIPS = {
    kind: HookPlace(f"{_OPS}.clip_ops", f"clip_by_{kind}", f"tf.clip_by_{kind} is not seen")
    for kind in ("value", "norm", "global_norm")
}

TRACE_END = HookPlace(
    f"{_FRAMEWORK}.auto_control_deps",
    "AutomaticControlDependencies.__exit__",
    "Gradients in tf.functions are not watched",
    True,
)
FUNCTION_CALL = HookPlace(
    f"{_FUNCTIONS}.concrete_function",
    "ConcreteFunction._call_flat",
    "Calls of tf.functions are not watched",
    True,
)
FUNCTION_DEFINE = HookPlace(
    f"{_FUNCTIONS}.tracing_compilation", "_maybe_define_function", "No function can be traced again"
)
GET_CONCRETE = HookPlace(
    f"{_FUNCTIONS}.polymorphic_function", "Function._get_concrete_function_garbage_collected", _UNSAVED
)
SAVE_CHILDREN = HookPlace(f"{_SAVING}.save", "_AugmentedGraphView.list_children", _UNSAVED)
SAVE_SIGNATURES = HookPlace(f"{_SAVING}.signature_serialization", "canonicalize_signatures", _UNSAVED)
FREEZING = [
    HookPlace(f"{_FRAMEWORK}.convert_to_constants", f"convert_variables_to_constants_v2{ending}", _UNSAVED)
    for ending in ("", "_as_graph")
]
SET_DETERMINISM = HookPlace("tensorflow.python.util._pywrap_determinism", "enable", "Steps' times are rough")

SESSION_RUN = HookPlace(_SESSION, "BaseSession._do_run", "Sessions are not watched", True)
SESSION_CALLABLE = HookPlace(_SESSION, "BaseSession.make_callable", _NO_CALLABLES, True)
SESSION_CALLABLE_FROM_OPTIONS = HookPlace(
    _SESSION, "BaseSession._make_callable_from_options", _NO_CALLABLES, True
)
GRAPH_EXPORT = HookPlace(f"{_FRAMEWORK}.ops", "Graph._as_graph_def", "Exported graphs keep the probe's ops")
V1_APPLY = HookPlace("tensorflow.python.training.optimizer", "Optimizer.apply_gradients", _NO_UPDATES)
V1_SCALE_LOSS = HookPlace(
    "tensorflow.python.training.experimental.loss_scale_optimizer",
    "MixedPrecisionLossScaleOptimizer._scale_loss",
    _NO_SCALE,
)

_BASE, _BACKEND = "keras.src.optimizers.base_optimizer", "keras.src.backend.tensorflow.optimizer"
KERAS_APPLY = HookPlace(_BASE, "BaseOptimizer.apply", "Some clipping is not seen")
KERAS_CLIP = HookPlace(_BASE, "BaseOptimizer._clip_gradients", "The optimizer's clipping may not be seen")
KERAS_UPDATE = HookPlace(_BACKEND, "TFOptimizer._backend_update_step", _NO_UPDATES)
KERAS_SUM_REPLICAS = HookPlace(
    _BACKEND, "TFOptimizer._all_reduce_sum_gradients", f"{_NO_UPDATES} on several replicas"
)
KERAS_FIXED_SCALE = HookPlace(_BASE, "BaseOptimizer.scale_loss", _NO_SCALE)
KERAS_ADAPTING_SCALE = HookPlace("keras", "optimizers.LossScaleOptimizer.scale_loss", _NO_SCALE)

_NEW, _OLD = "tf_keras.src.optimizers.optimizer", "tf_keras.src.optimizers.legacy.optimizer_v2"
TF_KERAS_APPLY = HookPlace(_NEW, "Optimizer.apply_gradients", "Some clipping is not seen")
TF_KERAS_CLIP = HookPlace(_NEW, "Optimizer._clip_gradients", "The optimizer's clipping may not be seen")
TF_KERAS_UPDATE = HookPlace(_NEW, "Optimizer._internal_apply_gradients", _NO_UPDATES)
TF_KERAS_OLD_APPLY = HookPlace(_OLD, "OptimizerV2.apply_gradients", "Some clipping is not seen")
TF_KERAS_OLD_TRANSFORM = HookPlace(_OLD, "OptimizerV2._transform_gradients", _NO_UPDATES)
TF_KERAS_FIT = HookPlace("tf_keras", "Model.fit", "A layer that is thawed without compiling goes unnoticed")
TF_KERAS_SCALES = [
    HookPlace("tf_keras.src.mixed_precision.loss_scale_optimizer", f"{name}.get_scaled_loss", _NO_SCALE)
    for name in ("LossScaleOptimizer", "LossScaleOptimizerV3")
]

# By package.
EPOCH_END = {
    package: HookPlace(package, "callbacks.CallbackList.on_epoch_end", "Epochs are not marked")
    for package in ("keras", "tf_keras")
}
EPOCH_BEGIN = {
    package: HookPlace(package, "callbacks.CallbackList.on_epoch_begin", "The last step is not examined")
    for package in ("keras", "tf_keras")
}
COMPILE = {package: HookPlace(package, "Model.compile", _NO_LINES) for package in ("keras", "tf_keras")}
TRAINABLE = {
    package: HookPlace(package, "layers.Layer.trainable", _NO_LINES) for package in ("keras", "tf_keras")
}
ADD_LOSS = {
    package: HookPlace(package, "layers.Layer.add_loss", "A layer's own loss has no line")
    for package in ("keras", "tf_keras")
}
TRAIN_FUNCTION = {
    package: HookPlace(package, "Model.make_train_function", "A frozen model is not explained")
    for package in ("keras", "tf_keras")
}
CONSTRUCTORS = {
    "keras": [
        HookPlace("keras.src.ops.operation", "Operation.__init__", _NO_LINES),
        HookPlace(_BASE, "BaseOptimizer.__init__", _NO_LINES),
    ],
    "tf_keras": [
        HookPlace("tf_keras", "layers.Layer.__init__", _NO_LINES),
        HookPlace(_NEW, "Optimizer.__init__", _NO_LINES),
        HookPlace(_OLD, "OptimizerV2.__init__", _NO_LINES),
    ],
}
