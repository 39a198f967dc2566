"""A recording with terms, layers, time steps and metrics, that needs no engine."""

import numpy as np

from gradviz.core import findings, quantities, statistics
from gradviz.core.variables import Variable

LOUD, QUIET = "=1+1<blink>price", "kind"
NAMES = "trunk/kernel", "head/kernel"
STEPS, EXAMINED = 100, (0, 60)
TESTED = findings.Finding(
    "bad_scale",
    "warning",
    "One term drowns the other.",
    "Weigh it.",
    tested=findings.Tested("weight 0.01", 60, 0.25, 0.011),
)


def add_examined_stream(writer, accuracy=0.75):
    info = {
        "learning": "stalled",
        "learning_reason": "The loss went from 2 to 2.",
        "unexamined": "step 99 was skipped",
        "checked": ["a softmax twice"],
        "terms": [{"name": name, "file": "train.py", "line": line} for name, line in ((LOUD, 2), (QUIET, 3))],
        "layers": [{"name": name.split("/")[0], "role": "layer", "variables": [name]} for name in NAMES],
    }
    stream, steps = writer.add_stream("model", info), np.arange(STEPS)
    columns = writer.columns(stream, [Variable(name, (2, 2), "float32") for name in NAMES])
    writer.put(stream, statistics.STATUS, steps, np.ones((STEPS, 2), np.uint8), columns)
    writer.put(stream, statistics.GRAD_NORM, steps, np.tile([8.0, 6.0], (STEPS, 1)), columns)
    writer.put(stream, statistics.LOSS, steps, np.full(STEPS, 2.0))
    sampled = {
        statistics.WEIGHT_NORM: [[4, 0], [4, 2]],
        statistics.UPDATE_NORM: [[1, 1], [0.5, 1]],
        statistics.ZERO_FRACTION: [[0, 0.5], [0, 0.25]],
    }
    for name, values in sampled.items():
        writer.put(stream, name, np.array([0, 64]), np.array(values, float), columns)
    for size, step in enumerate(EXAMINED, 1):
        norms = zip([(term, name) for term in (LOUD, QUIET) for name in NAMES], (3, 4, 1, 0), strict=True)
        for name, axes, values in (
            (quantities.TERM_LOSS, ("term",), {(LOUD,): 100 / size, (QUIET,): 1}),
            (quantities.TERM_GRAD_NORM, ("term", "variable"), {cell: norm * size for cell, norm in norms}),
            (quantities.TERM_COSINE, ("term", "term"), {(LOUD, QUIET): -0.25 * size}),
            (quantities.ACTIVATION_RMS, ("layer",), {("trunk",): 0.5 * size, ("head",): 7}),
            (quantities.ACTIVATION_GRAD_NORM, ("layer",), {("trunk",): 0.001, ("head",): 0.1}),
            (
                quantities.TIME_STEP_GRAD_NORM,
                ("layer", "time_step"),
                {("trunk", str(at)): size * 10.0 ** (at - 11) for at in range(12)},
            ),
        ):
            writer.put_sample(stream, name, axes, step, values)
    for step, value in ((49, 0.5), (99, accuracy)):
        metrics = {("loss",): 2, ("val_loss",): 3, ("accuracy",): 0.9, ("val_accuracy",): value}
        writer.put_sample(stream, quantities.METRIC, ("metric",), step, metrics)
    return stream
