"""Declarations: specs, manifests, requests and responses."""
