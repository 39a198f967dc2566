"""Time to the window's first paint, as a share of the time that `import tensorflow` takes."""

import subprocess
import sys
import time

WINDOW = """
import os
from gradviz.ui.app import application
from gradviz.ui.window import MainWindow
app = application()
window = MainWindow()
window.after_first_paint(lambda: os._exit(0))
window.show()
app.exec()
"""


def seconds(program):
    began = time.perf_counter()
    subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    window = min(seconds(WINDOW) for _ in range(2))
    tensorflow = min(seconds("import os, tensorflow; os._exit(0)") for _ in range(2))
    print(f"window {window:.2f} s, import tensorflow {tensorflow:.2f} s, ratio {window / tensorflow:.2f}")
    sys.exit(window > tensorflow / 2)
