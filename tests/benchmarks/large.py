"""What watching costs a large model until its first step is over, and in peak memory.

Usage: python tests/benchmarks/large.py [deep|wide|table ...]

The bare and the watched job run side by side, so that the machine's drift meets both. Time is the training
process's CPU time, imports included.
"""

import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path


def fit(kind):
    import keras
    import numpy as np
    from keras import layers

    if kind == "deep":
        model = keras.applications.ResNet50(weights=None, input_shape=(32, 32, 3), classes=10)
        x = np.random.rand(32, 32, 32, 3)
    elif kind == "wide":
        stack = [layers.Dense(4096, "relu") for _ in range(3)]
        model, x = (
            keras.Sequential([keras.Input((4096,)), *stack, layers.Dense(10, "softmax")]),
            np.random.rand(64, 4096),
        )
    else:
        table = [
            layers.Embedding(1_000_000, 64),
            layers.GlobalAveragePooling1D(),
            layers.Dense(10, "softmax"),
        ]
        model, x = (
            keras.Sequential([keras.Input((20,), dtype="int32"), *table]),
            np.random.randint(0, 10**6, (160, 20)),
        )
    model.compile("sgd", "sparse_categorical_crossentropy")
    clock = keras.callbacks.LambdaCallback(on_train_batch_end=lambda batch, logs: print(time.process_time()))
    model.fit(x, np.random.randint(0, 10, len(x)), batch_size=4, verbose=0, callbacks=[clock])


def seconds_and_peak(command):
    job = subprocess.Popen([sys.executable, *command], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
    clocks = job.stdout.read().split()
    return float(clocks[0]), os.wait4(job.pid, 0)[2].ru_maxrss


def compare(kind):
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor() as pool:
        job = [__file__, "--fit", kind]
        watch = [
            "-m",
            "gradviz",
            "run",
            "--headless",
            "--trials",
            "off",
            "--out",
            Path(folder) / "run.gradviz",
        ]
        bare, watched = pool.map(seconds_and_peak, [job, watch + job])
    print(f"{kind}: first step {watched[0] / bare[0]:.2f}x, memory {watched[1] / bare[1]:.2f}x", flush=True)


if sys.argv[1:2] == ["--fit"]:
    fit(sys.argv[2])
else:
    for name in sys.argv[1:] or ("deep", "wide", "table"):
        compare(name)
