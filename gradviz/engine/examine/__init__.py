"""Looks inside captured steps: loss terms, activations, silent faults, and trials of their fixes."""
