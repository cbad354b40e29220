"""Engines and devices."""
