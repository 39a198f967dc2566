"""What a headless run shows on stderr: a bar that follows the recording, and the findings at the end."""

from __future__ import annotations

import contextlib
import io
import sys
import time
from collections.abc import Sequence
from pathlib import Path

from gradviz.cli.bar import Bar
from gradviz.cli.terminal import is_interactive, say, table, write_to_stderr
from gradviz.core.errors import InputError
from gradviz.core.findings import Finding
from gradviz.core.formatting import format_count, format_names, format_number
from gradviz.core.statistics import LOSS, LOSS_STATUS
from gradviz.diagnosis.outcome import Outcome, training_stream
from gradviz.diagnosis.rules import with_missing_findings
from gradviz.recording.reader import Recording

_MOST_FINDINGS = 10
_LINE_INTERVAL = 10  # Seconds between updates where each one stays, as in a CI log.


class _Stderr(io.StringIO):
    """Gives tqdm a stderr that cannot fail."""

    encoding = getattr(sys.stderr, "encoding", "ascii")

    def write(self, text: str) -> int:
        if is_interactive():
            write_to_stderr(text)
        elif text.strip():  # In a log, each state of the bar is a line.
            write_to_stderr(f"{text.strip()}\n")
        return len(text)


class Progress:
    """A bar towards `total`. A script has no total and owns the terminal, so it gets a line now and then."""

    def __init__(self, path: Path, total: int | None) -> None:
        self._path = path
        self._recording: Recording | None = None
        self._steps = 0
        self._last_line = time.monotonic()
        interval = 0.1 if is_interactive() else _LINE_INTERVAL
        self._bar = Bar(
            total=total,
            unit=" steps",
            file=_Stderr(),
            mininterval=interval,
            miniters=1,
            ncols=79,
            disable=total is None,
        )

    def say(self, text: str) -> None:
        self._bar.clear()
        say(text)
        if is_interactive():
            self._bar.refresh()

    def update(self) -> None:
        if not self._bar.disable:
            self._move_bar()
        elif time.monotonic() - self._last_line > _LINE_INTERVAL:
            self._last_line = time.monotonic()
            if (loss := self._catch_up()) is not None:
                say(", ".join(filter(None, [f"gradviz: {format_count(self._steps, 'step')}", loss])))

    def close(self) -> Outcome:
        """Finish the bar. Return what the file holds."""
        self._move_bar()
        self._bar.close()
        if self._recording is None:
            return Outcome()
        with self._recording as recording:
            try:
                recording.findings = with_missing_findings(recording)
                return Outcome.of(recording)
            except InputError:  # The run's own exit status matters more.
                return Outcome(self._steps, tuple(recording.findings))

    def _move_bar(self) -> None:
        if (loss := self._catch_up()) is not None and not self._bar.disable:
            self._bar.set_postfix_str(loss, refresh=False)
            self._bar.update(self._steps - self._bar.n)

    def _catch_up(self) -> str | None:
        """Return the latest loss as text, or None if there is no new step."""
        # The engine reports a recording that goes wrong; a bar that cannot follow it is no reason to stop.
        with contextlib.suppress(InputError):
            recording = self._recording = self._recording or Recording(self._path)
            recording.refresh()
            if (stream := training_stream(recording)) and stream.steps != self._steps:
                self._steps = stream.steps
                has_loss, loss = (
                    recording.values(stream, series, stream.steps - 1).item()
                    for series in (LOSS_STATUS, LOSS)
                )
                return f"loss {format_number(loss)}" if has_loss else ""
        return None


def finding_line(finding: Finding) -> str:
    return f"{finding.severity}: {finding.message}"


def findings_table(findings: Sequence[Finding], gaps: Sequence[str] = ()) -> str:
    if not findings:
        return (
            f"Nothing was found in what was recorded, but {format_names(gaps)}." if gaps else "No findings."
        )
    shown = findings[:_MOST_FINDINGS]
    header, *rows = table([("severity", "kind", "step", "where"), *map(_cells, shown)]).split(
        "\n", len(shown)
    )
    lines = [f"{format_count(len(findings), 'finding')}, root cause first:", header]
    for row, finding in zip(rows, shown, strict=True):
        lines += [row, f"  {finding.message}", f"  Fix: {finding.fix}"]
    if len(findings) > len(shown):
        lines.append(f"'gradviz report' lists the other {len(findings) - len(shown)}.")
    if gaps:
        lines.append(f"There may be more: {format_names(gaps)}.")
    return "\n".join(lines)


def _cells(finding: Finding) -> tuple[str, str, str, str]:
    line = f"{Path(finding.file).name}:{finding.line}" if finding.file and finding.line else ""
    step = "" if finding.first_step is None else str(finding.first_step)
    return finding.severity, finding.kind, step, line or format_names(finding.variables, 3)
