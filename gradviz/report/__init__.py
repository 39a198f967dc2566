"""Exports of a recording, one writer a format."""
