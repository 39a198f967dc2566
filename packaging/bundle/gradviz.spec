# PyInstaller's recipe for the desktop bundle. `build.py` runs it.

import importlib.util
import runpy
import sys
from pathlib import Path

from PyInstaller.utils.hooks import collect_submodules, copy_metadata

HERE = Path(SPECPATH)
ROOT = HERE.parents[1]
rules = runpy.run_path(str(HERE / "contents.py"))

own_modules = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in (ROOT / "gradviz").rglob("*.py")
]
keras2 = ["tf_keras"] if importlib.util.find_spec("tf_keras") else []
# A watched script may import any of the standard library.
standard = [
    module
    for name in sorted(sys.stdlib_module_names - set(rules["LEFT_OUT"]))
    if (spec := importlib.util.find_spec(name))
    for module in (collect_submodules(name) if spec.submodule_search_locations else [name])
    if "__main__" not in module and ".test" not in module
]
resources = [
    (str(path), str("gradviz/_resources" / path.parent.relative_to(ROOT / "resources")))
    for path in (ROOT / "resources").rglob("*")
    if path.is_file() and path.suffix != ".pyc"
]

analysis = Analysis(
    [str(HERE / "launcher.py")],
    pathex=[str(ROOT)],
    hiddenimports=[*own_modules, *standard, *(one for name in keras2 for one in collect_submodules(name))],
    # The metadata holds each package's licence.
    datas=[*resources, *(one for name in ["gradviz", *keras2] for one in copy_metadata(name, recursive=True))],
    excludes=rules["LEFT_OUT"],
    hooksconfig={"matplotlib": {"backends": ["Agg", "pdf", "svg"]}},
    module_collection_mode=dict.fromkeys(rules["AS_SOURCE"], "py"),
)
analysis.exclude_system_libraries(rules["SYSTEM_LIBRARIES"])
for part in ("binaries", "datas"):
    setattr(analysis, part, [entry for entry in getattr(analysis, part) if rules["is_wanted"](entry[0])])

program = EXE(
    PYZ(analysis.pure),
    analysis.scripts,
    exclude_binaries=True,
    name="gradviz",
    upx=False,
    # By this name the engine tells the frameworks' code from the user's, as in any environment.
    contents_directory="site-packages",
)
COLLECT(program, analysis.binaries, analysis.datas, upx=False, name="gradviz")
