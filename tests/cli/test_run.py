"""`gradviz run`, from outside: a script sees what Python would give it."""

import contextlib
import json
import os
import signal
import socket
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest

import gradviz
from gradviz.recording.reader import Recording

RUN = [sys.executable, "-m", "gradviz", "run", "--headless", "--out", "run.gradviz"]
ENDLESS = """
import time, tensorflow as tf
w = tf.Variable(1.0)
try:
    while True:
        with tf.GradientTape() as tape:
            loss = w * w
        tape.gradient(loss, w)
        time.sleep(0.01)
finally:
    print("cleaning up", flush=True)
"""
posix_only = pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(path, text):
    path.parent.mkdir(exist_ok=True)
    path.write_text(textwrap.dedent(text))


def finished(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, timeout=300, check=False, **options)


@contextlib.contextmanager
def running(*arguments):
    """A run that has recorded some steps."""
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen([*RUN, *arguments], start_new_session=True, **pipes) as process:
        try:
            for _ in range(1200):
                with contextlib.suppress(gradviz.InputError):
                    if gradviz.open("run.gradviz").steps > 20:
                        break
                time.sleep(0.1)
            yield process
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


@pytest.mark.parametrize("target", [["./tool/main.py"], ["-m", "tool.main"]])
def test_the_script_sees_what_python_would_give_it(tmp_path, target):
    write(
        tmp_path / "tool" / "main.py",
        """
        import sys
        print(sys.argv, sys.path, __name__, __file__, __package__, sorted(globals()), input())
        print([name for name in ("numpy", "tensorflow") if name in sys.modules])
        def fail():
            raise ValueError("no")
        fail()
        """,
    )
    arguments = [*target, "--out", "its own", "--headless"]
    bare, watched = (finished(*start, *arguments, input="typed\n") for start in ([sys.executable], RUN))
    assert (watched.returncode, watched.stdout) == (1, bare.stdout)
    assert watched.stderr.startswith(bare.stderr)
    with Recording("run.gradviz") as recording:
        assert (recording.complete, recording.meta["reason"]) == (True, "failed")


def test_a_script_without_gradients_is_told_so_and_keeps_its_status(tmp_path):
    write(tmp_path / "script.py", "raise SystemExit(7)")
    done = finished(*RUN, "script.py")
    assert done.returncode == 7
    assert "never imported TensorFlow" in done.stderr


def test_a_missing_script_or_interpreter_gets_one_message(tmp_path):
    write(tmp_path / "script.py", "")
    for arguments, words in [
        (["absent.py"], "no script absent.py"),
        (["--python", "absent", "script.py"], "absent"),
    ]:
        done = finished(*RUN, *arguments)
        assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
        assert words in done.stderr


def test_a_native_crash_exits_4(tmp_path):
    write(tmp_path / "script.py", "import os; os.abort()")
    assert finished(*RUN, "script.py").returncode == 4


def test_settings_workers_and_exit_handlers(tmp_path):
    write(
        tmp_path / "script.py",
        """
        import atexit, multiprocessing, os
        def square(number):
            return number * number
        if __name__ == "__main__":
            os.environ["TF_USE_LEGACY_KERAS"] = "1"
            import tensorflow as tf
            tf.config.threading.set_intra_op_parallelism_threads(1)  # Raises once TensorFlow has started.
            print(tf.keras.Model.__module__.partition(".")[0])
            w = tf.Variable(1.0)
            def step():
                with tf.GradientTape() as tape:
                    loss = tf.round(w)
                tape.gradient(loss, w)
            step()
            os.chdir("..")
            for method in multiprocessing.get_all_start_methods()[:2]:
                with multiprocessing.get_context(method).Pool(1) as pool:
                    print(pool.map(square, [3]))
            atexit.register(step)
        """,
    )
    done = finished(*RUN, "--fail-on", "error", "script.py")
    assert (done.returncode, done.stdout.split()[:2]) == (3, ["tf_keras", "[9]"])
    assert "script.py:13" in done.stderr
    assert gradviz.open("run.gradviz").steps == 2


def test_stop_on_ends_a_broken_job(tmp_path):
    write(tmp_path / "script.py", ENDLESS.replace("w * w", "tf.sqrt(w - 1)"))
    done = finished(*RUN, "--stop-on", "error", "script.py")
    assert (done.returncode, done.stdout) == (3, "cleaning up\n")
    assert [finding.op for finding in gradviz.open("run.gradviz").findings] == ["Sqrt"]


@posix_only
@pytest.mark.parametrize(
    ("number", "send", "cleans_up"),
    [(signal.SIGINT, "killpg", True), (signal.SIGINT, "kill", True), (signal.SIGTERM, "kill", False)],
)
def test_a_signal_reaches_the_script_once_and_the_recording_is_complete(tmp_path, number, send, cleans_up):
    write(tmp_path / "script.py", ENDLESS.replace("finally:", "finally:\n    time.sleep(1)"))
    with running("script.py") as process:
        getattr(os, send)(process.pid, number)
        output, errors = process.communicate(timeout=60)
    assert (process.returncode, "cleaning up" in output) == (128 + number, cleans_up)
    assert errors.count("KeyboardInterrupt") == cleans_up
    with Recording("run.gradviz") as recording:
        assert recording.complete


