import sqlite3
from contextlib import closing
from pathlib import PureWindowsPath

import pytest

from gradviz.recording.database import file_uri


@pytest.mark.parametrize(
    ("path", "uri"),
    [
        (r"\\host\share\run 1.gradviz", "file:////host/share/run%201.gradviz"),
        (r"C:\runs\é#.gradviz", "file:///C:/runs/%C3%A9%23.gradviz"),
        (r"\\?\C:\run", "file:///%5C%5C%3F%5CC:%5Crun"),
    ],
)
def test_a_windows_path_leaves_the_host_of_the_uri_empty(path, uri):
    assert file_uri(PureWindowsPath(path)) == uri


def test_sqlite_opens_the_uri_of_a_share(tmp_path):
    """Elsewhere than on Windows, //tmp/folder/file is a path like any other."""
    path = tmp_path / "run ?#%é.gradviz"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 7")
    as_share = path if path.drive else PureWindowsPath(f"/{path}")
    for uri in (file_uri(path), file_uri(as_share)):
        with closing(sqlite3.connect(f"{uri}?mode=ro", uri=True)) as database:
            assert database.execute("PRAGMA user_version").fetchone() == (7,)
