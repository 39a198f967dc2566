"""The engine's entry point. It is run by path, with any interpreter that has TensorFlow.

Arguments: the descriptors (on Windows, handles) of the pipe's incoming and outgoing ends.
"""

import sys

if __name__ == "__main__":
    # Python put this folder first, where our modules would shadow the user's.
    if not getattr(sys.flags, "safe_path", False):
        del sys.path[0]

    import importlib.util
    from pathlib import Path

    # Load this package alone: its parent may be a site-packages with another TensorFlow or NumPy.
    spec = importlib.util.spec_from_file_location("gradviz", Path(__file__).parents[2] / "__init__.py")
    assert spec is not None and spec.loader is not None
    sys.modules["gradviz"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["gradviz"])

    from gradviz.engine.process.main import main

    main(int(sys.argv[1]), int(sys.argv[2]))
