"""Looks inside one tensor of a paused run."""
