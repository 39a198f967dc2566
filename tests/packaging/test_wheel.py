import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from gradviz.recording.reader import Recording

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    build = [sys.executable, "-m", "hatchling", "build", "--target", "wheel", "--directory", folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    return next(folder.glob("*.whl"))


def test_the_wheel_holds_every_module_and_resource(wheel):
    held = set(zipfile.ZipFile(wheel).namelist())
    files = [path for path in (ROOT / "resources").rglob("*") if path.is_file() and path.suffix != ".pyc"]
    resources = {f"gradviz/_resources/{path.relative_to(ROOT / 'resources').as_posix()}" for path in files}
    modules = {path.relative_to(ROOT).as_posix() for path in (ROOT / "gradviz").rglob("*.py")}
    assert resources
    assert resources | modules <= held


@pytest.fixture
def git_url(tmp_path):
    """A repository of what a commit would hold now: the checkout's own history may be absent or behind."""
    if not shutil.which("git"):
        pytest.skip("needs git")
    repository = tmp_path / "repository"
    for folder in ("gradviz", "resources"):
        shutil.copytree(ROOT / folder, repository / folder, ignore=shutil.ignore_patterns("__pycache__"))
    for file in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / file, repository)
    author = ["-c", "user.name=test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    for command in (["init"], ["add", "."], [*author, "commit", "-m", "Test"]):
        subprocess.run(["git", *command], cwd=repository, env=environment, check=True, capture_output=True)
    return f"git+{repository.as_uri()}"


@pytest.mark.parametrize("source", ["wheel", "git_url"])
def test_an_installation_outside_the_checkout_runs_a_demo_and_a_report(source, request, tmp_path):
    site = tmp_path / "site"

    def run(*command):
        # The installation comes before the checkout on the path; the dependencies are this environment's.
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    offline = "--no-deps", "--no-index", "--no-build-isolation", "--no-compile", "--disable-pip-version-check"
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, request.getfixturevalue(source))
    command = next((site / "bin").glob("gradviz*"))
    run(command, "demo", "disconnected", "--headless", "--steps", "3", "--out", "run.gradviz")
    run(command, "report", "run.gradviz", "--out", "report.html")
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    assert "uPlot" in page and "No gradient" in page
    example = site.resolve() / "gradviz" / "_resources" / "examples" / "disconnected.py"
    with Recording(tmp_path / "run.gradviz") as recording:
        assert str(example) in recording.meta["source"]
