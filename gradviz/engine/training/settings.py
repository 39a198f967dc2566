"""What a run really uses, for people to read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gradviz.core.options import TrainOptions
from gradviz.core.tuning import format_clipping
from gradviz.core.variables import Variable
from gradviz.engine.training.differentiation import Differentiation
from gradviz.engine.training.task import Task


def describe_settings(
    format: str,
    loss: str,
    optimizer: Any,
    task: Task,
    differentiation: Differentiation,
    variables: Sequence[tuple[Variable, Any]],
    options: TrainOptions,
) -> dict[str, str]:
    """`optimizer` is the plan of one, or None if nothing is optimized."""
    settings = {"Format": format, "Data": task.data_label}
    trainable = sum(variable.trainable for variable, _ in variables)
    settings |= {"Objective": differentiation.objective} if differentiation.objective else {"Loss": loss}
    if differentiation.tensors:
        settings["With respect to"] = ", ".join(differentiation.tensors)
    if optimizer is not None:
        settings |= {
            "Optimizer": optimizer.name,
            "Learning rate": optimizer.describe_rate(),
            "Clipping": format_clipping(*optimizer.clipping),
        }
    settings |= {
        "Batch size": str(task.batch_size),
        "Seed": str(options.seed),
        "Trained variables": f"{len(differentiation.variables)} of {trainable}",
    }
    switches = {"None as zero": options.none_as_zero, "XLA": options.xla, "In order": not options.shuffle}
    return settings | {label: "yes" for label, is_on in switches.items() if is_on}
