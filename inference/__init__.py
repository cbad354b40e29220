"""The operations on a loaded model."""
