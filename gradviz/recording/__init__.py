"""The recording file: its format, writer and reader."""
