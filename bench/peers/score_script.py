"""What a team would write in place of `acsrisk score`. Arguments: GRAPH CATEGORIES FILE."""

import json
import sys

import numpy as np
import onnxruntime
import pandas as pd

ROWS_A_CALL = 256  # All at once would need tens of gigabytes.

session = onnxruntime.InferenceSession(sys.argv[1], providers=["CPUExecutionProvider"])
categories = json.loads(sys.argv[2])
kinds = {name: pd.CategoricalDtype(labels) for name, labels in categories.items()}
frame = pd.read_csv(sys.argv[3], index_col="id", dtype=kinds, keep_default_na=False)
for name in categories:
    frame[name] = frame[name].cat.codes
rows = np.ascontiguousarray(frame.to_numpy(np.float32))
risks = [
    session.run(None, {"features": rows[start : start + ROWS_A_CALL]})[0]
    for start in range(0, len(rows), ROWS_A_CALL)
]
pd.DataFrame(np.concatenate(risks), frame.index).to_csv(sys.stdout)
