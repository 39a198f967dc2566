"""Every worker of a cluster runs the same command line, and writes a recording of its own."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any


def task_path(path: Path, config: dict[str, Any] | None = None) -> Path:
    """Worker N > 0 writes `NAME.worker-N.gradviz`. `config` is like `TF_CONFIG`, which is the default."""
    try:
        config = config or json.loads(os.environ.get("TF_CONFIG") or "{}")
        kind, index = config["task"]["type"], int(config["task"]["index"])
        if kind == "worker" and {"chief", "master"} & set(config.get("cluster", ())):
            index += 1  # The chief is worker 0.
    except (ValueError, KeyError, TypeError):
        return path
    if kind not in ("worker", "ps", "evaluator") or (kind == "worker" and index == 0):
        return path
    tag = f".{kind}-{index}"
    return path if path.stem.endswith(tag) else path.with_name(f"{path.stem}{tag}{path.suffix}")
