import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradviz.core import statistics as series
from gradviz.core.variables import Variable
from gradviz.presentation.cancelled import cancelled_gradients
from gradviz.presentation.charts import NamedCurve
from gradviz.presentation.ranges import Cells, ColourScale
from gradviz.presentation.short_names import ShortNames
from gradviz.recording.reader import Recording
from gradviz.recording.writer import Writer
from tests.report.samples import plain


def cancelled(path, norms):
    writer = Writer(path)
    stream = writer.add_stream("model")
    columns = writer.columns(
        stream, [Variable(one, (4, 4) if "kernel" in one else (4,), "float32") for one in norms]
    )
    values = np.stack([np.broadcast_to(one, 40) for one in norms.values()], axis=1)
    writer.put(stream, series.STATUS, np.arange(40), series.status_of(values), columns)
    writer.put(stream, series.GRAD_NORM, np.arange(40), values, columns)
    writer.close()
    with Recording(path) as recording:
        return {
            list(norms)[at]: why for at, why in cancelled_gradients(recording, recording.streams[0]).items()
        }


def test_a_keys_bias_cancels_even_where_its_kernel_is_small(tmp_path):
    norms = {"key/kernel": 2e-4, "key/bias": 1e-11, "value/kernel": 0.2, "value/bias": 8.0}
    assert "softmax" in cancelled(tmp_path / "run", norms).pop("key/bias")


@pytest.mark.parametrize(
    "norms",
    [
        {"a/kernel": 1e-9, "a/bias": 1e-9, "b/kernel": 1.0, "b/bias": 1.0},  # It starves.
        {"a/kernel": 1e6, "a/bias": 1.0, "b/kernel": 1e6, "b/bias": 2.0},  # Its inputs are huge.
        {"a/kernel": 1.0, "a/bias": np.geomspace(1, 1e-12, 40), "b/kernel": 1.0, "b/bias": 1.0},  # It dies.
        {"a/kernel": 1.0, "a/bias": 0.0, "b/kernel": 1.0, "b/bias": 1.0},  # Zero has its own mark.
    ],
)
def test_a_sick_gradient_is_not_set_apart(tmp_path, norms):
    assert cancelled(tmp_path / "run", norms) == {}


def test_the_colours_span_round_ends_and_one_spike_does_not_stretch_them(tmp_path):
    norms = {f"w{one}": np.full(64, 0.002 * 2**one) for one in range(8)}
    norms["w0"][7] = 1e30
    with Recording(plain(tmp_path / "run", norms)) as recording:
        assert ColourScale.of(recording, [Cells(recording.streams[0], range(8))]) == ColourScale(0.001, 0.3)
    assert ColourScale(0.01, 1).shares(np.array([1e-9, 0.1, 1e30])) == pytest.approx([0, 0.5, 1])


@given(st.integers(20, 60))
def test_shortened_names_fit_and_differ(room):
    names = [
        f"encoder_block_{block}/multi_head_attention/{part}/{weight}"
        for block in range(12)
        for part in ("query", "key", "value", "attention_output")
        for weight in ("kernel", "bias")
    ]
    short = ShortNames(names)
    texts = {short.shorten(name, room) for name in names}
    assert len(texts) == len(names) and max(map(len, texts)) <= room


@given(st.lists(st.text(max_size=40), min_size=1, max_size=5), st.integers(2, 30))
def test_any_name_is_made_to_fit(names, room):
    assert len(ShortNames(names).shorten(names[0], room)) <= room


def test_a_thinned_curve_keeps_its_spikes_and_its_ends():
    values = np.ones(9000)
    values[[1234, 7777]] = 50, -3
    thin = NamedCurve("loss", np.arange(9000), values).thinned(100)
    assert len(thin.x) <= 100 and thin.x[[0, -1]].tolist() == [0, 8999]
    assert {(1234, 50), (7777, -3)} <= set(zip(thin.x, thin.y, strict=True))
