"""Which device trains, and why it is not a GPU."""

from __future__ import annotations

import contextlib
import os
import platform
import shutil
import sys
from dataclasses import dataclass
from importlib import metadata
from typing import Any

import numpy as np
import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.core.model import Device


@dataclass(frozen=True)
class ChosenDevices:
    """Where a model lives: on one named device, or mirrored by a strategy."""

    device: Device
    device_name: str | None = None
    strategy: Any = None

    @property
    def replicas(self) -> int:
        return int(self.strategy.num_replicas_in_sync) if self.strategy else 1

    def session_config(self) -> Any:
        config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        config.gpu_options.allow_growth = True
        if self.device_name == "/CPU:0":
            config.device_count["GPU"] = 0
        return config

    def scope(self) -> Any:
        return self.strategy.scope() if self.strategy else tf.device(self.device_name)


def describe_device() -> Device:
    """Return the device that TensorFlow takes by default. This neither changes nor freezes a setting."""
    gpus = tf.config.get_visible_devices("GPU")
    return Device("GPU:0", _card(gpus[0])) if gpus else Device("CPU", why_no_gpu())


def versions() -> dict[str, str]:
    found = {"Python": platform.python_version(), "TensorFlow": tf.__version__, "NumPy": np.__version__}
    for label, package in (("Keras", "keras"), ("tf_keras", "tf_keras")):
        with contextlib.suppress(metadata.PackageNotFoundError):  # Importing them would have side effects.
            found[label] = metadata.version(package)
    return found


def list_devices() -> list[str]:
    gpus = tf.config.get_visible_devices("GPU")
    return ["CPU", *(f"GPU:{number} ({_card(gpu)})" for number, gpu in enumerate(gpus))]


def device_choices() -> tuple[str, ...]:
    gpus = [f"gpu:{number}" for number in range(len(tf.config.get_visible_devices("GPU")))]
    return "auto", "cpu", *gpus, *(["mirrored"] if len(gpus) > 1 else [])


def why_no_gpu() -> str:
    hidden_by = os.environ.get("CUDA_VISIBLE_DEVICES")
    if tf.config.list_physical_devices("GPU"):
        return "No GPU is used: the program hid them with tf.config.set_visible_devices."
    if sys.platform == "darwin":
        return "No GPU is used: on macOS, TensorFlow needs the tensorflow-metal plug-in for that."
    if sys.platform == "win32":
        return "No GPU is used: TensorFlow has no CUDA support on native Windows. It has under WSL2."
    if hidden_by is not None and hidden_by.strip() in ("", "-1"):
        return f"No GPU is used: CUDA_VISIBLE_DEVICES='{hidden_by}' hides them all."
    if shutil.which("nvidia-smi") is None:
        return "No GPU is used: this machine has no NVIDIA driver (nvidia-smi was not found)."
    install = f"{sys.executable} -m pip install 'tensorflow[and-cuda]=={tf.__version__}'"
    if not tf.test.is_built_with_cuda():
        return f"No GPU is used: this TensorFlow was built without CUDA. Install one with: {install}"
    check = f", and check CUDA_VISIBLE_DEVICES='{hidden_by}'" if hidden_by else ""
    return (
        "No GPU is used: there is an NVIDIA driver, but TensorFlow finds no card. "
        f"Usually the CUDA libraries are missing: run {install}{check}"
    )


def place(choice: str) -> ChosenDevices:
    """Resolve `--device`. Other GPUs stay visible, so that a later run in this process can choose anew."""
    choice = choice.lower()
    gpus = tf.config.get_visible_devices("GPU")
    for gpu in tf.config.list_physical_devices("GPU"):
        with contextlib.suppress(RuntimeError, ValueError):  # It is too late once a GPU is in use.
            tf.config.experimental.set_memory_growth(gpu, True)
    if choice == "mirrored":
        return _mirror("GPU" if gpus else "CPU")
    if choice == "cpu" or (choice == "auto" and not gpus):
        detail = "No GPU is used: the CPU was asked for." if gpus else why_no_gpu()
        return ChosenDevices(Device("CPU", detail), "/CPU:0")
    number = int(choice.partition(":")[2] or 0)
    if number >= len(gpus):
        why = f"There is only {', '.join(list_devices()[1:])}." if gpus else why_no_gpu()
        raise InputError(f"There is no gpu:{number}. {why}")
    return ChosenDevices(Device(f"GPU:{number}", _card(gpus[number])), f"/GPU:{number}")


def _mirror(kind: str) -> ChosenDevices:
    names = [device.name for device in tf.config.list_logical_devices(kind)]
    device = Device(f"{len(names)} × {kind}, mirrored", describe_device().detail)
    return ChosenDevices(device, strategy=tf.distribute.MirroredStrategy(names))


def _card(gpu: Any) -> str:
    return str(tf.config.experimental.get_device_details(gpu).get("device_name", gpu.name))
