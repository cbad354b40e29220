"""Networks, cohort preparation, training and calibration."""
