"""The share of a long run that goes into capturing and examining steps, its end included.

Usage: python tests/benchmarks/examining.py [SECONDS]

It adds up what the budget is charged, which is timed around each piece of that work.
"""

import sys
import tempfile
import time
from pathlib import Path

import keras
import numpy as np

import gradviz
from gradviz.engine.capture.time_budget import TimeBudget

seconds, spent = float(sys.argv[1]) if sys.argv[1:] else 200, []
spend = TimeBudget.spend
TimeBudget.spend = lambda budget, *given: (spent.append(given[0]), spend(budget, *given))
layers = [keras.layers.Conv2D(16, 3, activation="relu") for _ in range(4)]
model = keras.Sequential(
    [keras.Input((16, 16, 3)), *layers, keras.layers.GlobalAveragePooling2D(), keras.layers.Dense(3)]
)
model.compile("adam", "mse")
x = np.random.rand(2048, 16, 16, 3).astype("float32")
started = time.monotonic()
stop = keras.callbacks.LambdaCallback(
    on_epoch_end=lambda epoch, logs: setattr(model, "stop_training", time.monotonic() - started > seconds)
)
with tempfile.TemporaryDirectory() as folder:
    with gradviz.watch(Path(folder) / "run.gradviz", trials="off"):
        model.fit(x, x.mean((1, 2)), epochs=10**6, verbose=0, callbacks=[stop])
    print(f"examining: {sum(spent) / (time.monotonic() - started):.2%} of {seconds:.0f} s")
