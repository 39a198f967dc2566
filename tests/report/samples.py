"""Recordings for the reports' tests, with numbers that are easy to check by hand."""

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.findings import Finding
from gradviz.core.graph import Graph, Node
from gradviz.core.statistics import Status, status_of
from gradviz.core.variables import Variable
from gradviz.recording.writer import Writer

# A formula, markup, a template, TeX, a table's bar and a code fence, all of which must stay text.
ODD = "=1+1<blink>é</script>'\"{{7*7}}$\\x$|`"
NAN, INF = np.nan, np.inf


def add_norms(writer, name, norms, none=(), **info):
    """Add a stream from {variable: its norm on each step}. Those in `none` have no gradient."""
    stream = writer.add_stream(name, info)
    columns = writer.columns(stream, [Variable(one, (2, 3), "float32") for one in norms])
    values = np.array(list(norms.values()), float).T
    status, steps = status_of(values), np.arange(len(values))
    missing = [one in none for one in norms]
    status[:, missing], values[:, missing] = Status.NONE, NAN
    writer.put(stream, series.STATUS, steps, status, columns)
    writer.put(stream, series.GRAD_NORM, steps, values, columns)
    return stream


def plain(path, norms, none=(), **meta):
    writer = Writer(path)
    add_norms(writer, "train", norms, none)
    writer.close(**meta)
    return path


def record(path, norms, findings=(), parent=None):
    """A finished run. A branch's `parent` is a path and a step."""
    writer = Writer(path, **({"parent": {"path": str(parent[0]), "step": parent[1]}} if parent else {}))
    add_norms(writer, "train", norms)
    for number, finding in enumerate(findings):
        writer.set_finding(str(number), finding)
    writer.close()
    return path


def troubled(path):
    """Two streams that hold every state, with findings, a graph, clipping and dropped steps."""
    writer = Writer(
        path,
        title=ODD,
        synthetic_data=True,
        settings={"Loss": ODD},
        device={"name": "CPU", "detail": "no driver"},
        versions={"tensorflow": "2.22.0"},
    )
    norms = {"dense/kernel": [3, 0.3, NAN, INF], "dense/bias": [4, 0, 1e-25, 1e21], ODD: [0] * 4}
    stream = add_norms(writer, "generator", norms, none=[ODD], clip_kind="global_norm")
    both = np.array([0, 1])
    writer.put(stream, series.APPLIED, np.array([0, 2]), np.ones((2, 2), np.uint8), both)
    writer.put(stream, series.APPLIED_NORM, np.array([0, 2]), np.array([[0.6, 0.8], [NAN, NAN]]), both)
    writer.put(stream, series.CLIPPED_FRACTION, np.array([0]), np.ones((1, 2)), both)
    for name in series.SAMPLED_SERIES:
        writer.put(stream, name, np.array([0]), np.array([[0.5, 0.25]]), both)
    loss = np.array([2.0, -1.0, NAN, 0.0])
    writer.put(stream, series.LOSS, np.arange(4), loss)
    writer.put(stream, series.LOSS_STATUS, np.arange(4), status_of(loss))
    nodes = Node("cut", ODD, ODD, None, (ODD,)), Node("dense", "dense", "Dense", None, ("dense/kernel",))
    writer.set_graph(stream, Graph(nodes, (("cut", "dense"),)))

    other = writer.add_stream("@critic")
    columns = writer.columns(other, [Variable("critic/w", (1,), "float64")])
    writer.put(other, series.STATUS, np.array([0, 2]), np.ones((2, 1), np.uint8), columns)
    writer.put(other, series.GRAD_NORM, np.array([0, 2]), np.array([[1e-200], [1e200]]), columns)
    writer.count_dropped(other, 1)
    writer.add_variables([Variable("norm/mean", (3,), "float32", trainable=False)])

    source = (22, "x = encoder(x)"), (23, f"x = tf.round(x)  # ``` {ODD}")
    place = {"node": "cut", "file": "train.py", "line": 23, "source": source}
    cut = Finding("no_gradient", "error", f"{ODD} is cut off.", "Remove it.", "integer_cast", (ODD,), **place)
    writer.set_finding("cut", cut)
    broken = Finding(
        "non_finite", "warning", "A NaN.", "Add epsilon.", None, ("dense/kernel",), "generator", 2
    )
    writer.set_finding("broken", broken)
    writer.add_event("note", f"A note on {ODD}\x1b[2J")
    writer.close(reason="done")
    return path


def with_cancelled_bias(path, scales=1, steps=40):
    """A convolution before a batch normalisation, clipped by global norm."""
    writer, random = Writer(path), np.random.default_rng(0)
    stream = writer.add_stream("model", {"clip_kind": "global_norm"})
    shapes = {"conv/kernel": (3, 3, 2, 4), "conv/bias": (4,), "norm/gamma": (4,), "norm/beta": (4,)}
    columns = writer.columns(stream, [Variable(name, shape, "float32") for name, shape in shapes.items()])
    norms, numbers = [1, 3e-8, 0.02, 0.05] * random.uniform(1, 1.2, (steps, 4)) * scales, np.arange(steps)
    cells = {series.STATUS: status_of(norms), series.GRAD_NORM: norms, series.APPLIED_NORM: norms / 2}
    for name, values in (
        cells | dict.fromkeys((series.APPLIED, series.CLIPPED_FRACTION), np.ones(norms.shape))
    ).items():
        writer.put(stream, name, numbers, values, columns)
    writer.close()
    return path
