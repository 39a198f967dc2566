"""Chooses who hears of a program's steps. Importing this imports neither TensorFlow nor NumPy."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradviz.engine.watch.listener import StepListener
    from gradviz.engine.watch.program import WatchedProgram


def for_users_code(program: WatchedProgram) -> list[StepListener]:
    from gradviz.engine.debugging.script import ScriptDebugger, ScriptPauser
    from gradviz.engine.explain.explainer import Explainer
    from gradviz.engine.measure.measurer import Measurer

    explainer, recorder = Explainer(program), program.recorder
    holder = (
        ScriptDebugger(program, lambda: explainer.captured)
        if recorder.options.debug
        else ScriptPauser(recorder.control)
    )
    # The explainer comes first: it asks to be told of a bad step, and the measurer tells it.
    return [explainer, *_capturers(program), Measurer(program), holder]


def for_the_trainer(program: WatchedProgram, flaw_at: Callable[[int], str | None]) -> list[StepListener]:
    """It pauses and stops itself, and knows where in its data a step's NaN lies."""
    from gradviz.engine.explain.explainer import Explainer
    from gradviz.engine.measure.measurer import Measurer

    return [Explainer(program, flaw_at), *_capturers(program), Measurer(program)]


def _capturers(program: WatchedProgram) -> list[StepListener]:
    from gradviz.engine.capture.capturer import Capturer

    options = program.recorder.options
    return [Capturer(program, Path(options.capture))] if options.capture and options.capture_steps else []
