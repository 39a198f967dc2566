"""The rules on recordings with chosen numbers: NaNs, long runs, growing and killed files."""

import numpy as np
import pytest

from gradviz.core import statistics as series
from gradviz.core.findings import Finding
from gradviz.core.variables import Variable
from gradviz.diagnosis.layers import Layer, find_layers
from gradviz.diagnosis.rules import diagnose, with_missing_findings
from gradviz.diagnosis.window import quantile
from gradviz.recording.reader import Recording
from gradviz.recording.writer import Writer

pytestmark = pytest.mark.filterwarnings("error")
VARIABLES = [Variable("a/kernel", (4, 8), "float32"), Variable("b/kernel", (8, 1), "float32")]


@pytest.fixture
def record(tmp_path):
    """Write a stream whose optimizer takes every finite gradient, or with no loss scale every one."""
    opened = []

    def write(norms, loss=None, scale=None, killed=False, **info):
        writer = Writer(tmp_path / f"{len(opened)}.gradviz")
        stream = writer.add_stream("model", {"optimizer": "SGD", **info})
        columns, steps = writer.columns(stream, VARIABLES), np.arange(len(norms))
        loss = np.ones(len(steps)) if loss is None else loss
        writer.put(stream, series.GRAD_NORM, steps, norms, columns)
        writer.put(stream, series.STATUS, steps, series.status_of(norms), columns)
        writer.put(stream, series.LOSS, steps, loss)
        writer.put(stream, series.LOSS_STATUS, steps, series.status_of(loss))
        applied = steps if scale is None else steps[np.isfinite(norms).all(axis=1)]
        writer.put(stream, series.APPLIED, applied, np.ones((len(applied), 2)), columns)
        if scale is not None:
            writer.put(stream, series.LOSS_SCALE, steps, scale)
        writer.commit()
        (writer.abandon if killed else writer.close)()
        opened.append(Recording(writer.path))
        return opened[-1]

    yield write
    for recording in opened:
        recording.close()


def found(recording, traced=(), final=True):
    return list(diagnose(recording, traced, final).values())


def steady(steps, first=1.0):
    return np.tile([first, 1.0], (steps, 1))


def traced(kind, **fields):
    return [Finding(kind, "error", "what", "fix", **fields)]


@pytest.mark.parametrize(("steps", "bad"), [(40, 0), (40, 17), (70_000, 41_234)])
def test_an_untraced_nan_is_found_on_its_step_and_the_zeros_after_it_are_not(record, steps, bad):
    norms = steady(steps)
    norms[bad, 1], norms[bad + 1 :] = np.nan, 0
    recording = record(norms, untraced="it is made inside a loop")
    (finding,) = found(recording)
    assert (finding.kind, finding.first_step, finding.variables) == ("non_finite", bad, ("b/kernel",))
    assert "it is made inside a loop" in finding.message
    assert "--deep" in finding.fix
    assert found(recording, traced("non_finite", first_step=bad)) == []


def test_growth_is_the_root_of_an_overflow_only_if_it_has_a_run_up(record):
    nan = traced("non_finite", first_step=10)
    norms = steady(11) * 10.0 ** np.arange(11)[:, None]
    norms[10] = np.inf
    (finding,) = found(record(norms, norms[:, 0] ** 2), nan)
    assert (finding.kind, finding.first_step) == ("exploding", 1)
    assert "from 1.41 on step 0 to 1.41e9 on step 9, and the loss from 1 to 1e18" in finding.message
    norms[:9] = 1
    assert found(record(norms, norms[:, 0] ** 2), nan) == []


def test_a_spike_that_passes_is_no_explosion(record):
    norms = steady(100)
    norms[90:98] = 1e8
    assert found(record(norms, norms[:, 0]), final=False) == []


def test_loss_scaling_may_settle_and_skip_now_and_then(record):
    norms, scale = steady(30), np.maximum(2.0 ** (40 - np.arange(30)), 2**15)
    norms[:25] = np.inf
    assert found(record(norms, scale=scale)) == []
    norms = steady(1000)
    norms[::20] = np.inf
    assert found(record(norms, scale=np.full(1000, 2.0**15))) == []


def test_loss_scaling_that_skips_every_step(record):
    (finding,) = found(record(steady(40, np.nan), scale=2.0 ** (15 - np.arange(40))))
    assert (finding.cause, finding.severity, finding.variables) == ("loss_scaling", "error", ("a/kernel",))
    assert "40 of the 40 steps" in finding.message


def test_a_running_job_is_given_time_before_a_state_is_called_lasting(record):
    assert found(record(steady(100, 0)), final=False) == []
    assert [finding.kind for finding in found(record(steady(300, 0)), final=False)] == ["zero_gradient"]


def test_zeros_that_stand_in_for_a_traced_none_are_not_reported_again(record):
    assert found(record(steady(50, 0)), traced("no_gradient", variables=("a/kernel",))) == []


def test_a_long_run_is_read_in_windows_and_the_first_step_is_exact(record, monkeypatch):
    norms = steady(100_000)
    norms[61_803:, 0] = 0
    recording, lengths = record(norms), []
    read = recording.values

    def counted(*arguments):
        lengths.append(len(values := read(*arguments)))
        return values

    monkeypatch.setattr(recording, "values", counted)
    (finding,) = found(recording)
    assert (finding.kind, finding.first_step) == ("zero_gradient", 61_803)
    assert max(lengths) <= 512


def test_a_killed_run_gets_the_findings_it_lacks_and_its_file_is_unchanged(record):
    recording = record(steady(50, 1e-9), killed=True)
    before = recording.path.read_bytes()
    assert [finding.kind for finding in with_missing_findings(recording)] == ["vanishing"]
    assert recording.path.read_bytes() == before
    recording.findings = traced("vanishing", stream="model")
    assert with_missing_findings(recording) == recording.findings
    assert with_missing_findings(record(steady(50, 1e-9))) == []


@pytest.mark.parametrize("steps", [1, 2, 3, 12])
def test_the_shortest_runs_are_judged_without_failing(record, steps):
    recording = record(steady(steps), np.zeros(steps))
    assert found(recording) == found(recording, final=False) == []


def test_biases_are_paired_by_scope_and_width():
    shapes = {"b1": (8,), "w1": (4, 8), "w2": (8, 3), "b2": (1, 3), "table/rows": (50, 8)}
    layers = find_layers([Variable(name, shape, "float32") for name, shape in shapes.items()])
    assert layers == [Layer(1, 0, 4, 8), Layer(2, 3, 8, 3), Layer(4, None, 50, 8)]


def test_quantiles_skip_cells_that_are_not_finite():
    values = np.array([[3, np.nan], [np.inf, np.nan], [1, np.nan], [2, np.nan]])
    np.testing.assert_equal(
        [quantile(values, share) for share in (0, 0.5, 1)], [[1, np.nan], [2, np.nan], [3, np.nan]]
    )
