"""Chooses who hears of a program's steps. Importing this imports neither TensorFlow nor NumPy."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradviz.engine.capture.capturer import Capturer
    from gradviz.engine.examine.examiner import Examiner
    from gradviz.engine.explain.non_finite import FlawAt
    from gradviz.engine.watch.listener import StepListener
    from gradviz.engine.watch.program import WatchedProgram


def for_users_code(program: WatchedProgram) -> list[StepListener]:
    from gradviz.engine.debugging.script import ScriptDebugger, ScriptPauser

    (listeners, capturer, examiner), recorder = _for_any_program(program, None), program.recorder
    # It comes first, so that a step is prepared for only once the script goes on.
    first = (
        ScriptDebugger(program, capturer, examiner)
        if recorder.options.debug
        else ScriptPauser(recorder.control)
    )
    return [first, *listeners]


def for_the_trainer(
    program: WatchedProgram, flaw_at: FlawAt, on_examiner: Callable[[Examiner], None]
) -> list[StepListener]:
    """It pauses and stops itself, and knows where in its data a step's NaN lies."""
    listeners, _, examiner = _for_any_program(program, flaw_at)
    if examiner:
        on_examiner(examiner)
    return listeners


def _for_any_program(
    program: WatchedProgram, flaw_at: FlawAt | None
) -> tuple[list[StepListener], Capturer, Examiner | None]:
    """The measurer comes after those whom it tells of a bad step, and the examiner after its last step."""
    from gradviz.engine.capture.capturer import Capturer
    from gradviz.engine.capture.step_folder import StepFolder
    from gradviz.engine.examine.examiner import Examiner
    from gradviz.engine.examine.metric_recorder import MetricRecorder
    from gradviz.engine.explain.explainer import Explainer
    from gradviz.engine.measure.measurer import Measurer

    options, capturer = program.recorder.options, Capturer(program)
    if options.capture:
        capturer.recipients.all.append(StepFolder(program.recorder, Path(options.capture)))
    listeners = [
        Explainer(program, capturer.bad_steps, flaw_at),
        capturer,
        Measurer(program),
        MetricRecorder(),
    ]
    if options.examine == "off":
        return listeners, capturer, None
    capturer.recipients.all.append(examiner := Examiner(program, capturer))
    return [*listeners, examiner], capturer, examiner
