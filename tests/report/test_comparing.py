import csv
import json
import shutil
import subprocess

import numpy as np
import pytest
from markdown_it import MarkdownIt

from gradviz.cli.main import main
from gradviz.comparison.comparer import Comparer
from gradviz.comparison.words import summarise
from gradviz.core.findings import Finding
from gradviz.recording.reader import Recording
from gradviz.recording.writer import Writer
from gradviz.report.export import FORMATS, PICTURE_FORMATS, export_comparison
from tests.report.samples import NAN, ODD, add_norms, plain, record, troubled

EXPLODING = Finding("exploding", "error", "It grows.", "Clip it.", variables=("w",), first_step=30)


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def compared(a, b, *options):
    assert main(["compare", str(a), str(b), "--out", "out.json", *options]) == 0
    with open("out.json", encoding="utf-8") as file:  # noqa: PTH123
        return json.load(file, parse_constant=pytest.fail)


def words(a, b):
    with Recording(a) as first, Recording(b) as second:
        return summarise(Comparer(first, second).compare())


def test_the_parting_step_and_the_ranking_match_numpy_across_pieces(tmp_path):
    rng = np.random.default_rng(0)
    a = rng.lognormal(size=(900, 300)).astype("float32")
    b = a.copy()
    b[600:, :200] *= rng.lognormal(sigma=np.linspace(0.1, 1, 200), size=(300, 200)).astype("float32")
    b[517, 7] *= 1.001
    names = [f"w{column}" for column in range(300)]
    first = plain(tmp_path / "a", dict(zip(names, a.T, strict=True)))
    second = plain(tmp_path / "b", dict(zip(names[::-1], b.T[::-1], strict=True)))  # Matched by name.
    report = compared(first, second)
    assert (report["first_different_step"], report["partings"][0]["variable"]) == (517, "w7")
    factors = np.exp(np.abs(np.log(b.astype(float) / a)).mean(axis=0))
    ranking = report["streams"][0]["variables"]
    order = np.argsort(-factors, kind="stable")
    assert [one["name"] for one in ranking] == [names[column] for column in order]
    assert [one["factor"] for one in ranking] == pytest.approx(factors[order])
    assert [one["b"]["value"] for one in ranking] == pytest.approx(
        np.exp(np.log(b).mean(axis=0))[order], 1e-4
    )
    assert [one["first_different_step"] for one in ranking[200:]] == [None] * 100
    assert compared(first, second, "--tolerance", "0.01")["first_different_step"] == 600
    assert compared(first, second, "--steps", ":517")["first_different_step"] is None
    assert compared(first, second, "--select", "w29.")["first_different_step"] is None


def test_states_are_differences_and_typical_norms_cover_the_same_steps(tmp_path):
    a = plain(tmp_path / "a", {"both": [NAN] * 4, "w": [1, 4, NAN, NAN], "cut": [1] * 4}, none=["cut"])
    b = plain(tmp_path / "b", {"both": [NAN] * 4, "w": [2, 8, 1e6, 1e6], "cut": [0] * 4, "new": [1] * 4})
    report = compared(a, b)
    cut, w, both = report["streams"][0]["variables"]
    assert (cut["a"]["status"], cut["b"]["status"], cut["unlike_steps"]) == ("none", "zero", 4)
    assert [w["factor"], w["a"]["value"], w["b"]["value"], w["unlike_steps"]] == pytest.approx([2, 2, 4, 2])
    assert (both["first_different_step"], report["b"]["unmatched_variables"]) == (None, ["new"])
    assert (
        words(a, b).verdict.detail
        == "The runs part at step 0. The gradient norm of cut is None in A and exactly 0 in B."
    )


def test_branches_line_up_with_their_parent_and_each_other_after_a_move(tmp_path):
    norms = np.arange(1.0, 101)
    (old := tmp_path / "old").mkdir()
    parent = record(old / "parent", {"w": norms})
    record(old / "same", {"w": norms[20:60]}, parent=(parent, 20))
    changed = record(old / "changed", {"w": [*norms[40:45], *norms[45:] * 2]}, parent=(parent, 40))
    record(old / "twig", {"w": [*norms[50:53] * 2, 1]}, parent=(changed, 10))
    new = old.rename(tmp_path / "new")
    for a, b, offsets, shared, parted in [
        ("parent", "same", [0, 20], 40, None),
        ("changed", "parent", [40, 0], 60, 45),
        ("same", "changed", [20, 40], 20, 45),
        ("parent", "twig", [0, 50], 4, 50),
        ("changed", "twig", [0, 10], 4, 13),
    ]:
        report = compared(new / a, new / b)
        assert [report[side]["offset"] for side in "ab"] == offsets
        assert (report["shared_steps"], report["first_different_step"]) == (shared, parted)
    (new / "parent").unlink()
    assert compared(new / "same", new / "changed")["first_different_step"] == 45
    record(new / "parent", {"w": norms})  # Another run, under the old name.
    assert compared(new / "parent", new / "same")["b"]["offset"] == 0


@pytest.mark.parametrize(
    ("start", "steps", "fate", "level"),
    [
        (20, 80, "lost", "clear"),
        (20, 30, "lost", "unclear"),
        (5, 20, "not_reached", "unclear"),
        (97, 3, "not_reached", "unclear"),
    ],
)
def test_a_finding_is_cured_only_by_a_branch_that_had_the_chance_to_make_it(
    tmp_path, start, steps, fate, level
):
    parent = record(tmp_path / "parent", {"w": np.ones(100)}, [EXPLODING])
    branch = record(tmp_path / "branch", {"w": np.ones(steps)}, parent=(parent, start))
    assert [name for name, found in compared(parent, branch)["findings"].items() if found] == [fate]
    assert words(parent, branch).verdict.level == level


