"""What the app asks of the engine. The command line and the window fill in the same options."""

from __future__ import annotations

from dataclasses import dataclass, field

from gradviz.core.findings import Severity
from gradviz.core.selection import Mode
from gradviz.core.statistics import ClipKind


@dataclass
class RecordOptions:
    """Common to training a model and watching a script."""

    out: str = ""
    overwrite: bool = False
    select: str | None = None
    match: Mode = "regex"
    fail_on: Severity | None = None
    stop_on: Severity | None = None
    capture: str | None = None
    deep: bool = False
    commit_interval: float = 0.5  # Seconds. A window asks for less, to look live.


@dataclass
class TrainOptions(RecordOptions):
    """A value of None means the file's own setting, or else a default that fits the model."""

    model: str | None = None  # Either a file...
    example: str | None = None  # ...or the name of a built-in example.
    trust: bool = False  # Allow code that is stored in the file to run.
    code: str | None = None  # A Python file that defines custom layers.
    variables: list[str] | None = None  # Exact names, from the window's check boxes. Overrides `select`.
    data: str | None = None
    loss: str | None = None
    optimizer: str | None = None
    learning_rate: float | None = None
    decay_rate: float | None = None
    decay_steps: int | None = None
    staircase: bool = False
    steps: int = 1000
    batch_size: int = 32
    seed: int = 0
    shuffle: bool = True
    clip_kind: ClipKind | None = None
    clip_bound: float | None = None
    no_clip: bool = False  # Drop the clipping that the file was compiled with.
    none_as_zero: bool = False
    device: str = "auto"
    xla: bool = False
    save: str | None = None


@dataclass
class ScriptOptions(RecordOptions):
    script: str = ""  # A path, or a module's name.
    is_module: bool = False
    arguments: list[str] = field(default_factory=list)
    tf1: bool = False
