"""Whether a stream learns, from its trend and its baseline."""

import math

import pytest

from gradviz.diagnosis.learning import judge
from gradviz.diagnosis.trend import Trend


def state(losses, loss=None, mixed=None, error=0.001, steps=500, is_synthetic=False, **info):
    """The best constant guess scores 1."""
    if loss is not None:
        scores = {
            "loss": loss,
            "constant": 1.0,
            "mixed": mixed,
            "constant_error": error,
            "mixed_error": error,
        }
        info["baseline"] = {"step": steps - 1, "batches": 8, **scores}
    return judge(
        Trend(steps, *losses, 0.001, math.isfinite(losses[2]), 1, 0.1, None), info, is_synthetic
    ).state


@pytest.mark.parametrize(
    ("expected", "losses", "settings"),
    [
        ("learning", (2, 0.5, 0.3), {"loss": 0.3, "mixed": 1.7}),
        ("converged", (2, 0.3, 0.3), {"loss": 0.3, "mixed": 1.7}),
        ("stalled", (9, 1, 1), {"loss": 1.0, "mixed": 1.0}),
        ("stalled", (90, 80, 80), {"loss": 80, "mixed": 81}),
        ("worsening", (2, 3, 9), {"loss": 9, "mixed": 9}),
        ("worsening", (2, 1e9, 1e15), {"loss": 1e15, "mixed": 1e15, "steps": 30}),
        ("worsening", (2, 3, math.nan), {}),
        ("unknown", (1, 1, 1), {"loss": 0.99, "mixed": 1.0, "error": 0.02}),
        ("unknown", (1, 1, 1), {"loss": 1.0, "mixed": 1.0, "steps": 60}),
        ("unknown", (1, 1, 1), {"loss": 1.0, "mixed": 1.0, "has_rival": True}),
        ("unknown", (1, 1, 1), {"loss": 1.0, "mixed": 1.0, "is_synthetic": True}),
        ("unknown", (0.1, 0, -0.1), {}),
        ("learning", (2, 0.5, 0.3), {}),
    ],
)
def test_the_state(expected, losses, settings):
    assert state(losses, **settings) == expected
