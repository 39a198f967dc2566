from gradviz.cli.inspect import format_tree
from gradviz.core.graph import Graph
from gradviz.core.model import Defaults, Device, ModelSummary
from gradviz.core.variables import Variable


def test_the_tree_opens_each_scope_once_and_counts_what_is_shown():
    variables = (
        Variable("a/dense/kernel", (4, 3), "float32"),
        Variable("a/dense/bias", (3,), "float32"),
        Variable("b/dense/mean", (3,), "float16", trainable=False),
        Variable("gain", (), "float32"),
        Variable("left_out", (9,), "float32"),
    )
    summary = ModelSummary("m.h5", "Keras 2 .h5", variables, Graph(), Defaults("", "", 0), Device("CPU", ""))
    assert format_tree(summary, variables[:4]).splitlines() == [
        "m.h5 (Keras 2 .h5)",
        "a/",
        "  dense/",
        "    kernel  4×3     float32",
        "    bias    3       float32",
        "b/",
        "  dense/",
        "    mean    3       float16  not trainable",
        "gain        scalar  float32",
        "4 of 5 variables; 3 trainable, with 16 parameters",
    ]
