"""What the app hears from the engine."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal

from gradviz.core.errors import ErrorCode

if TYPE_CHECKING:
    from gradviz.core.data_preview import DataPreview
    from gradviz.core.findings import Finding
    from gradviz.core.input_gradient import InputFrame
    from gradviz.core.inspection import Answer
    from gradviz.core.model import Device, ModelSummary
    from gradviz.core.options import TrainOptions
    from gradviz.core.table import Table
    from gradviz.core.trials import TrialResults
    from gradviz.core.tuning import History, Pause, Tuning
    from gradviz.diagnosis.outcome import Outcome
    from gradviz.messages.requests import DebuggerRequest

RunState = Literal["running", "paused"]


@dataclass(frozen=True)
class Busy:
    text: str  # What the engine is doing before the first step.


@dataclass(frozen=True)
class Loaded:
    summary: ModelSummary


@dataclass(frozen=True)
class TableWanted:
    """The engine waits for `TakeTable`: only the app has the libraries that read `options.data`."""

    options: TrainOptions


@dataclass(frozen=True)
class TableOpened:
    """Made by the app, for a table that it hands to the engine. It may yet fail to fit the model."""

    table: Table


@dataclass(frozen=True)
class Previewed:
    preview: DataPreview | None  # None for synthetic data.


@dataclass(frozen=True)
class FrameComputed:
    frame: InputFrame


@dataclass(frozen=True)
class Ascended:
    """The ascent has ended."""


@dataclass(frozen=True)
class PictureSaved:
    path: str


@dataclass(frozen=True)
class EnvironmentDescribed:
    versions: dict[str, str]
    devices: list[str]
    device: Device  # The one that trains by default.


@dataclass(frozen=True)
class StyleTested:
    """One way to run a step, trained bare and watched."""

    style: str
    faults: tuple[str, ...]  # What came out wrong.
    bare_seconds: float | None = None  # Of a step. None if the training failed.
    watched_seconds: float | None = None


@dataclass(frozen=True)
class SelfTested:
    styles: tuple[StyleTested, ...]


@dataclass(frozen=True)
class Started:
    """The recording exists and can be opened."""

    path: str


@dataclass(frozen=True)
class StateChanged:
    state: RunState


@dataclass(frozen=True)
class Paused:
    """The run has come to rest, and the recording has all its steps."""

    pause: Pause


@dataclass(frozen=True)
class Inspected:
    answer: Answer


@dataclass(frozen=True)
class Tuned:
    """Sent at the start and after each change."""

    tuning: Tuning | None  # None if no variable is trained.
    suffix: str  # That of a saved model. Empty for a folder.


@dataclass(frozen=True)
class UnsavedChanged:
    is_unsaved: bool  # Whether the weights hold training that no file has.


@dataclass(frozen=True)
class ModelSaved:
    message: str
    is_as_asked: bool  # False if the weights hold NaN or went to another name.


@dataclass(frozen=True)
class StepSaved:
    path: str


@dataclass(frozen=True)
class StepKept:
    """A script's step is in `options.scratch`, where it outlasts the script."""

    path: str
    number: int
    is_bad: bool  # It has the first NaN or Inf. Else it is the run's first.


@dataclass(frozen=True)
class TrialBegun:
    stream: str
    change: str
    seconds_left: float  # At most, for all the trials.


@dataclass(frozen=True)
class TrialsEnded:
    results: TrialResults


@dataclass(frozen=True)
class HistoryChanged:
    """Sent at each pause and at the end."""

    history: History


@dataclass(frozen=True)
class RequestRefused:
    """The run goes on as it was."""

    request: DebuggerRequest
    message: str


@dataclass(frozen=True)
class Noted:
    """Something that the user should know, such as a default that was chosen."""

    text: str
    unwatched: bool = False  # Gradients were missed.
    is_lost: bool = False  # The file takes no more, so later findings are only sent.


@dataclass(frozen=True)
class Found:
    finding: Finding  # A new one.


@dataclass(frozen=True)
class Finished:
    """The recording is complete, unless its file was lost, as on a full disk."""

    reason: str  # "done", "stopped" or "failed".
    outcome: Outcome | None  # Of the whole run, also beyond a lost file. None if watching stopped.
    is_lost: bool


@dataclass(frozen=True)
class Failed:
    """The engine lives on, unless it was asked for a script. Act on `code`, and only show `message`."""

    message: str
    code: ErrorCode = "bad_input"
    # With "needs_trust", a line of plain text for each thing that would run. A Keras file gets them on
    # loading; a stored graph only once it is to be run, since the objective decides which ops are.
    hazards: tuple[str, ...] = ()


@dataclass(frozen=True)
class Printed:
    """Made by the app from the engine's output, unless the two share a terminal."""

    text: str


@dataclass(frozen=True)
class Exited:
    """Made by the app, and always the last."""

    status: int  # A negative one is a signal.


AnswerReply = Loaded | Previewed | FrameComputed | Ascended | PictureSaved | EnvironmentDescribed | SelfTested
DebuggerReply = (
    StateChanged
    | Paused
    | Inspected
    | Tuned
    | UnsavedChanged
    | HistoryChanged
    | RequestRefused
    | StepSaved
    | StepKept
    | TrialBegun
    | TrialsEnded
)
RunReply = Started | Noted | Found | ModelSaved | Finished
Reply = Busy | TableWanted | TableOpened | AnswerReply | DebuggerReply | RunReply | Failed | Printed | Exited
Send = Callable[[Reply], None]