def test_a_finding_that_moved_is_kept_and_another_cause_is_gained(tmp_path):
    def cut(cause, line):
        return Finding("no_gradient", "error", "Cut.", "", cause, ("w",), file="train.py", line=line)

    a = record(tmp_path / "a", {"w": [1]}, [cut("integer_cast", 3)])
    b = record(tmp_path / "b", {"w": [1]}, [cut("integer_cast", 9), cut("stop_gradient", 3)])
    findings = compared(a, b)["findings"]
    assert [(one["a"]["line"], one["b"]["line"]) for one in findings["kept"]] == [(3, 9)]
    assert [one["b"]["cause"] for one in findings["gained"]] == ["stop_gradient"]
    assert words(a, b).verdict.level == "error"


def test_following_a_growing_run_gives_what_one_pass_gives(tmp_path):
    norms = np.random.default_rng(1).lognormal(size=700)
    writer = Writer(tmp_path / "live")
    add_norms(writer, "train", {"w": norms[:5]})
    with Recording(plain(tmp_path / "a", {"w": norms})) as a, Recording(writer.path) as b:
        following = Comparer(a, b)
        for start in range(5, 700, 139):
            steps, only = np.arange(start, start + 139), np.zeros(1, int)
            writer.put(0, "status", steps, np.ones(139, np.uint8), only)
            writer.put(0, "grad_norm", steps, norms[steps] * np.where(steps < 300, 1, 3), only)
            writer.commit()
            b.refresh()
            (stream,) = following.compare().streams
        assert (stream.steps, stream.partings[0].step) == (700, 300)
        assert stream.ranking[0].factor == pytest.approx(3 ** (400 / 700))
    writer.close()


def test_the_csv_puts_both_runs_side_by_side(tmp_path):
    parent = record(tmp_path / "a", {"=w": [1, 2, 3, NAN]})
    record(tmp_path / "b", {"=w": [3, 0.5, 7]}, parent=(parent, 2))
    assert main(["compare", "a", "b", "--out", "out.csv"]) == 0
    assert list(csv.reader((tmp_path / "out.csv").read_text().splitlines()))[1:] == [
        ["train", "2", "'=w", "2", "0", "ok", "ok", "3.0", "3.0", "", ""],
        ["train", "3", "'=w", "3", "1", "non_finite", "ok", "nan", "0.5", "", ""],
    ]


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
def test_every_format_keeps_names_as_text(tmp_path, capsys):
    troubled(tmp_path / "a")
    plain(tmp_path / "b", {ODD: [1, 2, 3], "dense/kernel": [3, 1, 1]}, settings={"Loss": "mse"})
    for suffix in FORMATS | PICTURE_FORMATS:
        assert main(["compare", "a", "b", "--out", f"out{suffix}"]) == 0
    assert main(["compare", "a", "b"]) == 0
    assert f"The gradient norm of {ODD} is None in A and 1 in B." in " ".join(capsys.readouterr().out.split())
    rendered = MarkdownIt("commonmark").enable("table").render((tmp_path / "out.md").read_text("utf-8"))
    for page in (rendered, *((tmp_path / name).read_text("utf-8") for name in ("out.html", "out.svg"))):
        assert "<blink" not in page and "=1+1&lt;blink&gt;é" in page
    if shutil.which("pdftotext"):
        assert "Fixed: No gradient" in subprocess.check_output(["pdftotext", "out.pdf", "-"], text=True)


@pytest.mark.filterwarnings("error::RuntimeWarning", "error::UserWarning")
@pytest.mark.parametrize("other", ["empty", "late", "stranger"])
def test_runs_with_nothing_in_common_are_never_said_to_agree(tmp_path, other):
    parent = record(tmp_path / "a", {"w": [1, 2]})
    Writer(tmp_path / "empty").close()
    record(tmp_path / "late", {"w": [3]}, parent=(parent, 2))
    record(tmp_path / "stranger", {"v": [1, 2]})
    assert "share no" in words("a", other).verdict.headline
    for suffix in FORMATS:
        assert main(["compare", "a", other, "--out", f"out{suffix}"]) == 0


def test_a_cancelled_comparison_leaves_the_old_file(tmp_path):
    (out := tmp_path / "out.html").write_text("old")

    def cancel(done):
        if done > 0.55:
            raise KeyboardInterrupt

    with Recording(plain(tmp_path / "a", {"w": [1, 2]})) as run, pytest.raises(KeyboardInterrupt):
        export_comparison(Comparer(run, run), out, cancel, overwrite=True)
    assert (out.read_text(), len(list(tmp_path.iterdir()))) == ("old", 2)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("a absent", "absent does not exist"),
        ("a a --tolerance nan", "--tolerance"),
        ("a a --steps 5:", "both runs end before it"),
        ("a a --select nothing", "matches no variable"),
        ("a a --out a.txt", "must end in"),
        ("a a --plot loss", "needs --out"),
        ("a a --plot loss --out a.png", "no loss plot"),
    ],
)
def test_bad_input_gets_one_message(tmp_path, capsys, arguments, cause):
    plain(tmp_path / "a", {"w": [1, 2]})
    assert main(["compare", *arguments.split()]) == 2
    out, err = capsys.readouterr()
    assert (out, err.count("\n"), len(list(tmp_path.iterdir()))) == ("", 1, 1) and cause in err
