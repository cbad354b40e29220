"""ROC, precision-recall, calibration and decision curves, over bins of patients, never one."""

from typing import Any

import numpy as np

from ..models.imputation import MIN_CELL


def _binned(risks: np.ndarray, most: int, *amounts: np.ndarray) -> list[np.ndarray]:
    """Each amount summed over bins of about equal size, from the highest risk down."""
    count = int(np.clip(len(risks) // (2 * MIN_CELL), 1, most))
    edges = np.unique(np.quantile(-risks, np.arange(1, count) / count))
    bins = np.unique(np.searchsorted(edges, -risks), return_inverse=True)[1]
    return [np.bincount(bins, amount) for amount in amounts]


def curves(risks: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> dict[str, Any]:
    risks, labels, weights = (array[weights > 0] for array in (risks, labels, weights))
    events, others = weights * labels, weights * (1 - labels)
    found, mistaken = (amount.cumsum() for amount in _binned(risks, 50, events, others))
    in_bin, happened, predicted = _binned(risks, 10, weights, events, weights * risks)
    rate = events.sum() / weights.sum()
    thresholds = np.linspace(0, min(0.9, 4 * rate), 31)[1:]
    harm = thresholds / (1 - thresholds)
    flagged = risks >= thresholds[:, None]
    return {
        "roc": {
            "x": np.append(0, mistaken / others.sum()),
            "y": np.append(0, found / events.sum()),
        },
        "precisionRecall": {"x": found / events.sum(), "y": found / (found + mistaken)},
        "calibration": {"x": predicted / in_bin, "y": happened / in_bin},
        "decision": {
            "x": thresholds,
            "y": (flagged @ events - harm * (flagged @ others)) / weights.sum(),
            "treatAll": rate - harm * (1 - rate),
        },
    }


def confusion(flagged: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> dict[str, int]:
    """Counts of rows whose outcome is known."""
    flagged, had = flagged[weights > 0], labels[weights > 0] > 0
    cells = {
        "truePositives": flagged & had,
        "falseNegatives": ~flagged & had,
        "falsePositives": flagged & ~had,
        "trueNegatives": ~flagged & ~had,
    }
    return {name: int(cell.sum()) for name, cell in cells.items()}
