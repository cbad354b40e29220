"""From a trained network or foreign weights to a verified, published bundle."""
