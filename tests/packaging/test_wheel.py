import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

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


def test_the_installed_command_works_outside_the_checkout(wheel, tmp_path):
    site = tmp_path / "site"
    install = [sys.executable, "-m", "pip", "install", "--no-deps", "--no-index", "--target", site, wheel]
    subprocess.run(install, check=True, capture_output=True)

    def run(*command):
        # The wheel comes before the checkout on the path; the dependencies are this environment's.
        environment = os.environ | {"PYTHONPATH": str(site)}
        done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    found = run(sys.executable, "-c", "from gradviz.core.resources import resource; print(resource())")
    assert Path(found.strip()).is_relative_to(site.resolve())
    command = next((site / "bin").glob("gradviz*"))
    run(command, "report", ROOT / "tests/recording/samples/version-1.gradviz", "--out", "report.html")
    assert "<canvas" in (tmp_path / "report.html").read_text(encoding="utf-8")
