"""Reports and comparisons of 500 variables and 100,000 steps: python tests/benchmarks/reports.py

The baseline is the CPU time that it took to record one such run.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from recordings import record

with tempfile.TemporaryDirectory() as folder:
    started = time.process_time()
    runs = [record(Path(folder) / f"{seed}.gradviz", 500, 100_000, seed=seed) for seed in (0, 1)]
    recording = (time.process_time() - started) / 2
    print(f"recording: {recording:.1f} s")
    for command, count, suffix in [
        ("report", 1, "html"),
        ("report", 1, "pdf"),
        ("compare", 2, "json"),
        ("compare", 2, "html"),
    ]:
        out = Path(folder) / f"{command}.{suffix}"
        arguments = [sys.executable, "-m", "gradviz", command, *runs[:count], "--out", out]
        _, status, usage = os.wait4(subprocess.Popen(arguments, stdout=subprocess.DEVNULL).pid, 0)
        assert status == 0
        seconds = usage.ru_utime + usage.ru_stime
        print(
            f"{out.name}: {seconds:.1f} s ({seconds / recording:.2f}x)",
            f"{usage.ru_maxrss / 1024:.0f} MB of memory",
            f"a file of {out.stat().st_size / 1e6:.1f} MB",
            sep=", ",
        )
