import shutil
import sqlite3
import subprocess
import sys
import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gradviz.core import findings
from gradviz.core.errors import InputError
from gradviz.core.findings import Finding
from gradviz.core.graph import Graph, Node
from gradviz.core.quantities import ExaminedLayer, Term
from gradviz.core.statistics import Status, status_of
from gradviz.core.variables import Variable
from gradviz.recording.reader import Recording
from gradviz.recording.writer import Writer

SAMPLES = Path(__file__).parent / "samples"


def variables(count):
    return [Variable(f"layer{index}/kernel", (2, 3), "float32") for index in range(count)]


def put_norms(writer, stream, first, norms):
    steps = np.arange(first, first + len(norms))
    columns = writer.columns(stream, variables(norms.shape[1]))
    writer.put(stream, "status", steps, status_of(norms), columns)
    writer.put(stream, "grad_norm", steps, norms, columns)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "a run é?#.gradviz"


@given(
    chunks=st.lists(st.tuples(st.integers(1, 3000), st.integers(1, 4)), min_size=1, max_size=6),
    span=st.tuples(st.floats(0, 1), st.floats(0, 1)),
    max_bins=st.integers(1, 400),
    closed=st.booleans(),
)
def test_values_and_envelopes_match_numpy_while_the_file_grows(chunks, span, max_bins, closed):
    rng = np.random.default_rng(0)
    expected = np.full((sum(length for length, _ in chunks), max(width for _, width in chunks)), np.nan)
    statuses = np.zeros(expected.shape, np.uint8)
    with tempfile.TemporaryDirectory() as folder:
        writer = Writer(Path(folder) / "run.gradviz")
        stream, first = writer.add_stream("main"), 0
        with Recording(writer.path) as recording:
            for length, width in chunks:
                norms = rng.lognormal(size=(length, width)).astype("float32").astype(float)
                norms[rng.random(norms.shape) < 0.01] = rng.choice([0, np.nan, np.inf])
                put_norms(writer, stream, first, norms)
                expected[first : first + length, :width] = norms
                statuses[first : first + length, :width] = status_of(norms)
                first += length
                writer.commit()
                assert recording.refresh()
                recording.envelope(recording.streams[0], "grad_norm", max_bins=max_bins)  # Fills the cache.
            writer.close() if closed else writer.abandon()
            recording.refresh()
            start, stop = sorted(int(share * first) for share in span)
            found = recording.streams[0]
            np.testing.assert_array_equal(
                recording.values(found, "grad_norm", start, stop), expected[start:stop]
            )
            norms = recording.envelope(found, "grad_norm", start, stop, max_bins=max_bins)
            flags = recording.envelope(found, "status", start, stop, max_bins=max_bins)
    assert len(norms.low) <= max_bins + 1
    assert start == stop or norms.first_step <= start < stop <= norms.steps[-1] + norms.bin_steps
    drawable = np.where(np.isfinite(expected) & (expected != 0), expected, np.nan)
    for index, step in enumerate(norms.steps):
        rows = slice(step, step + norms.bin_steps)
        np.testing.assert_array_equal(norms.low[index], np.fmin.reduce(drawable[rows]))
        np.testing.assert_array_equal(norms.high[index], np.fmax.reduce(drawable[rows]))
        np.testing.assert_array_equal(flags.high[index], np.bitwise_or.reduce(statuses[rows]))


def test_values_outside_float32_keep_their_size(path):
    writer = Writer(path)
    put_norms(writer, writer.add_stream("main"), 0, np.array([[1e-300, 1e21], [1e300, 1e-25]]))
    writer.close()
    with Recording(path) as recording:
        assert recording.values(recording.streams[0], "grad_norm").tolist() == [
            [1e-300, 1e21],
            [1e300, 1e-25],
        ]


def test_a_step_can_be_amended_and_new_series_and_streams_can_join(path):
    writer = Writer(path)
    first = writer.add_stream("main")
    put_norms(writer, first, 0, np.ones((3, 2)))
    writer.commit()
    writer.put(first, "update_norm", np.array([1]), np.array([[0.5]]), np.array([1]))
    writer.put(first, "temperature", np.array([2]), np.array([21.5]))
    put_norms(writer, writer.add_stream("main"), 0, np.ones((5, 1)))
    writer.commit()
    with Recording(path) as recording:
        assert [(one.name, one.steps) for one in recording.streams] == [("main", 3), ("main_2", 5)]
        assert not recording.complete
        assert not recording.refresh()
        stream = recording.streams[0]
        np.testing.assert_array_equal(recording.values(stream, "update_norm")[1], [np.nan, 0.5])
        np.testing.assert_array_equal(recording.values(stream, "temperature")[:, 0], [np.nan, np.nan, 21.5])
    writer.close()


def test_the_writers_memory_stays_flat(path):
    writer = Writer(path)
    stream, held = writer.add_stream("main"), []
    tracemalloc.start()
    for first in range(0, 400_000, 2000):
        put_norms(writer, stream, first, np.ones((2000, 8)))
        writer.commit()
        held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    writer.close()
    assert max(held[100:]) < max(held[:20]) + 200_000


