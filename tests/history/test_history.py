import shutil
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from gradviz.cli.main import main
from gradviz.control.paths import runs_folder
from gradviz.history import listing, store
from gradviz.history.listing import RunLister
from tests.report.samples import plain

SCRIPT = """\
import tensorflow as tf
from parts.rates import RATE
api_key = "sk-live-51Hx9aQ2mZ7rT4vB8nK3"
w = tf.Variable(4.0)
for _ in range(30):
    with tf.GradientTape() as tape:
        loss = w * w
    w.assign_sub(RATE * tape.gradient(loss, w))
"""


def listed():
    return [*RunLister(runs_folder()).lists()][-1]


def test_headless_runs_are_listed_and_compared_with_code_that_no_recording_holds(tmp_path, capsys):
    (tmp_path / "train.py").write_text(SCRIPT)
    (tmp_path / "parts").mkdir()
    a, b = (str(tmp_path / f"{name}.gradviz") for name in "ab")
    for out, rate in ((a, "0.001"), (b, "0.01")):
        (tmp_path / "parts" / "rates.py").write_text(f"RATE = {rate}\n")
        assert main(["run", "--headless", "--out", out, str(tmp_path / "train.py")]) == 0
    assert [(one.name, one.change) for one in listed()] == [("b", "RATE = 0.01"), ("a", "")]
    assert main(["compare", a, b]) == 0
    summary = capsys.readouterr().out
    assert "B is better: its loss is 2.6 times lower." in summary
    assert "+++ B/parts/rates.py\n  @@ -1 +1 @@\n  -RATE = 0.001\n  +RATE = 0.01" in summary
    assert b"RATE = " not in Path(b).read_bytes()
    kept = b"".join(one.read_bytes() for one in store.history_folder().rglob("*.*"))
    assert b"api_key" in kept and b"51Hx9aQ2" not in kept


def test_a_recording_is_read_again_only_when_it_changes(tmp_path, monkeypatch):
    for name in "ab":
        store.remember(plain(tmp_path / name, {"w": [1]}))
    assert len(listed()) == 2
    read, digest_of = [], listing.digest_of
    monkeypatch.setattr(listing, "digest_of", lambda path: read.append(path.name) or digest_of(path))
    (tmp_path / "a").unlink()
    plain(tmp_path / "a", {"w": [1, 2, 3]})
    assert ([one.digest.steps for one in listed()], read) == ([3, 1], ["a"])


def test_a_data_folder_that_cannot_be_written_fails_no_run(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "file"))
    store.remember(plain(tmp_path / "run", {"w": [1]}), {"train.py": "x = 1"})
    assert store.entries() == []


def test_format_1_is_read():
    shutil.copytree(Path(__file__).parent / "samples" / "format-1", store.history_folder())
    (entry,) = store.entries()
    assert (entry.name, entry.path, store.code_of(entry)) == (
        "baseline",
        "/runs/a.gradviz",
        {"train.py": "x = 1\n"},
    )


@given(st.floats(1, 2e9), st.text("aé <>/\\\n'\"", max_size=20))
def test_any_name_comes_back(started, name):
    store.rename(started, Path("run.gradviz"), name)
    assert store.entry_of(started).name == name
