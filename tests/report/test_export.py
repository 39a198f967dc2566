import os

import pytest

from gradviz.core.errors import InputError
from gradviz.core.findings import Finding
from gradviz.recording.reader import Recording
from gradviz.recording.selection import ReportSelection
from gradviz.recording.writer import Writer
from gradviz.report.export import FORMATS, export
from tests.report import samples


class Cancelled(Exception):
    pass


@pytest.mark.parametrize("suffix", FORMATS)
def test_a_cancelled_export_leaves_the_old_file_and_nothing_else(troubled, tmp_path, suffix):
    out = tmp_path / f"report{suffix}"
    out.write_text("old")

    def cancel(done):
        if done > 0.55:
            raise Cancelled

    with pytest.raises(Cancelled):
        export(troubled, out, progress=cancel, overwrite=True)
    assert out.read_text() == "old"
    assert list(tmp_path.iterdir()) == [out]


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("suffix", FORMATS)
@pytest.mark.parametrize("norms", [None, {"w": [1.0]}, {"名前\udcff": [0, 0], "b": [samples.NAN] * 2}])
def test_runs_with_little_to_draw_export_with_rising_progress(tmp_path, suffix, norms):
    writer = Writer(tmp_path / "run.gradviz")
    if norms:
        samples.add_norms(writer, "train", norms)
    writer.set_finding("empty", Finding("setup_error", "error", "The list is empty.", "Fill it."))
    writer.close()
    out, heard = tmp_path / f"report{suffix.upper()}", []
    with Recording(writer.path) as recording:
        export(recording, out, progress=heard.append)
    assert out.stat().st_size > 50
    assert heard == sorted(heard) and (heard[0], heard[-1]) == (0, 1)
    if suffix not in (".csv", ".pdf"):
        assert "The list is empty." in out.read_text(encoding="utf-8")


def test_it_never_writes_over_the_recording(tmp_path):
    path = samples.plain(tmp_path / "run.csv", {"w": [1.0]})
    os.link(path, tmp_path / "link.json")
    before = path.read_bytes()
    with Recording(path) as recording:
        for out in (path, tmp_path / "link.json"):
            with pytest.raises(InputError, match="the recording itself"):
                export(recording, out)
    assert path.read_bytes() == before


@pytest.mark.parametrize(
    ("name", "selection", "cause"),
    [
        ("report.xlsx", None, r"must end in one of \.html"),
        ("absent/report.csv", None, "does not exist"),
        ("report.csv", ReportSelection([]), "No variable is selected"),
        ("report.csv", ReportSelection(["typo"]), "no variable named typo"),
        ("report.csv", ReportSelection(start=4), "has 4 steps"),
        ("report.csv", ReportSelection(start=-1), "count from 0"),
        ("report.csv", ReportSelection(start=2, stop=2), "no steps from 2"),
    ],
)
def test_bad_input_is_named_and_writes_nothing(troubled, tmp_path, name, selection, cause):
    with pytest.raises(InputError, match=cause):
        export(troubled, tmp_path / name, selection)
    assert not list(tmp_path.iterdir())