def test_a_writer_killed_inside_a_commit_leaves_a_readable_unchanged_file(path):
    writer = Writer(path)
    put_norms(writer, writer.add_stream("main"), 0, np.ones((10, 2)))
    writer.commit()
    writer.abandon()
    killed = (
        "import os, sqlite3, sys; db = sqlite3.connect(sys.argv[1]); db.execute('PRAGMA cache_size = 1');"
        "db.execute('UPDATE blocks SET data = zeroblob(4000000)'); os._exit(0)"
    )
    subprocess.run([sys.executable, "-c", killed, path], check=True)
    before = path.read_bytes()
    assert Path(f"{path}-journal").exists()
    with Recording(path) as recording:
        assert recording.values(recording.streams[0], "grad_norm").sum() == 20
    assert path.read_bytes() == before


def test_an_existing_file_is_replaced_only_on_request(path):
    path.write_text("precious")
    with pytest.raises(InputError, match="--overwrite"):
        Writer(path)
    assert path.read_text() == "precious"
    Writer(path, overwrite=True).close()
    with Recording(path) as recording:
        assert recording.complete


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda path: path.unlink(), "does not exist"),
        (lambda path: path.write_bytes(b""), "is empty"),
        (lambda path: path.write_text("step,norm"), "not a gradviz recording"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "damaged or cut short"),
        (lambda path: sqlite3.connect(path).executescript("PRAGMA user_version = 99"), "Upgrade gradviz"),
        (lambda path: sqlite3.connect(path).executescript("UPDATE blocks SET data = x'00'"), "damaged"),
    ],
)
def test_a_bad_file_gets_a_plain_message(path, spoil, message):
    shutil.copyfile(SAMPLES / "version-1.gradviz", path)
    spoil(path)
    with pytest.raises(InputError, match=message), Recording(path) as recording:
        recording.values(recording.streams[0], "grad_norm")


def test_the_version_2_sample_opens_whole():
    with Recording(SAMPLES / "version-2.gradviz") as recording:
        (main,) = recording.streams
        assert (main.steps, main.info["learning"], main.terms) == (
            3,
            "stalled",
            [Term("misfit", "train.py", 7)],
        )
        assert main.layers == [ExaminedLayer("layer0", "layer", ("layer0/kernel",))]
        norms = recording.samples(main, "term_grad_norm")
        assert (norms.axes, norms.steps.tolist()) == (("term", "variable"), [0, 2])
        assert (norms.of("misfit", "layer0/kernel").tolist(), norms.at(1)) == (
            [1.5, 0.5],
            {("misfit", "layer0/kernel"): 1.5},
        )
        assert recording.findings[0].tested == findings.Tested("learning rate 1 to 0.1", 60, 0.25, 0.011)


@given(
    st.lists(
        st.tuples(
            st.integers(0, 5),
            st.dictionaries(st.tuples(st.text("aü'/", max_size=3)), st.floats(allow_nan=False)),
        ),
        max_size=6,
    )
)
def test_samples_come_back_in_any_order_and_the_later_counts(tmp_path_factory, rows):
    writer = Writer(path := tmp_path_factory.mktemp("samples") / "run.gradviz")
    stream, expected = writer.add_stream("main"), {}
    for step, values in rows:
        writer.put_sample(stream, "activation_rms", ("layer",), step, values)
        expected |= {(step, cell): value for cell, value in values.items()}
    writer.close()
    with Recording(path) as recording:
        samples = recording.samples(recording.streams[0], "activation_rms")
    assert {
        (step, cell): value for step in samples.steps.tolist() for cell, value in samples.at(step).items()
    } == expected


def test_the_version_1_sample_opens_whole():
    with Recording(SAMPLES / "version-1.gradviz") as recording:
        main, critic = recording.streams
        assert (recording.steps, recording.dropped_steps, recording.complete) == (2500, 3, True)
        assert (main.name, main.info, critic.steps) == ("main", {"clip_kind": "norm"}, 4)
        assert (main.terms, recording.samples(main, "term_loss").cells) == ([], ())
        assert recording.variables == variables(2)
        norms = recording.values(main, "grad_norm")
        np.testing.assert_array_equal(norms[:, 0], np.arange(2500))
        np.testing.assert_array_equal(norms[999:1001, 1], [np.nan, 0.5])
        assert recording.values(main, "status")[:2, 0].tolist() == [Status.ZERO, Status.OK]
        assert recording.values(main, "wall_time")[7, 0] == 1_700_000_001.75
        assert recording.envelope(main, "grad_norm", max_bins=3).high[:, 0].tolist() == [1023, 2047, 2499]
        nodes = (Node("layer0", "layer0", "Dense", None, ("layer0/kernel",)), Node("out", "out", "ReLU"))
        assert recording.graph(main) == Graph(nodes, (("layer0", "out"),))
        assert recording.findings == [Finding("exploding", "warning", "It grows.", "Clip it.", line=3)]
        assert [(event.kind, event.step) for event in recording.events] == [("epoch", 1000)]