@posix_only
@pytest.mark.parametrize("send", ["killpg", "kill"])
def test_after_kill_9_the_recording_opens_and_no_process_is_left(tmp_path, send):
    write(tmp_path / "script.py", ENDLESS)
    with running("script.py") as process:
        getattr(os, send)(process.pid, signal.SIGKILL)
        process.communicate(timeout=60)  # Ends only when the engine has let go of the pipes too.
    with Recording("run.gradviz") as recording:
        assert (recording.steps > 20, recording.complete) == (True, send == "kill")


def test_a_tensorflow_1_tutorial_runs_with_tf1(tmp_path):
    write(
        tmp_path / "script.py",
        """
        import tensorflow as tf
        from tensorflow.train import GradientDescentOptimizer
        x = tf.placeholder(tf.float32, [None, 2])
        loss = tf.reduce_sum(tf.layers.dense(x, 1, name="hidden1"))
        train = GradientDescentOptimizer(0.1).minimize(loss)
        with tf.Session() as session:
            session.run(tf.global_variables_initializer())
            session.run(train, {x: [[3, 4]]})
        """,
    )
    assert finished(*RUN, "--tf1", "script.py").returncode == 0
    assert gradviz.open("run.gradviz").series("hidden1/kernel").tolist() == [5]


REPLICATED = """
import numpy as np, tensorflow as tf, keras, tf_keras
{strategy}
rows = np.float32([[3, 0], [0, 4]])
with strategy.scope():
    w, optimizer = tf.Variable([0.0, 0.0], name="w"), keras.optimizers.SGD(1.0)
    optimizer.build([w])
    model = tf_keras.Sequential([tf_keras.layers.Dense(1, use_bias=False, name="line", input_shape=(2,))])
    model.compile(tf_keras.optimizers.SGD(1.0, clipnorm=1.0), lambda _, guess: guess)
def step(row):
    with tf.GradientTape() as tape:
        loss = tf.reduce_sum(w * row)
    optimizer.apply([tf.clip_by_norm(tape.gradient(loss, w), 3.5)], [w])
distribute = strategy.experimental_distribute_values_from_function
own = distribute(lambda replica: tf.constant(rows[replica.replica_id_in_sync_group]))
for _ in range(2):
    tf.function(lambda: strategy.run(step, (own,)))()
model.fit(tf.data.Dataset.from_tensor_slices((rows, rows[:, :1])).batch(2), verbose=0)
"""


def check_replicated(path):
    run = gradviz.open(path)
    assert run.notes == []
    assert run.series("w").tolist() == [5, 5]
    assert run.series("w", "applied_norm") == pytest.approx([np.hypot(3, 3.5)] * 2)
    assert run.series("w", "clipped_fraction").tolist() == [0.5, 0.5]
    assert run.series("w", "update_norm")[0] == pytest.approx(np.hypot(3, 3.5))
    assert [run.series("line/kernel", name)[0] for name in ("grad_norm", "applied_norm")] == pytest.approx(
        [2.5, 1]
    )


def test_mirrored_replicas_are_summed(tmp_path):
    strategy = """
cpu = tf.config.list_physical_devices("CPU")[0]
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)
strategy = tf.distribute.MirroredStrategy(["CPU:0", "CPU:1"])"""
    faults = """
with strategy.scope():
    a, b = tf.Variable(1.0), tf.Variable(0.0)
def broken():
    with tf.GradientTape() as tape:
        loss = tf.round(a)
        loss += tf.sqrt(b)
    tape.gradient(loss, [a, b])
tf.function(lambda: strategy.run(broken))()"""
    write(tmp_path / "script.py", REPLICATED.format(strategy=strategy) + faults)
    done = finished(*RUN, "script.py")
    assert done.returncode == 0, done.stderr
    check_replicated("run.gradviz")
    findings = gradviz.open("run.gradviz").findings
    assert [dict(one.source)[one.line].split()[-1] for one in findings] == ["tf.round(a)", "tf.sqrt(b)"]


def test_two_workers_run_the_same_command_and_each_writes_its_own_recording(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as first, socket.create_server(("127.0.0.1", 0)) as second:
        cluster = {"worker": [f"127.0.0.1:{server.getsockname()[1]}" for server in (first, second)]}
    strategy = """
import os; os.environ["TF_CONFIG"] = os.environ["TASK"]  # As late as a script can say which worker it is.
strategy = tf.distribute.MultiWorkerMirroredStrategy()"""
    write(tmp_path / "script.py", REPLICATED.format(strategy=strategy))
    tasks = [json.dumps({"cluster": cluster, "task": {"type": "worker", "index": index}}) for index in (0, 1)]
    workers = [subprocess.Popen([*RUN, "script.py"], env=os.environ | {"TASK": task}) for task in tasks]
    try:
        assert [worker.wait(240) for worker in workers] == [0, 0]
    finally:
        for worker in workers:
            worker.kill()
    check_replicated("run.gradviz")
    check_replicated("run.worker-1.gradviz")


@pytest.mark.skipif(
    "GRADVIZ_OTHER_PYTHON" not in os.environ, reason="needs an interpreter with another TensorFlow"
)
def test_another_interpreter_needs_nothing_of_ours():
    python = ["--python", os.environ["GRADVIZ_OTHER_PYTHON"]]
    finished(sys.executable, "-m", "gradviz", "demo", "hidden-nan", *RUN[4:], *python)
    run = gradviz.open("run.gradviz")
    assert (run.steps, run.notes, run.findings[0].op) == (200, [], "Sqrt")
