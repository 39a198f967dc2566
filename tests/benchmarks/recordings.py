"""Recordings of noise, at any size."""

import time
from itertools import pairwise

import numpy as np

from gradviz.core import statistics as series
from gradviz.core.graph import Graph, Node
from gradviz.core.variables import Variable
from gradviz.recording.writer import Writer


def record(path, variables, steps, graph=None, chunk=2000, pause=0.0, seed=0, **meta):
    writer, random = Writer(path, **meta), np.random.default_rng(seed)
    stream = writer.add_stream("model")
    names = [f"block{one // 40}/layer{one // 2}/{('kernel', 'bias')[one % 2]}" for one in range(variables)]
    columns = writer.columns(stream, [Variable(name, (8, 8), "float32") for name in names])
    writer.set_graph(stream, graph or nested_chain(variables // 2, 20))
    for start in range(0, steps, chunk):
        numbers = np.arange(start, min(steps, start + chunk))
        norms = np.exp(0.3 * random.standard_normal((len(numbers), variables), np.float32))
        writer.put(stream, series.STATUS, numbers, np.ones(norms.shape, np.uint8), columns)
        writer.put(stream, series.GRAD_NORM, numbers, norms * np.logspace(-4, 0, variables), columns)
        writer.put(stream, series.LOSS, numbers, norms[:, 0])
        writer.commit()
        time.sleep(pause)
    writer.close()
    return path


def nested_chain(length, in_a_scope):
    scopes = [Node(f"block{one}", f"block{one}", "Block") for one in range(-(-length // in_a_scope))]
    nodes = [
        Node(
            f"layer{one}",
            f"layer{one}",
            "Dense",
            f"block{one // in_a_scope}",
            (f"block{one // 20}/layer{one}/kernel",),
        )
        for one in range(length)
    ]
    return Graph((*scopes, *nodes), tuple(pairwise(node.id for node in nodes)))
