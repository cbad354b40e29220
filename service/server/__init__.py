"""gunicorn, the edge that speaks HTTP, queues and batching."""
