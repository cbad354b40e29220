"""Graphs: folding, quantising and wrapping foreign weights."""
