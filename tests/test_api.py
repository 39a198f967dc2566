"""`gradviz.watch` and `gradviz.open`, also in a real Jupyter kernel."""

import contextlib
import runpy
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from jupyter_client.manager import start_new_kernel

import gradviz
from gradviz.core.examples import find_example
from tests.engine.programs import watched

SAMPLE = Path(__file__).parent / "recording" / "samples" / "version-1.gradviz"


def test_open_needs_neither_tensorflow_nor_qt():
    program = (
        "import sys, gradviz; run = gradviz.open(sys.argv[1]); run.findings, run.variables, "
        "run._repr_html_();"
        "print(run.series('layer1/kernel')[-1], {'tensorflow', 'PySide6'} & set(sys.modules))"
    )
    assert subprocess.check_output([sys.executable, "-c", program, SAMPLE], text=True) == "0.5 set()\n"


def test_a_stream_is_needed_only_where_it_is_ambiguous():
    run = gradviz.open(SAMPLE)
    assert run.series("layer0/kernel", "status", stream="critic").tolist() == ["", "", "", "ok"]
    np.testing.assert_array_equal(run.series("layer0/kernel", stream="main"), np.arange(2500))
    for arguments, words in [
        (["layer0/kernel"], "'main', 'critic'"),
        (["layer1/kernal"], "nearest: layer1/kernel"),
        (["layer1/kernel", "norm"], "grad_norm"),
        (["layer1/kernel", "grad_norm", "maker"], "main and critic"),
    ]:
        with pytest.raises(gradviz.InputError, match=words):
            run.series(*arguments)


def test_watch_never_destroys_a_file(tmp_path):
    watched(tmp_path, "")
    watched(tmp_path, "")
    assert sorted(path.name for path in tmp_path.glob("*.gradviz")) == ["run.1.gradviz", "run.gradviz"]
    with pytest.raises(gradviz.InputError, match="no recording"), gradviz.watch(tmp_path / "program.py"):
        pass


@pytest.mark.parametrize(
    ("name", "cause", "line"),
    [
        ("empty-scope", "empty_var_list", "get_collection"),
        ("tensor-in-var-list", "not_a_variable", "var_list"),
        ("minimize-as-optimizer", "optimizer_is_op", "compute_gradients"),
        ("none-from-input", "integer_cast", "tf.uint8"),
        ("hidden-nan", None, "tf.sqrt"),
    ],
)
def test_each_puzzle_gets_its_answer(tmp_path, monkeypatch, name, cause, line):
    import tensorflow as tf

    monkeypatch.setattr(tf.compat.v1, "disable_v2_behavior", lambda: None)  # It would be for good.
    graph = tf.Graph().as_default() if cause else contextlib.nullcontext()
    with contextlib.suppress(Exception), gradviz.watch(tmp_path / "run.gradviz") as run, graph:
        runpy.run_path(str(find_example(name).path))
    (finding,) = [one for one in run.findings if one.reaches("warning")]
    assert finding.cause == cause
    assert line in dict(finding.source)[finding.line]


def test_in_a_notebook_fit_watch_interrupt_and_run_the_cell_again(tmp_path):
    manager, client = start_new_kernel(cwd=str(tmp_path))

    def cell(code, interrupt_on=None):
        messages = []

        def on_output(message):
            messages.append(message["content"])
            if interrupt_on and interrupt_on in message["content"].get("text", ""):
                # From inside its event loop, `interrupt_kernel` would start a thread that never ends.
                manager.provisioner.process.send_signal(signal.SIGINT)

        return client.execute_interactive(code, output_hook=on_output, timeout=240)["content"], messages

    watch = (
        "announce = keras.callbacks.LambdaCallback(on_epoch_end=lambda n, _: n == 2 and "
        "print('GOING', flush=True))\n"
        "with gradviz.watch('run.gradviz') as run:\n"
        "    model.fit(x, x, epochs=epochs, verbose=0, callbacks=[announce])\n"
        "run"
    )
    try:
        cell(
            "import gradviz, keras, numpy as np\n"
            "class Rounded(keras.layers.Layer):\n"
            "    def call(self, x):\n"
            "        return keras.ops.round(x)\n"
            "model = keras.Sequential([keras.Input((1,)), keras.layers.Dense(1), Rounded(), "
            "keras.layers.Dense(1)])\n"
            "model.compile('sgd', 'mse'); x = np.ones((4, 1)); model.fit(x, x, verbose=0); epochs = 10**6"
        )
        assert cell(watch, interrupt_on="GOING")[0]["ename"] == "KeyboardInterrupt"
        cell("epochs = 2")
        reply, messages = cell(watch)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    assert reply["status"] == "ok"
    assert any("<iframe" in message.get("data", {}).get("text/html", "") for message in messages)
    interrupted, again = (gradviz.open(tmp_path / name) for name in ("run.1.gradviz", "run.gradviz"))
    assert (interrupted.steps >= 3, again.steps, again.notes) == (True, 2, [])
    finding = again.findings[0]
    assert dict(finding.source)[finding.line].strip() == "return keras.ops.round(x)"
