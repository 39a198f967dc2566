"""Trains on two logical devices and checks the result against NumPy. `test_server.py` runs this."""

import sys
from pathlib import Path

import tensorflow as tf

tf.config.set_visible_devices([], "GPU")
(cpu,) = tf.config.list_physical_devices("CPU")
tf.config.set_logical_device_configuration(cpu, [tf.config.LogicalDeviceConfiguration()] * 2)


def main(folder):
    import keras as keras3
    import numpy as np
    import tf_keras

    from gradviz.core.statistics import GRAD_NORM
    from gradviz.messages.replies import Failed
    from gradviz.messages.requests import Train
    from tests.engine.training.kit import KERNEL, X, Y, linear_files, linear_gradients, npz
    from tests.engine.training.kit import train as train_here
    from tests.engine.training.test_server import ask, train

    kernel, bias = linear_gradients()
    for keras in (keras3, tf_keras):
        files = linear_files(keras, folder, kernel_regularizer=keras.regularizers.L2(0.5))
        files |= {"device": "mirrored", "steps": 1, "save": str(folder / f"{keras.__name__}.keras")}
        refusal = ask(Train, out=str(folder / "odd.gradviz"), **files | {"batch_size": 3})[Failed]
        assert "over 2 devices" in refusal.message, refusal
        _, norms = train(folder, GRAD_NORM, **files)
        np.testing.assert_allclose(norms[0], [np.linalg.norm(kernel + KERNEL), abs(bias[0])], rtol=1e-4)
        trained = keras.models.load_model(files["save"]).get_weights()[0]
        np.testing.assert_allclose(trained, KERNEL - 0.1 * (kernel + KERNEL), rtol=1e-5)
        print(keras.__name__)

    x = X.copy()
    x[6, 1] = np.nan  # In the second replica's half.
    run, _ = train_here(
        folder, **linear_files(keras3, folder) | {"data": npz(folder, x=x, y=Y)}, device="mirrored"
    )
    assert "row 6 of column 1 of 'x'" in run.findings[0].message, run.findings


if __name__ == "__main__":
    main(Path(sys.argv[1]))
