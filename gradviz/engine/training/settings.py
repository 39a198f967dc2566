"""What a run really uses, for people to read."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from gradviz.core.formatting import format_number
from gradviz.core.options import TrainOptions
from gradviz.core.variables import Variable
from gradviz.engine.training.aim import Aim
from gradviz.engine.training.task import Task


def describe_settings(
    format: str,
    loss: str,
    optimizer: Any,
    task: Task,
    aim: Aim,
    variables: Sequence[tuple[Variable, Any]],
    options: TrainOptions,
) -> dict[str, str]:
    """`optimizer` is the plan of one, or None if nothing is optimized."""
    settings = {"Format": format, "Data": task.data_label}
    settings |= {"Objective": aim.objective} if aim.objective else {"Loss": loss}
    if aim.tensors:
        settings["With respect to"] = ", ".join(aim.tensors)
    if optimizer is not None:
        kind, bound = optimizer.clipping
        settings |= {
            "Optimizer": optimizer.name,
            "Learning rate": optimizer.describe_rate(),
            "Clipping": f"{kind.replace('_', ' ')} {format_number(bound)}" if kind and bound else "none",
        }
    settings |= {
        "Batch size": str(task.batch_size),
        "Seed": str(options.seed),
        "Trained variables": f"{len(aim.variables)} of {sum(one.trainable for one, _ in variables)}",
    }
    switches = {"None as zero": options.none_as_zero, "XLA": options.xla, "In order": not options.shuffle}
    return settings | {label: "yes" for label, is_on in switches.items() if is_on}
