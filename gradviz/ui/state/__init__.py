"""What the window shows, in plain Python. Nothing here imports Qt."""
