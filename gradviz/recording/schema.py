"""The file's tables and version. `docs/recording.md` describes the format."""

APPLICATION_ID = int.from_bytes(b"GVIZ", "big")
FORMAT_VERSION = 2
SUFFIX = ".gradviz"

BLOCK_ROWS = 256
ZOOM_FACTOR = 8  # A row of level n sums up ZOOM_FACTOR ** n steps.
TOP_LEVEL = 6

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
CREATE TABLE meta (key TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE streams (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE, steps INTEGER NOT NULL,
    dropped_steps INTEGER NOT NULL, sealed_steps INTEGER NOT NULL, json TEXT NOT NULL
);
CREATE TABLE variables (id INTEGER PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE columns (
    id INTEGER PRIMARY KEY, stream INTEGER NOT NULL, variable INTEGER NOT NULL
);
CREATE TABLE series (name TEXT PRIMARY KEY, per_variable INTEGER NOT NULL, kind TEXT NOT NULL);
CREATE TABLE blocks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, stream INTEGER NOT NULL, series TEXT NOT NULL,
    level INTEGER NOT NULL, block INTEGER NOT NULL, first_row INTEGER NOT NULL,
    rows INTEGER NOT NULL, columns INTEGER NOT NULL, dtype TEXT NOT NULL, data BLOB NOT NULL
);
CREATE INDEX blocks_by_place ON blocks (stream, series, level, block);
CREATE TABLE histograms (
    stream INTEGER NOT NULL, series TEXT NOT NULL, step INTEGER NOT NULL, first_column INTEGER NOT NULL,
    data BLOB NOT NULL, PRIMARY KEY (stream, series, step, first_column)
);
CREATE TABLE cells (id INTEGER PRIMARY KEY, axes TEXT NOT NULL, json TEXT NOT NULL);
CREATE TABLE samples (
    id INTEGER PRIMARY KEY, stream INTEGER NOT NULL, series TEXT NOT NULL, step INTEGER NOT NULL,
    cells INTEGER NOT NULL, data BLOB NOT NULL
);
CREATE INDEX samples_by_series ON samples (stream, series);
CREATE TABLE graphs (id INTEGER PRIMARY KEY, stream INTEGER NOT NULL, json TEXT NOT NULL);
CREATE TABLE findings (key TEXT PRIMARY KEY, json TEXT NOT NULL);
CREATE TABLE events (
    id INTEGER PRIMARY KEY, time REAL NOT NULL, kind TEXT NOT NULL,
    stream INTEGER, step INTEGER, text TEXT NOT NULL, json TEXT NOT NULL
);
"""
