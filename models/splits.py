"""Stratified folds that keep each patient's visits together."""

import numpy as np

from ..schemas.cohort import Cohort


def assign_folds(cohort: Cohort, folds: int, rng: np.random.Generator) -> np.ndarray:
    """Each row's fold. Patients are sorted by their events, rarest first, and dealt in turn."""
    patients, patient_of_row = np.unique(cohort.patients, return_inverse=True)
    had = np.zeros((len(patients), cohort.labels.shape[1]))
    np.maximum.at(had, patient_of_row, cohort.labels)
    commonest_first = np.argsort(-had.sum(axis=0), kind="stable")
    order = np.lexsort([rng.random(len(patients)), *had.T[commonest_first]])
    return (np.argsort(order) % folds)[patient_of_row]
