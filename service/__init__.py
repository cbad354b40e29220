"""The HTTP service. Importing this package loads no model and no web framework."""
