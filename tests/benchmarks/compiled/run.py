"""Times the steps that `export.py` wrote, on JAX's default device. It needs JAX, and no TensorFlow.

Usage: python FOLDER/run.py [--turns N] [MODEL ...]

It exits 1 if a recorded norm is wrong.
"""

import argparse
import json
import random
import re
import sys
import time
from pathlib import Path

import jax
import jax.extend
import numpy as np

FOLDER = Path(__file__).parent
STEPS_IN_A_TURN = 64  # So each turn has one sampled step, as a long run has.
NO_KERNEL = {"parameter", "constant", "tuple", "get-tuple-element", "bitcast", "after-all", "opt-barrier"}
jax.config.update("jax_enable_x64", True)


class Step:
    def __init__(self, stem, description):
        self.description, device = description, jax.devices()[0]
        options = jax.extend.backend.get_compile_options(num_replicas=1, num_partitions=1)
        code = donating(stem.with_suffix(".mlir").read_text(), description["fed_back"])
        self.program = device.client.compile_and_load(code, [device], options)
        with np.load(stem.with_suffix(".npz")) as arrays:
            self.arguments = [jax.device_put(arrays[name], device, may_alias=False) for name in arrays]

    def run(self, steps):
        """Return the seconds."""
        started = time.perf_counter()
        for _ in range(steps):
            results = self.program.execute(self.arguments)
            for result, argument in self.description["fed_back"]:
                self.arguments[argument] = results[result]
        jax.block_until_ready(results)
        return time.perf_counter() - started

    def recorded_norms(self, steps, variables):
        first = self.description["first_norm"]
        return np.asarray(self.arguments[self.description["ring"]])[:steps, first : first + variables].copy()

    def megabytes(self):
        memory = self.program.get_compiled_memory_stats()
        sizes = memory.argument_size_in_bytes, memory.output_size_in_bytes, memory.temp_size_in_bytes
        return (sum(sizes) - memory.alias_size_in_bytes) / 2**20

    def kernels(self):
        """In a usual step, which takes the shorter side of each branch. A branch counts as one too."""
        text = self.program.hlo_modules()[0].to_string()
        bodies = dict(re.findall(r"^(?:ENTRY )?%?([\w.\-]+) [^\n]*\{\n(.*?)^\}", text, re.M | re.S))

        def count(name):
            total = 0
            for line in bodies[name].splitlines():
                kind = re.search(r" ([a-z][a-z\-]*)\(", line)[1]
                called = re.findall(
                    r"[\w.\-]+",
                    "".join(re.findall(r"(?:_computations?|body|to_apply)=(\{.*?\}|\S+)", line)).replace(
                        "%", " "
                    ),
                )
                total += kind not in NO_KERNEL
                total += min(map(count, called)) if kind in ("conditional", "while", "call") else 0
            return total

        return count(re.search(r"^ENTRY %?([\w.\-]+)", text, re.M)[1])


def donating(code, fed_back):
    """Let the program update its variables in place, as TensorFlow does."""
    head = re.search(r"func\.func (?:public )?@main\(.*", code)
    line = head[0]
    for result, argument in fed_back if "tf.aliasing_output" not in line else ():
        line = re.sub(
            rf"(%arg{argument}: tensor<\w+>)", rf"\1 {{tf.aliasing_output = {result} : i32}}", line, count=1
        )
    return code[: head.start()] + line + code[head.end() :]


def compare(name, model, turns):
    bare, watched = (Step(FOLDER / f"{name}-{side}", model[side]) for side in ("bare", "watched"))
    true = np.array(model["norms"])
    watched.run(len(true))
    # A gradient that BatchNorm cancels is all rounding, so it is held to a share of the largest.
    error = (abs(watched.recorded_norms(*true.shape) - true) / np.maximum(true, 1e-3 * true.max())).max()
    seconds = {bare: [], watched: []}
    for _ in range(2 + turns):  # The first two hold the early samples.
        for step in random.sample([bare, watched], 2):
            seconds[step].append(step.run(STEPS_IN_A_TURN))
    ratio = np.median(np.divide(seconds[watched], seconds[bare])[2:])
    is_right = error < (1e-3 if jax.default_backend() == "cpu" else 2e-2)  # A GPU multiplies in TF32.
    print(
        f"{name}: {true.shape[1]} variables, {1000 * np.median(seconds[bare]) / STEPS_IN_A_TURN:.2f} ms bare",
        f"time {ratio:.2f}x",
        f"kernels {bare.kernels()} to {watched.kernels()} ({watched.kernels() / bare.kernels():.2f}x)",
        f"memory {bare.megabytes():.0f} to {watched.megabytes():.0f} MB",
        f"norms {'right' if is_right else 'WRONG'} (within {error:.0e})",
        sep=", ",
        flush=True,
    )
    return is_right


def main():
    models = json.loads((FOLDER / "models.json").read_text())
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(models))
    parser.add_argument("--turns", type=int, default=10)
    args = parser.parse_args()
    print(f"JAX {jax.__version__} on {jax.devices()[0].device_kind}")
    verdicts = [compare(name, models[name], args.turns) for name in args.models]
    return 0 if all(verdicts) else 1


if __name__ == "__main__":
    sys.exit(main())
