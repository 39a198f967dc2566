"""Builds the desktop bundle into FOLDER/gradviz: python packaging/bundle/build.py FOLDER"""

from __future__ import annotations

import compileall
import py_compile
import subprocess
import sys
import tempfile
from pathlib import Path

from contents import AS_SOURCE, gpl_libraries


def main(folder: Path) -> None:
    with tempfile.TemporaryDirectory(prefix="gradviz-bundle-") as scratch:
        places = ["--distpath", str(folder), "--workpath", scratch]
        recipe = str(Path(__file__).with_name("gradviz.spec"))
        if subprocess.call([sys.executable, "-m", "PyInstaller", "--noconfirm", *places, recipe]):
            sys.exit("The build failed: PyInstaller's message is above.")
    bundle = folder / "gradviz"
    if found := gpl_libraries(path.name for path in bundle.rglob("*")):
        sys.exit(f"Do not share this bundle: it holds libraries under the GPL ({', '.join(found)}).")
    for package in AS_SOURCE:
        # Once, here: the bundle may be read-only, and copying it changes the times that Python checks.
        mode = py_compile.PycInvalidationMode.CHECKED_HASH
        compileall.compile_dir(bundle / "site-packages" / package, quiet=2, invalidation_mode=mode)
    print(f"Built {bundle}. Start it with {bundle / 'gradviz'}")


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]).absolute())
