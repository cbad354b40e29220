"""What is known of a file before it is opened: its reader's options, and the columns sought."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from ..schemas.spec import CohortColumns, Spec
from ..schemas.values import name_key


@dataclass(frozen=True)
class Reading:
    # Stated for this very file, and obeyed.
    encoding: str | None = None
    sheet: str | None = None
    decimal: str | None = None
    # Stated for the spec's own file. They settle only what another file leaves open.
    usual: CohortColumns = field(default_factory=CohortColumns)
    # By `name_key`. These tell the header from a title, and the data from other sheets.
    sought: frozenset[str] = frozenset()
    # Told of each choice that was made for the user.
    say: Callable[[str], object] = field(default=lambda _: None)

    def seeking(self, names: Iterable[str | None]) -> Reading:
        return replace(self, sought=self.sought | {name_key(name) for name in names if name})

    def for_spec(self, spec: Spec) -> Reading:
        names = [spec.data.patient_id, spec.data.visit_date]
        for feature in spec.inputs:
            names += [feature.name, feature.source, *feature.flags.values()]
        for outcome in spec.outcomes:
            names += [outcome.column, outcome.time_column]
        return replace(self, usual=spec.data).seeking(names)

    def found_in(self, cells: Iterable[str]) -> int:
        """How many of the sought columns these cells name."""
        return len(self.sought.intersection(map(name_key, cells)))
