"""From a patient's values to the row that a graph takes: checks, units, history and gaps."""
