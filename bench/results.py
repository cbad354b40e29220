"""The benchmark's findings, printed as they come and then as tables."""

import sys
from collections import defaultdict

_cells: dict[str, dict[str, str]] = defaultdict(dict)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def note(work: str, model: str, cell: str) -> None:
    _cells[work][model] = cell
    print(f"{model}: {work}: {cell}", file=sys.stderr, flush=True)


def compare(work: str, model: str, ours: float, others: dict[str, float], more: bool) -> None:
    """Against the best of the others. `more`: a larger figure is the better one."""
    best = (max if more else min)(others, key=others.__getitem__)
    ratio = ours / others[best] if more else others[best] / ours
    note(work, model, f"**{ratio:.3g}x** ({_figure(ours)}; {best} {_figure(others[best])})")
    every = ", ".join(f"{name} {_figure(value)}" for name, value in others.items())
    print(f"    {every}", file=sys.stderr, flush=True)


def print_table(models: list[str]) -> None:
    print(f"\n| Work | {' | '.join(models)} |\n|---|{'---|' * len(models)}")
    for work, cells in _cells.items():
        print(f"| {work} | {' | '.join(cells.get(model, '') for model in models)} |")
