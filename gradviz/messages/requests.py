"""What the app sends to the engine. Any request that names its answer may get `Failed` instead."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from gradviz.core.breakpoints import Breakpoint
from gradviz.core.options import ScriptOptions, TrainOptions
from gradviz.core.trials import TrialKind

if TYPE_CHECKING:
    from gradviz.core.inspection import Query
    from gradviz.core.table import Table


@dataclass(frozen=True)
class LoadModel:
    """Answered by `Loaded`."""

    options: TrainOptions


@dataclass(frozen=True)
class Train:
    """Load if need be, then train. Answered by `Started`."""

    options: TrainOptions
    paused: bool = False
    breakpoints: tuple[Breakpoint, ...] = ()


@dataclass(frozen=True)
class RunScript:
    """Watch a script. It can only be the first request."""

    options: ScriptOptions
    paused: bool = False
    breakpoints: tuple[Breakpoint, ...] = ()


@dataclass(frozen=True)
class PreviewData:
    """Match `options.data` to the model. Answered by `Previewed`."""

    options: TrainOptions


@dataclass(frozen=True)
class ComputeSaliency:
    """Differentiate by an input, as for inference. Answered by one `FrameComputed`.

    The objective is `options.objective`, or else the first output. The input is `options.wrt[0]`, or else
    the first of floats.
    """

    options: TrainOptions
    example: int = 0  # Counted from 0 in `options.data`: an image file, a table, or synthetic without one.


@dataclass(frozen=True)
class Ascend:
    """Gradient ascent on an input. Answered by up to 20 `FrameComputed` a second, then `Ascended`.

    It obeys the run's controls, and clears an earlier stop.
    """

    start: ComputeSaliency
    steps: int
    rate: float  # How far a step moves the average element, as a share of its range. 0.01 suits pictures.


@dataclass(frozen=True)
class SavePicture:
    """Write the latest input at full size, also during an ascent. Answered by `PictureSaved`."""

    path: str  # A .png or .npy file.


@dataclass(frozen=True)
class TakeTable:
    """The app's answer to `TableWanted`."""

    table: Table | str  # Or why it cannot be read.


@dataclass(frozen=True)
class DescribeEnvironment:
    """Answered by `EnvironmentDescribed`."""


@dataclass(frozen=True)
class RunSelfTest:
    """Answered by `SelfTested`."""


@dataclass(frozen=True)
class PauseRun:
    """Pause before the next step."""


@dataclass(frozen=True)
class ResumeRun:
    """Go on after a pause."""


@dataclass(frozen=True)
class StepRun:
    """Let one step through, then stay paused."""


@dataclass(frozen=True)
class StopRun:
    """End the run before its next step."""


@dataclass(frozen=True)
class SetBreakpoints:
    breakpoints: tuple[Breakpoint, ...]  # All that are armed.


@dataclass(frozen=True)
class InspectTensor:
    """While paused. Answered by `Inspected`."""

    query: Query


@dataclass(frozen=True)
class ChangeSettings:
    """Answered by `Tuned`."""

    settings: dict[str, Any]  # Fields of `TrainOptions`: `learning_rate`, the clipping or `variables`.


@dataclass(frozen=True)
class Rewind:
    """End the recording, and begin a branch from a snapshot, paused. Answered by `Started`."""

    number: int  # The snapshot's.
    out: str


@dataclass(frozen=True)
class GoOn:
    """After a training's end, begin a branch from where it ended, paused. Answered by `Started`."""

    out: str


@dataclass(frozen=True)
class SaveModel:
    """Write the weights as they are now. Answered by `ModelSaved`."""

    path: str


@dataclass(frozen=True)
class SaveStep:
    """Write the step that a paused script shows, as a captured step. Answered by `StepSaved`."""

    path: str


@dataclass(frozen=True)
class RunTrials:
    """Train copies of a stream with changes. Answered by a `TrialBegun` for each, then `TrialsEnded`."""

    kind: TrialKind
    stream: str | None = None


@dataclass(frozen=True)
class CancelTrials:
    """Also those that run by themselves."""


@dataclass(frozen=True)
class Quit:
    """Finish the recording and exit. Closing the pipe does the same."""


@dataclass(frozen=True)
class ServeDebugger:
    """Never sent: the engine queues it for itself, in case no step is left to serve a `DebuggerRequest`."""


InputRequest = PreviewData | ComputeSaliency | Ascend | SavePicture
ControlRequest = PauseRun | ResumeRun | StepRun | StopRun | CancelTrials
ServerRequest = (
    LoadModel | Train | InputRequest | TakeTable | DescribeEnvironment | RunSelfTest | ServeDebugger
)
# These need `options.debug`, also work after a training's end, and may get `RequestRefused`.
DebuggerRequest = InspectTensor | ChangeSettings | Rewind | GoOn | SaveModel | SaveStep | RunTrials
Request = ServerRequest | RunScript | ControlRequest | SetBreakpoints | DebuggerRequest | Quit
