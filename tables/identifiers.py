"""Which column names the patient, judged by its name."""

import re
from collections.abc import Iterable
from enum import IntEnum

from .table import Column

_NUMBER = "(id|no|nr|num|number|nummer|code|key|identifier)"


class Identifies(IntEnum):
    """The likeliest to be the patient's first."""

    PATIENT = 0
    RECORD = 1
    SOMETHING = 2
    ROW = 3
    PLACE = 4


_ENDINGS = {
    Identifies.PATIENT: (
        rf"(patient(en)?|subject|participant){_NUMBER}?|(pat|pt|u?subj|person){_NUMBER}"
        r"|mrn|seqn|pid|(nhs|hospital|chart|medicalrecord)(no|number)"
        r"|(患者|病人)(编号|id|号)|病[历案]号|住院号"
    ),
    Identifies.PLACE: r"(site|hospital|cent(er|re)|clinic|ward|doctor|provider|physician)id",
    Identifies.ROW: r"(row|line|visit|encounter|sample|admission)(id|no)",
    Identifies.RECORD: rf"(record|study|case){_NUMBER}|编号",
}


def words_of(name: str) -> list[str]:
    """`heartRate` and `Heart rate` both give heart and rate."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).casefold())


def identifies(name: str) -> Identifies | None:
    words = words_of(name)
    endings = ["".join(words[start:]) for start in range(len(words))]
    for kind, pattern in _ENDINGS.items():
        if any(re.fullmatch(pattern, ending) for ending in endings):
            return kind
    if words == ["id"]:
        return Identifies.RECORD
    return Identifies.SOMETHING if words[-1:] == ["id"] else None


def likeliest_id(columns: Iterable[Column]) -> Column | None:
    kinds = [(kind, column) for column in columns if (kind := identifies(column.name)) is not None]
    return min(kinds, key=lambda pair: pair[0])[1] if kinds else None
