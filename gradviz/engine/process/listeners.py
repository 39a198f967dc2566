"""Chooses who hears of a program's steps. Importing this imports neither TensorFlow nor NumPy."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from gradviz.engine.explain.explainer import Explainer
    from gradviz.engine.explain.non_finite import FlawAt
    from gradviz.engine.watch.listener import StepListener
    from gradviz.engine.watch.program import WatchedProgram


def for_users_code(program: WatchedProgram) -> list[StepListener]:
    from gradviz.engine.debugging.script import ScriptDebugger, ScriptPauser

    (explainer, others), recorder = _for_any_program(program, None), program.recorder
    if recorder.options.debug:
        return [explainer, *others, ScriptDebugger(program, lambda: explainer.captured)]
    return [explainer, *others, ScriptPauser(recorder.control)]


def for_the_trainer(program: WatchedProgram, flaw_at: FlawAt) -> list[StepListener]:
    """It pauses and stops itself, and knows where in its data a step's NaN lies."""
    explainer, others = _for_any_program(program, flaw_at)
    return [explainer, *others]


def _for_any_program(program: WatchedProgram, flaw_at: FlawAt | None) -> tuple[Explainer, list[StepListener]]:
    """The measurer comes last: it tells the explainer of a bad step, which then turns to the capturer."""
    from gradviz.engine.capture.capturer import Capturer
    from gradviz.engine.explain.explainer import Explainer
    from gradviz.engine.measure.measurer import Measurer

    folder = program.recorder.options.capture
    capturer = Capturer(program, Path(folder)) if folder else None
    return Explainer(program, capturer, flaw_at), [*([capturer] if capturer else []), Measurer(program)]
