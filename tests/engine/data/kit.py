from gradviz.engine.data.opening import open_data
from gradviz.engine.model.ports import Input, Output
from tests.engine.training.kit import options_for

CLASSIFIER = Output("out", (3,), "softmax")
REGRESSOR = Output("out", (1,))


def port(*shape, name="in", dtype="float32"):
    return Input(name, shape, dtype)


def fed(data, ports, outputs=(CLASSIFIER,), need="labels", **options):
    """Return the feed and its source, made as the trainer makes them."""
    feed = open_data(options_for(data=str(data), **{"shuffle": False, **options}), ports)
    feed.match_targets(outputs)
    return feed, feed.source(feed.ports, [(need, None)] * len(outputs))


def written(folder, content, name="data.csv"):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name
