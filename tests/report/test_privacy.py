"""What a report must leave out, also when an earlier release wrote the recording."""

import contextlib
import json
import sqlite3

import pytest

import gradviz
from gradviz.cli.main import main
from gradviz.core.findings import Finding
from gradviz.recording.local_paths import with_local_paths
from gradviz.recording.reader import Recording
from gradviz.recording.writer import Writer
from tests.report import samples

SECRET = "correct" + "horse"
FOLDER = "/home/alice/my work"


@pytest.fixture
def unmasked(tmp_path):
    writer = Writer(
        tmp_path / "old.gradviz",
        source=f"{FOLDER}/train.py",
        options={"arguments": ["--api-key", "XXXX"]},
        settings={"Command": f"{FOLDER}/train.py --api-key XXXX --data /home/alice/data/x.npz"},
        parent={"path": f"{FOLDER}/runs/parent.gradviz", "step": 1},
    )
    samples.add_norms(writer, "train", {"w": [1, 2]}, file=f"{FOLDER}/lib/steps.py", line=3)
    source = (1, 'PASSWORD = "XXXX"'), (2, 'x = load("/home/alice/x")')
    place = {"file": f"{FOLDER}/lib/net.py", "line": 2, "source": source}
    writer.set_finding("nan", Finding("non_finite", "error", "A NaN.", "", **place))
    writer.add_event("note", f"Saved to {FOLDER}/out.keras.")
    writer.add_event("error", "OSError: refused XXXX at '/home/alice/.cache/x'")
    writer.close(reason="failed")
    with contextlib.closing(sqlite3.connect(writer.path)) as database, database:
        for table, column in (("meta", "json"), ("findings", "json"), ("events", "text")):
            change = f"replace(replace({column}, '***', '{SECRET}'), 'XXXX', '{SECRET}')"
            database.execute(f"UPDATE {table} SET {column} = {change}")
    assert writer.path.read_bytes().count(SECRET.encode()) >= 4
    return writer.path


def test_nothing_that_reads_an_older_recording_shows_a_secret_or_a_user(unmasked, tmp_path, capsys):
    other, texts = samples.plain(tmp_path / "new.gradviz", {"w": [1, 3]}), []
    for command in (["report", str(unmasked)], ["compare", str(unmasked), str(other)]):
        assert main(command) == 0
        texts.append(capsys.readouterr().out)
        for suffix in (".html", ".md", ".json"):
            out = tmp_path / f"{command[0]}{suffix}"
            assert main([*command, "--out", str(out)]) == 0
            texts.append(out.read_text(encoding="utf-8"))
    assert main(["report", str(unmasked), "--format", "tensorboard", "--out", str(tmp_path / "logs")]) == 0
    run = gradviz.open(unmasked)
    texts += [next((tmp_path / "logs").iterdir()).read_text("latin-1"), run._repr_html_()]
    for text in texts:
        assert SECRET not in text and "alice" not in text and "lib/net.py" in text
    assert SECRET not in repr(run.findings)
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["source"], report["parent"]["path"]) == ("train.py", "runs/parent.gradviz")
    assert report["settings"]["Command"] == "train.py --api-key *** --data ../data/x.npz"


@pytest.mark.parametrize(
    ("source", "text", "shown"),
    [
        ("/home/al/p/t.py", "in /home/al/p, or /home/al/p2/x.", "in ., or ../p2/x."),
        ("/home/al/p/t.py", "/scratch/al/x and /home/bo/x", "/scratch/USER/x and ~/x"),
        ("/home/al/p/t.py", "/home/al/env/lib/site-packages/keras/a.py:3", "keras/a.py:3"),
        ("/srv/p/t.py", "file:///Users/al/x --out=/srv/p/y", "file://~/x --out=y"),
        ("C:\\Users\\al\\p\\t.py", "C:\\Users\\al\\p\\a\\b.py 'C:\\\\Users\\\\al\\\\x'", "a/b.py '../x'"),
        ("/srv/p/t.py", "a/srv/p/b /device:CPU:0 https://h/srv/p/x 1 / 2 /data/x", None),
    ],
)
def test_paths_start_at_the_scripts_folder(tmp_path, source, text, shown):
    writer = Writer(tmp_path / "run.gradviz", source=source)
    writer.add_event("note", text)
    writer.close()
    with Recording(writer.path) as recording:
        assert with_local_paths(recording).notes == [shown or text]
