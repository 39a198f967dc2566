"""A progress bar that leaves no thread behind."""

from tqdm import tqdm


class Bar(tqdm):  # type: ignore[type-arg]
    """Give it `miniters=1`. tqdm's monitor thread, which outlives every bar, serves only larger values."""

    monitor_interval = 0
