"""Hooks where optimizers scale the loss, clip gradients and apply them."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import tensorflow as tf

from gradviz.engine.ops import reductions
from gradviz.engine.private import hook_places, tf_private
from gradviz.engine.private.hook_places import HookPlace
from gradviz.engine.watch.clip import Clip
from gradviz.engine.watch.loss_scales import ScaledLoss
from gradviz.engine.watch.open_steps import OwnClips
from gradviz.engine.watch.patches import Patches
from gradviz.engine.watch.tracker import Tracker


def install(patches: Patches, tracker: Tracker, package: str) -> None:
    hooks = _OptimizerHooks(tracker)

    def install_scaling(place: HookPlace, scale_of: Callable[[Any], tuple[Any, bool]]) -> None:
        if patches.install(place, hooks.scaling(scale_of)) is None:
            tracker.loss_scales.lose_a_hook()

    if package == "tensorflow":
        patches.install(hook_places.V1_APPLY, hooks.v1_apply)
        install_scaling(
            hook_places.V1_SCALE_LOSS, lambda optimizer: (tf_private.v1_loss_scale(optimizer), True)
        )
    elif package == "tf_keras":
        patches.install(hook_places.TF_KERAS_APPLY, hooks.tf_keras_apply)
        hooks.sees_clipping = patches.install(hook_places.TF_KERAS_CLIP, hooks.own_clipping) is not None
        patches.install(hook_places.TF_KERAS_UPDATE, hooks.tf_keras_update)
        patches.install(hook_places.TF_KERAS_OLD_APPLY, hooks.tf_keras_apply)
        patches.install(hook_places.TF_KERAS_OLD_TRANSFORM, hooks.old_transform)
        for place in hook_places.TF_KERAS_SCALES:
            install_scaling(place, lambda optimizer: (optimizer.loss_scale, optimizer.dynamic))
    elif sys.modules["keras"].backend.backend() == "tensorflow":
        patches.install(hook_places.KERAS_APPLY, hooks.keras_apply)
        hooks.sees_clipping = patches.install(hook_places.KERAS_CLIP, hooks.own_clipping) is not None
        patches.install(hook_places.KERAS_UPDATE, hooks.keras_update)
        patches.install(hook_places.KERAS_SUM_REPLICAS, hooks.keras_sum_replicas)
        install_scaling(hook_places.KERAS_FIXED_SCALE, lambda optimizer: (optimizer.loss_scale_factor, False))
        install_scaling(
            hook_places.KERAS_ADAPTING_SCALE,
            lambda optimizer: (optimizer.dynamic_scale if optimizer.built else optimizer.initial_scale, True),
        )


class _Running(threading.local):
    """What is known of the optimizer that runs on this thread."""

    learning_rate: Any = None
    own_clips: OwnClips = ()


class _OptimizerHooks:
    def __init__(self, tracker: Tracker) -> None:
        self.sees_clipping = True  # Else it is worked out from what the optimizer is handed.
        self._tracker = tracker
        self._running = _Running()

    def scaling(self, scale_of: Callable[[Any], tuple[Any, bool]]) -> Callable[..., Any]:
        def scale_loss(original: Any, optimizer: Any, loss: Any, *args: Any, **kwargs: Any) -> Any:
            if callable(loss):
                return lambda: scale_loss(original, optimizer, loss(), *args, **kwargs)
            scaled = original(optimizer, loss, *args, **kwargs)
            if scaled is not loss and isinstance(loss, tf.Tensor) and not tf_private.is_saving():
                with self._attempt(), tf_private.stop_recording():
                    scale, adapts = scale_of(optimizer)
                    in_session = not tf.compat.v1.executing_eagerly_outside_functions()
                    scale = scale if in_session else reductions.number(scale)
                    self._tracker.loss_scales.add(ScaledLoss(scaled, loss, scale, adapts))
            return scaled

        return scale_loss

    def keras_apply(
        self,
        original: Any,
        optimizer: Any,
        grads: Any,
        trainable_variables: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        variables = None if trainable_variables is None else list(trainable_variables)
        meant = tf_private.optimizer_variables(optimizer) if variables is None else variables
        with self._applying(optimizer, lambda: list(zip(grads, meant, strict=False))):
            return original(optimizer, grads, variables, *args, **kwargs)

    def keras_update(
        self,
        original: Any,
        optimizer: Any,
        grads: Any,
        trainable_variables: Any,
        learning_rate: Any,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        self._running.learning_rate = learning_rate
        if _replicas() == 1:
            self._applied(
                lambda: (list(zip(grads, trainable_variables, strict=True)), learning_rate), optimizer
            )
        return original(optimizer, grads, trainable_variables, learning_rate, *args, **kwargs)

    def keras_sum_replicas(self, original: Any, optimizer: Any, *args: Any, **kwargs: Any) -> Any:
        summed = original(optimizer, *args, **kwargs)
        if _replicas() > 1:
            self._applied(lambda: (summed, self._running.learning_rate), optimizer)
        return summed

    def tf_keras_apply(
        self, original: Any, optimizer: Any, grads_and_vars: Any, *args: Any, **kwargs: Any
    ) -> Any:
        pairs = list(grads_and_vars)
        with self._applying(optimizer, lambda: pairs):
            return original(optimizer, pairs, *args, **kwargs)

    def tf_keras_update(
        self, original: Any, optimizer: Any, grads_and_vars: Any, *args: Any, **kwargs: Any
    ) -> Any:
        self._applied(lambda: (grads_and_vars, optimizer.learning_rate), optimizer)
        return original(optimizer, grads_and_vars, *args, **kwargs)

    def old_transform(
        self, original: Any, optimizer: Any, grads_and_vars: Any, *args: Any, **kwargs: Any
    ) -> Any:
        with self._clipping(optimizer, lambda: [gradient for gradient, _ in grads_and_vars]):
            pairs = original(optimizer, grads_and_vars, *args, **kwargs)
        self._applied(lambda: (list(pairs), tf_private.old_learning_rate(optimizer)), optimizer)
        return pairs

    def v1_apply(
        self,
        original: Any,
        optimizer: Any,
        grads_and_vars: Any,
        global_step: Any = None,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        pairs = tuple(grads_and_vars)
        with self._applying(optimizer, lambda: pairs):
            update = original(optimizer, pairs, global_step, *args, **kwargs)
            if _replicas() > 1:
                self._tracker.recorder.note("Applied norms are not recorded for a TF1 optimizer on replicas.")
            else:
                self._applied(
                    lambda: (pairs, tf_private.old_learning_rate(optimizer)), optimizer, global_step, update
                )
        return update

    def own_clipping(self, original: Any, optimizer: Any, grads: Any, *args: Any, **kwargs: Any) -> Any:
        with self._clipping(optimizer, lambda: grads):
            return original(optimizer, grads, *args, **kwargs)

    def _keep_own_clips(self, optimizer: Any, gradients: Sequence[Any]) -> None:
        self._running.own_clips = _own_clips(
            optimizer, gradients, self._tracker.program.origins.of(optimizer)
        )

    @contextmanager
    def _clipping(self, optimizer: Any, gradients: Callable[[], Sequence[Any]]) -> Iterator[None]:
        with self._attempt():
            self._keep_own_clips(optimizer, gradients())
        with self._tracker.optimizer_clipping:
            yield

    @contextmanager
    def _applying(self, optimizer: Any, pairs: Callable[[], Sequence[tuple[Any, Any]]]) -> Iterator[None]:
        with self._tracker.log.paused():
            if self._watching():
                with self._attempt():
                    self._tracker.steps.applying(pairs())
                    if not (self.sees_clipping or getattr(optimizer, "gradient_accumulation_steps", None)):
                        self._keep_own_clips(optimizer, [gradient for gradient, _ in pairs()])
            with self._tracker.applying:
                yield
            if not self._tracker.applying and tf.executing_eagerly():
                with self._attempt():
                    self._tracker.steps.updated()

    def _applied(
        self,
        describe: Callable[[], tuple[Any, Any]],
        optimizer: Any,
        global_step: Any = None,
        update: Any = None,
    ) -> None:
        if self._watching():
            with self._attempt():
                pairs, rate = describe()
                own_clips, self._running.own_clips = self._running.own_clips, ()
                self._tracker.steps.applied(pairs, optimizer, own_clips, rate, global_step, update)

    def _watching(self) -> bool:
        graph = None if tf.executing_eagerly() else tf.compat.v1.get_default_graph()
        is_trial = graph is not None and graph.building_function and not tf_private.orders_side_effects(graph)
        tracker = self._tracker
        return (
            tracker.saw_a_gradient and tracker.recorder.recording and not (is_trial or tf_private.is_saving())
        )

    def _attempt(self) -> Any:
        return self._tracker.attempt("An update is not watched")


def _replicas() -> int:
    return int(tf.distribute.get_strategy().num_replicas_in_sync)


def _own_clips(optimizer: Any, gradients: Sequence[Any], location: Any) -> list[tuple[Clip, Any] | None]:
    """What the optimizer's settings do to each gradient. Keras allows only one of them."""
    if bound := optimizer.global_clipnorm:
        clip = Clip(
            "global_norm",
            bound,
            tuple(gradient for gradient in gradients if gradient is not None),
            location=location,
        )
        return [None if gradient is None else (clip, gradient) for gradient in gradients]
    if not (bound := optimizer.clipnorm or optimizer.clipvalue):
        return []
    return [
        None
        if gradient is None
        else (
            Clip("norm" if optimizer.clipnorm else "value", bound, (gradient,), -bound, location=location),
            gradient,
        )
        for gradient in gradients
    ]
