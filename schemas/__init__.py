"""What things are: specs, manifests and requests, and how a patient becomes a row."""
