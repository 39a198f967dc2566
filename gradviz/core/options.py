"""What the app asks of the engine. The command line and the window fill in the same options."""

from __future__ import annotations

import math
import re
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from gradviz.core.errors import InputError
from gradviz.core.findings import Severity
from gradviz.core.pixels import PixelRange
from gradviz.core.selection import Mode, compile_pattern

if TYPE_CHECKING:  # These modules import NumPy, which a watched script must be first to do.
    from gradviz.core.statistics import ClipKind
    from gradviz.core.table import Table

HeaderChoice = Literal["auto", "yes", "no"]
_TABLE_SUFFIXES = (
    *(".csv", ".tsv", ".tab", ".txt", ".dat", ".data"),
    *(".xlsx", ".xlsm", ".xls", ".ods", ".parquet"),
)
# The options that only a table has a use for.
TABLE_FIELDS = ("drop", "header", "encoding", "sheet", "skip_missing")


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
    capture_steps: list[int] = field(default_factory=list)
    examine: Literal["off", "auto"] | int = "auto"  # Or every so many steps.
    trials: Literal["off", "auto"] = "auto"
    deep: bool = False
    commit_interval: float = 0.8  # Seconds, and what a kill can lose. A window asks for less, to look live.
    debug: bool = False  # A window is attached, which may set breakpoints and look inside.
    scratch: str | None = None  # A temporary folder of the window's, for a step that outlasts a script.

    def check(self) -> None:
        """Refuse values that make no sense, whatever the model or script."""
        if self.select is not None:
            compile_pattern(self.select, self.match)
        if self.examine not in ("off", "auto") and not (type(self.examine) is int and self.examine > 0):
            raise InputError(f"--examine must be off, auto or a number of steps, not {self.examine!r}.")
        if self.trials not in ("off", "auto"):
            raise InputError(f"--trials must be off or auto, not {self.trials!r}.")
        if self.capture_steps and self.capture is None:
            raise InputError("--capture-step needs a folder to save in: pass --capture DIR.")
        for step in self.capture_steps:
            if not isinstance(step, int) or step < 0:
                raise InputError(f"--capture-step must be a step's number, 0 or more, not {step!r}.")


@dataclass
class TrainOptions(RecordOptions):
    """A value of None means the file's own setting, or else a default that fits the model."""

    model: str | None = None  # Either a file, a folder or FILE.py:function...
    example: str | None = None  # ...or the name of a built-in example.
    trust: bool = False  # Allow code that is stored in the file to run.
    code: str | None = None  # A Python file that defines custom layers.
    variables: list[str] | None = None  # Exact names, from the window's check boxes. Overrides `select`.
    data: str | None = None
    target: str | None = None  # The label column of a table.
    drop: list[str] = field(default_factory=list)  # Columns to leave out.
    header: HeaderChoice = "auto"
    encoding: str | None = None
    sheet: str | None = None  # Of a workbook.
    skip_missing: bool = False  # Leave out the rows that lack a value.
    table: Table | None = field(default=None, compare=False)  # The engine gets it from the app's process.
    pixel_range: PixelRange | None = None  # The values of an image file's black and white.
    signature: str | None = None  # Of a SavedModel.
    train_op: str | None = None  # Of a TensorFlow 1 graph. Its loss and optimizer become the defaults.
    feeds: dict[str, float] = field(default_factory=dict)  # For scalar placeholders, such as keep_prob.
    objective: str | None = None  # A tensor's name, NAME[CHANNEL], or "loss".
    wrt: list[str] = field(default_factory=list)  # Tensors or variables, in place of all variables.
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
    snapshot_megabytes: int = 512  # The memory for states to rewind to, with `debug`.

    def check(self) -> None:
        super().check()
        positive = {
            "--steps": self.steps,
            "--batch-size": self.batch_size,
            "--decay-rate": self.decay_rate,
            "--decay-steps": self.decay_steps,
            f"--clip-{self.clip_kind}".replace("_", "-"): self.clip_bound,
        }
        for flag, value in positive.items():
            if value is not None and not 0 < value < math.inf:
                raise InputError(f"{flag} must be a finite number above 0, not {value}.")
        if self.learning_rate is not None and not 0 <= self.learning_rate < math.inf:
            raise InputError(f"--learning-rate must be a finite number, 0 or more, not {self.learning_rate}.")
        if not 0 <= self.seed < 2**32:
            raise InputError(f"--seed must be from 0 to {2**32 - 1}, not {self.seed}.")
        if self.decay_rate is None and (self.decay_steps is not None or self.staircase):
            raise InputError("--decay-steps and --staircase need a --decay-rate.")
        if (self.clip_kind is None) != (self.clip_bound is None):
            raise InputError("Clipping needs both a kind and a bound.")
        if not re.fullmatch(r"auto|cpu|mirrored|gpu(:[0-9]{1,4})?", self.device, re.IGNORECASE):
            raise InputError(f"There is no device '{self.device}'. Choose auto, cpu, gpu:N or mirrored.")
        if self.encoding is not None:
            try:
                "a".encode(self.encoding)
            except (LookupError, ValueError):
                raise InputError(
                    f"There is no encoding '{self.encoding}'. Give a name such as utf-8, cp1252 or shift_jis."
                ) from None

    @property
    def has_table(self) -> bool:
        return Path(self.data or "").suffix.lower() in _TABLE_SUFFIXES and Path(self.data or "").is_file()

    def with_data(self, data: str) -> TrainOptions:
        """What was said of one table does not hold for another."""
        if data == self.data:
            return self
        defaults = TrainOptions()
        return replace(
            self, data=data, **{name: getattr(defaults, name) for name in ("target", *TABLE_FIELDS)}
        )


def split_function(model: str) -> tuple[str, str | None]:
    """Return the path in a model's location, and the function if it has the form FILE.py:function."""
    match = re.fullmatch(r"(.+\.py):(\w+)", model)
    return (match[1], match[2]) if match else (model, None)


@dataclass
class ScriptOptions(RecordOptions):
    script: str = ""  # A path, or a module's name.
    is_module: bool = False
    arguments: list[str] = field(default_factory=list)
    tf1: bool = False
