"""The private pipe between the app and its engine: one JSON object a line, each with a `type`.

The app sends:
    load {options}      read a model; answered by `loaded` or `error`
    train {options, paused}      load if need be, then train; answered by `started` or `error`
    script {options, paused}     watch a script; only as the first message
    preview {options}   match `options.data` to the model; answered by `previewed` or `error`
    saliency {options, example}      differentiate `options.objective` (default: the first output) by the
                        input `options.wrt[0]` (default: the first of floats), as for inference. The input is
                        number `example`, from 0, of `options.data`: an image file, a table, or synthetic
                        without one. An optional `pixels` gives the values of an image file's black and white.
                        Answered by one `input_gradient`, or `error`
    ascend {options, example, steps, rate, paused}      gradient ascent from that input. A step moves the
                        average element by `rate` times the input's range; 0.01 suits pictures. Answered by
                        up to 20 `input_gradient` a second, then `ascended`; or by `error`. It obeys pause,
                        step and stop, and `paused` must be sent to clear an earlier stop
    save_picture {path}      write the latest input at full size, as .png or .npy, also during an ascent;
                        answered by `picture_saved` or `error`
    doctor              answered by `environment`
    pause, resume, step, stop
    breakpoints {breakpoints}      all that are armed, each a `Breakpoint`; `train` and `script` take it too.
                        This and the next five need `options.debug`, and also work after a training's end
    inspect {query}     a `Query`, while paused; answered by `inspected`
    change {settings}   fields of a training's options: `learning_rate`, the clipping or `variables`;
                        answered by `tuned` or `refused`
    rewind {number, out, paused}      end the recording, and begin a branch from that snapshot; answered by
                        `started` or `refused`
    go_on {out, paused}      after a training's end, begin a branch from where it ended; answered likewise
    save_model {path}   write the weights as they are now; answered by `model_saved` or `refused`
    quit                finish the recording and exit; closing the pipe does the same

The engine sends:
    progress {text}     what it is busy with before the first step
    loaded {summary}    a `ModelSummary`
    previewed {preview}      a `DataPreview`, or null for synthetic data
    input_gradient {frame}   an `InputFrame`
    ascended, picture_saved {path}
    environment {versions, devices, device}
    started {path}      the recording exists and can be opened
    state {state}       "running" or "paused"
    paused {pause}      a `Pause`: the run has come to rest, and the recording has all its steps
    inspected {answer}  an `Answer`
    tuned {tuning, suffix}      a `Tuning`, or null if no variable is trained; at the start and after each
                        change. The suffix is that of a saved model, and empty for a folder
    unsaved {is_unsaved}      whether the weights hold training that no file has; whenever that changes
    model_saved {message, is_as_asked}      it is not, if the weights hold NaN or went to another name
    history {history}   a `History`; at each pause and at the end
    refused {request, message}      the run goes on as it was
    note {text, unwatched}      something the user should know, such as a default that was chosen. With
                        `is_lost` it says that the file takes no more: later findings are only sent
    finding {finding}   a new `Finding`
    finished {reason, outcome, is_lost}      "done", "stopped" or "failed". The recording is complete,
                        unless its file was lost, as on a full disk; the `Outcome` covers the whole run
    error {message}     bad input; the engine lives on, unless it was asked for a script
    error {message, hazards}      the same, for a file that needs `trust`: one line of plain text for each
                        thing that would run. A Keras file gets it on `load`; a stored graph only once it
                        is to be run, since the objective decides which ops are

Measurements of a run never cross the pipe: they reach the app through the recording. Of a tensor that is
looked inside, only the part in view does.
"""

from __future__ import annotations

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from typing import Any

Message = dict[str, Any]


class Channel:
    """Works on bare descriptors: a buffered file's lock could hang a process that a script forks."""

    def __init__(self, incoming: int, outgoing: int) -> None:
        self._incoming: int | None = incoming
        self._outgoing: int | None = outgoing
        self._sending = threading.Lock()

    def send(self, type: str, **fields: Any) -> None:
        """Send a message. If the other side has gone, the reading end reports that."""
        line = memoryview(json.dumps({"type": type, **fields}).encode() + b"\n")
        with self._sending, contextlib.suppress(OSError):
            while line and self._outgoing is not None:
                line = line[os.write(self._outgoing, line) :]

    def __iter__(self) -> Iterator[Message]:
        """Yield messages until the other side has gone."""
        unfinished: list[bytes] = []
        while self._incoming is not None and (chunk := os.read(self._incoming, 65536)):
            *ends, rest = chunk.split(b"\n")
            for end in ends:
                yield json.loads(b"".join([*unfinished, end]))
                unfinished.clear()
            unfinished.append(rest)

    def close(self) -> None:
        with self._sending:
            for descriptor in (self._incoming, self._outgoing):
                if descriptor is not None:
                    os.close(descriptor)
            self._incoming = self._outgoing = None

    def close_in_forked_child(self) -> None:
        self._sending = threading.Lock()  # Its holder, if any, did not come along.
        self.close()
