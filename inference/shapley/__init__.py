"""The estimator of Shapley values."""
