"""CPU time of a watched step over a bare one, beside TensorBoard's summaries and Debugger V2.

Usage: python tests/benchmarks/overhead.py [--turns N] [--no-peers] [JOB ...]

Separate runs differ by more than the effect. So all contestants stay alive on one core and take short turns
in random order. All of a contestant's threads count, between turns too. A second bare run shows the noise.
"""

import argparse
import contextlib
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path

JOBS = ["small", "wide", "wide-xla", "text-xla", "eager", "1000-variables"]
PEERS = ["tensorboard", "debugger-v2"]
WARM_UP_TURNS = 2


def start(job, watcher, folder):
    command = [Path(__file__).with_name("jobs.py"), job, watcher, folder / watcher]
    if watcher == "gradviz":
        command = ["-m", "gradviz", "run", "--headless", "--out", folder / "run.gradviz", *command]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    return subprocess.Popen([sys.executable, *command], text=True, **pipes)


def race(job, watchers, turns):
    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        running = {watcher: stack.enter_context(start(job, watcher, Path(folder))) for watcher in watchers}
        clocks = {watcher: [] for watcher in watchers}
        for _ in range(WARM_UP_TURNS + turns):
            for watcher in random.sample(watchers, len(watchers)):
                print(file=running[watcher].stdin, flush=True)
                clocks[watcher].append(float(running[watcher].stdout.readline()))
    return {watcher: clock[-1] - clock[WARM_UP_TURNS - 1] for watcher, clock in clocks.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", default=JOBS)
    parser.add_argument("--turns", type=int, default=20)
    parser.add_argument("--no-peers", action="store_true")
    args = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    for job in args.jobs:
        peers = [] if args.no_peers or "xla" in job else PEERS  # Neither works under XLA.
        seconds = race(job, ["bare", "bare again", "gradviz", *peers], args.turns)
        bare = seconds.pop("bare")
        print(
            job, *(f"{watcher} {own / bare:.2f}x" for watcher, own in seconds.items()), sep=", ", flush=True
        )


if __name__ == "__main__":
    main()
