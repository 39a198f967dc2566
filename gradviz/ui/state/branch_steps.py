"""The engine counts a branch's steps from 0, and the window counts on from its parent's."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from gradviz.core.breakpoints import Breakpoint
from gradviz.core.tuning import Pause
from gradviz.messages.requests import SetBreakpoints


def breakpoints_for_branch(armed: Sequence[Breakpoint], first_step: int) -> SetBreakpoints:
    own = (
        replace(point, value=point.value - first_step) if point.kind == "step" else point for point in armed
    )
    return SetBreakpoints(tuple(point for point in own if point.kind != "step" or point.value >= 0))


def pause_as_shown(pause: Pause, first_step: int) -> Pause:
    step, hit_step = (None if step is None else step + first_step for step in (pause.step, pause.hit_step))
    return replace(pause, step=step, hit_step=hit_step)
