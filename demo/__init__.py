"""The shipped specs and bundles."""
