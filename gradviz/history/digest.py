"""What the list of runs says of one recording."""

from __future__ import annotations

import math
from dataclasses import dataclass
from pathlib import Path

from gradviz.core.errors import InputError
from gradviz.core.formatting import format_number
from gradviz.core.quantities import METRIC, is_a_loss, is_telling
from gradviz.core.statistics import LOSS, LOSS_STATUS
from gradviz.diagnosis.outcome import training_stream
from gradviz.diagnosis.overview import changes_made, finding_title, setting_facts, verdict_of
from gradviz.diagnosis.rules import open_judged
from gradviz.recording.lineage import parent_of, started_of, steps_before
from gradviz.recording.reader import Recording, Stream


@dataclass(frozen=True)
class RunDigest:
    started: float
    title: str  # The name of its script or model.
    source: str  # Their path.
    steps: int  # With those that lead up to a branch.
    loss: str  # On the last step. Empty if none was recorded.
    level: str  # As `Verdict.level`.
    verdict: str
    detail: str
    settings: dict[str, str]
    branch: str  # Where it branched off, and what was changed then.
    complete: bool
    metric: str = ""  # The last value of the most telling one, after its name.


def digest_of(path: Path) -> RunDigest:
    try:
        with open_judged(path) as recording:
            return _digest(recording)
    except InputError as error:
        return RunDigest(0.0, "", "", 0, "", "error", "Cannot be read", str(error), {}, "", True)


def _digest(recording: Recording) -> RunDigest:
    meta, stream, loss = recording.meta, training_stream(recording), ""
    if stream:
        value, status = (
            recording.values(stream, series, stream.steps - 1)[0, 0] for series in (LOSS, LOSS_STATUS)
        )
        loss = format_number(value) if status or not math.isnan(value) else ""
    verdict = verdict_of(recording)
    serious = [finding_title(finding) for finding in recording.findings if finding.reaches("warning")]
    if serious:
        short = serious[0] + (f" and {len(serious) - 1} more" if serious[1:] else "")
    else:
        short = "No problem" if verdict.level == "clear" else verdict.headline
    parent = parent_of(recording)
    branch = (
        [f"branch of {Path(parent.name).stem}", *(what for _, what in changes_made(recording))]
        if parent
        else []
    )
    return RunDigest(
        started_of(recording),
        str(meta.get("title") or ""),
        str(meta.get("source") or meta.get("title") or ""),
        steps_before(recording) + (stream.steps if stream else 0),
        loss,
        verdict.level,
        short,
        verdict.detail,
        dict(setting_facts(recording)),
        "; ".join([*branch[1:], *branch[:1]]),
        recording.complete,
        _main_metric(recording, stream) if stream else "",
    )


def _main_metric(recording: Recording, stream: Stream) -> str:
    """No loss if there is another, and one on held-out data."""
    last = recording.samples(stream, METRIC).at(stream.steps)
    names = sorted(
        (name for (name,) in last if is_telling(name)),
        key=lambda name: (is_a_loss(name), not name.startswith("val_")),
    )
    return f"{names[0]} {format_number(last[names[0],])}" if names else ""
