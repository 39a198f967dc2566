"""The plots that can be saved as pictures, the default first. `--help` lists them without loading NumPy."""

PLOTS = ("norms", "heatmap", "flow", "clipping", "loss", "rate", "graph")
COMPARISON_PLOTS = ("norms", "clipping", "loss", "rate")
