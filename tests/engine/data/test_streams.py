import numpy as np
import pytest
import tensorflow as tf

from gradviz.core.errors import InputError
from gradviz.engine.data import streaming
from gradviz.engine.data.source import ArraySource
from tests.engine.data.kit import fed, port, written

X, Y = np.arange(20.0).reshape(10, 2), np.arange(10) % 3
PRELUDE = "import numpy as np\nX, Y = np.arange(20.0).reshape(10, 2), np.arange(10) % 3\n"


def function(folder, body):
    return f"{written(folder, f'{PRELUDE}def load(batch_size):{chr(10)}    {body}', 'source.py')}:load"


def assert_like_arrays(data):
    source, expected = fed(data, [port(2)], shuffle=True, batch_size=4)[1], ArraySource([X], [Y], 4, 0, True)
    for step in (0, 0, 5, 2):
        np.testing.assert_equal(source.batch(step), expected.batch(step))


@pytest.mark.parametrize(
    "body",
    [
        "return X, Y",
        "return X.tolist(), ['abc'[y] for y in Y]",
        "return {'x': X, 'y': Y}",
        "return {'in': X, 'other': Y}, {'out': Y}",
        "return (X, Y), (X[:1], Y[:1])",
        "return list(zip(X, Y))",
        "yield from zip(X, Y)",
        "yield from ((X[at : at + batch_size], Y[at : at + batch_size]) for at in (0, 4, 8))",
        "import tensorflow as tf; return tf.data.Dataset.from_tensor_slices((X, Y)).batch(3)",
    ],
)
def test_a_function_gives_the_batches_that_its_arrays_would(tmp_path, body):
    assert_like_arrays(function(tmp_path, body))


@pytest.mark.parametrize(("compression", "size"), [(None, None), ("GZIP", 3), ("SNAPPY", None)])
def test_a_saved_dataset_gives_the_batches_that_its_arrays_would(tmp_path, compression, size):
    dataset = tf.data.Dataset.from_tensor_slices((X, np.array(["a", "b", "c"])[Y]))
    (dataset.batch(size) if size else dataset).save(str(tmp_path), compression)
    assert_like_arrays(tmp_path)


def test_an_endless_stream_is_shuffled_window_by_window(tmp_path, monkeypatch):
    monkeypatch.setattr(streaming, "_WINDOW_EXAMPLES", 6)
    data = function(tmp_path, "yield from ((np.array([n, n]), n % 3) for n in range(10**12))")
    feed, source = fed(data, [port(2)], shuffle=True, batch_size=4)
    seen = np.concatenate([source.batch(step).inputs[0][:, 0] for step in range(3)]).tolist()
    assert sorted(seen) == list(range(12)) != seen and feed.examples is None
    assert source.batch(1).inputs[0][:, 0].tolist() == seen[4:8]


@pytest.mark.parametrize(
    ("body", "mentions"),
    [
        ("return 1 / 0", "load failed: division by zero"),
        ("return None", "returned a NoneType"),
        ("return []", "no examples"),
        ("return (X, X, X), Y", "1 inputs, but the data gives 3"),
        ("return X, Y[:3]", "'x' has 10, 'y' has 3"),
        ("yield X[0], 0; yield X[0, :1], 0", "Element 2 .* one shape"),
        ("yield X[0], 0; raise OSError('disk')", "disk"),
        ("return X, np.array([{}] * 10)", "no dense array"),
        ("loop = {}; loop['x'] = loop; return loop", "nested 17 deep"),
    ],
)
def test_a_function_that_fails_gets_a_message(tmp_path, body, mentions):
    with pytest.raises(InputError, match=mentions):
        fed(function(tmp_path, body), [port(2)])
