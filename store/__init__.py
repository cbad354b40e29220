"""Bundles on disk: reading and publishing them, and which version is the default."""
