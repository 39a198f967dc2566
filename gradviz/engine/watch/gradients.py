"""Hooks where gradients are computed: `GradientTape.gradient` and `tf.gradients`."""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import replace
from types import FrameType
from typing import Any

import tensorflow as tf

from gradviz.core import locations
from gradviz.core.errors import KnownLimit
from gradviz.engine.private import hook_places, tf_private
from gradviz.engine.watch import replica_sums
from gradviz.engine.watch.calls import GradientCall, here
from gradviz.engine.watch.patches import Patches, left_alone
from gradviz.engine.watch.streams import fitted_model
from gradviz.engine.watch.tracker import Tracker

# These differentiate in order to build something else: Jacobians, forward mode, backward functions.
_INTERNAL = tuple(
    os.path.join("tensorflow", "python", *parts)  # noqa: PTH118
    for parts in (
        ("ops", "parallel_for"),
        ("eager", "forwardprop"),
        ("ops", "gradient_checker"),
        ("ops", "custom_gradient"),
        ("ops", "script_ops"),
    )
)
_DATA_FUNCTIONS = os.path.join("data", "ops", "structured_function")  # noqa: PTH118
_NONE, _ZERO = tf.UnconnectedGradients.NONE, tf.UnconnectedGradients.ZERO


def install(patches: Patches, tracker: Tracker) -> None:
    def tape_gradient(
        original: Any,
        tape: Any,
        target: Any,
        sources: Any,
        output_gradients: Any = None,
        unconnected_gradients: Any = _NONE,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        if tf_private.is_spent(tape):
            for listener in tracker.listeners:
                listener.tape_asked_again(tracker.log.history(tape).first_use)
        # Zeros would hide a None, so the hook asks for None and fills the zeros in itself.
        fill = unconnected_gradients in (_ZERO, "zero") and all(map(_is_plain, tf.nest.flatten(sources)))
        result = _observe(
            tracker,
            lambda: original(
                tape,
                target,
                sources,
                output_gradients,
                _NONE if fill else unconnected_gradients,
                *args,
                **kwargs,
            ),
            lambda: GradientCall(
                tf.nest.flatten(target),
                tf.nest.flatten(sources),
                [],
                tape,
                seed=output_gradients if isinstance(output_gradients, tf.Tensor) else None,
                zeros_asked_for=fill,
            ),
            weighted=output_gradients is not None,
        )
        return tf.nest.map_structure(_or_zeros, result, sources, check_types=False) if fill else result

    def graph_gradients(
        original: Any, ys: Any, xs: Any, grad_ys: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        caller = next(
            frame for frame in locations.frames() if not locations.is_ours(frame.f_code.co_filename)
        )
        if caller.f_code.co_filename != tf_private.PUBLIC_GRADIENTS_FILE:
            with tracker.differentiating:
                return original(ys, xs, grad_ys, *args, **kwargs)
        return _observe(
            tracker,
            lambda: original(ys, xs, grad_ys, *args, **kwargs),
            lambda: GradientCall(tf.nest.flatten(ys), tf.nest.flatten(xs), []),
            weighted=grad_ys is not None,
        )

    def jacobian(original: Any, tape: Any, /, *args: Any, **kwargs: Any) -> Any:
        with tracker.recorder.attempt("A Jacobian is not watched", unwatched=True):
            by_variables = any(
                tf_private.plain_variable(argument) is not None
                for argument in tf.nest.flatten([args, kwargs])
            )
            # One by a tensor under another tape is a part of that tape's loss, and judged with it.
            if not tracker.differentiating and (by_variables or not tf_private.is_recording()):
                tracker.leave_unwatched(f"The Jacobian at {here() or 'one line'} is not watched.")
        return original(tape, *args, **kwargs)

    for place in hook_places.TAPE_JACOBIANS:
        patches.install(place, jacobian)
    replica_sums.install(patches)
    patches.install(hook_places.TAPE_GRADIENT, tape_gradient)
    patches.install(hook_places.GRAPH_GRADIENTS, graph_gradients)


def _observe(
    tracker: Tracker, compute: Callable[[], Any], describe: Callable[[], GradientCall], weighted: bool
) -> Any:
    frames = [] if tracker.differentiating else list(locations.frames())[1:]
    if (
        not frames
        or tf_private.is_saving()
        or not tracker.recorder.recording
        or _is_internal(frames, tracker)
    ):
        with tracker.differentiating:
            return compute()
    if tf.executing_eagerly() and tf_private.replica_number() == 0:
        tracker.before_step()
    with tracker.differentiating, tracker.log.backward():
        result = compute()
    with tracker.meeting_a_gradient():
        call = describe()
        call.gradients, call.frames, call.location = tf.nest.flatten(result), frames, here(frames)
        try:
            if not call.sources:
                tracker.asked_for_nothing(call)
            elif len(call.gradients) == len(call.sources):
                _find_loss(call, tracker, weighted)
                _report(call, tracker)
        finally:
            tracker.log.gradient_done(call.tape, call.location)
    return result


def _is_internal(frames: list[FrameType], tracker: Tracker) -> bool:
    """Whether TensorFlow itself asked, or will rewrite the graph that the user's gradient is in."""
    is_users = False
    for frame in frames:
        file = frame.f_code.co_filename
        if _DATA_FUNCTIONS in file and is_users:  # With a probe, its iterator could not be saved.
            tracker.leave_unwatched("Gradients inside a function of a tf.data pipeline are not watched.")
            return True
        if any(part in file for part in _INTERNAL):
            if is_users and "parallel_for" in file:
                tracker.leave_unwatched("Gradients inside tf.vectorized_map are not watched.")
            return True
        is_users = is_users or locations.ownership(file) != locations.LIBRARY
        if is_users and tf.executing_eagerly():
            return False
    return False


def _find_loss(call: GradientCall, tracker: Tracker, weighted: bool) -> None:
    targets = [
        target for target in call.targets if isinstance(target, tf.Tensor) and target.dtype.is_floating
    ]
    if len(targets) == 1 and (found := tracker.loss_scales.take(targets[0])):
        call.scale, call.scale_adapts = found.scale, found.adapts
        targets = [found.loss] if found.scaled is targets[0] else []
    by_variables = any(tf_private.plain_variable(source) is not None for source in call.sources)
    if targets and not weighted:
        with tf_private.stop_recording():
            if len(targets) == 1 and targets[0].shape.rank == 0:
                call.loss = targets[0]
            elif by_variables and (tf.executing_eagerly() or targets[0].graph.building_function):
                call.loss = tf.add_n([_mean_loss(target, call) for target in targets])
            elif by_variables and len(targets) == 1:
                call.example_losses = targets[0]


def _mean_loss(target: Any, call: GradientCall) -> Any:
    """Of a loss for each example, as Keras prints it. Replicas' losses will be summed."""
    mean = tf.reduce_mean(tf.cast(target, tf.float64))
    is_a_share = target.shape.rank == 0 or fitted_model(call.frames)[0] is not None
    return mean if is_a_share else mean / tf.distribute.get_strategy().num_replicas_in_sync


def _report(call: GradientCall, tracker: Tracker) -> None:
    graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
    if graph is not None and graph.building_function:
        if not tf.compat.v1.executing_eagerly_outside_functions():
            raise KnownLimit("it is computed in a function or loop inside a TensorFlow 1 graph")
        if not tf_private.orders_side_effects(graph):
            return  # AutoGraph's trial of a loop. Any such graph that does run is reported when called.
    replica = tf.distribute.get_replica_context()
    if replica is None or replica.num_replicas_in_sync == 1:
        tracker.computed(call)
    elif graph is not None and graph is not tf_private.replica_graph():
        raise KnownLimit("replicas cannot be summed inside a tf.function or branch of their own")
    else:
        _report_sum(call, tracker, replica)


def _report_sum(call: GradientCall, tracker: Tracker, replica: Any) -> None:
    """Wait for the other replicas, and report the sum of all their gradients as one."""

    def in_cross_replica_context(strategy: Any, getters: Any) -> None:
        # An error here would be raised in the user's `strategy.run`, past the hook's own guard.
        with tracker.attempt("A gradient is not watched", unwatched=True), tf_private.stop_recording():
            calls = [get() for get in strategy.experimental_local_results(getters)]
            first = calls[0]
            summed = replace(
                first,
                gradients=replica_sums.summed(strategy, [call.gradients for call in calls]),
                loss=replica_sums.total_loss(strategy, [call.loss for call in calls]),
                replicas=[call.gradients for call in calls],
                replica_losses=[call.loss for call in calls if call.loss is not None],
                frames=[*first.frames, *locations.frames()],
                location=first.location or here(),
            )
            tracker.computed(summed, strategy)

    replica.merge_call(left_alone(in_cross_replica_context), args=(lambda: call,))


def _is_plain(source: Any) -> bool:
    variable = tf_private.plain_variable(source)
    return variable.shape.is_fully_defined() if variable is not None else isinstance(source, tf.Tensor)


def _or_zeros(gradient: Any, source: Any) -> Any:
    if gradient is not None:
        return gradient
    variable = tf_private.plain_variable(source)
    return tf.zeros_like(source) if variable is None else tf.zeros(variable.shape, variable.dtype)
