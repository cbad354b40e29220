"""One self-contained HTML page, and the same figures as JSON."""

import json
from pathlib import Path
from typing import Any

import jinja2
import numpy as np

from . import plots

REPORT_PAGE, REPORT_FIGURES = "report.html", "report.json"


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(inner) for inner in value]
    return float(f"{value:.4g}") if isinstance(value, float) else value


def report_files(document: dict[str, Any]) -> dict[str, bytes]:
    figures = _plain(document)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent), autoescape=True, trim_blocks=True
    )
    page = templates.get_template(REPORT_PAGE).render(report=figures, plots=plots)
    return {
        REPORT_PAGE: page.encode(),
        REPORT_FIGURES: json.dumps(figures, allow_nan=False).encode(),
    }


def write_report(document: dict[str, Any], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name, content in report_files(document).items():
        (folder / name).write_bytes(content)


def summary(document: dict[str, Any]) -> list[str]:
    """The headline figures, for a terminal."""

    def spread(estimate: dict[str, float], style: str = ".3f") -> str:
        return "{} ({} to {})".format(*(format(figure, style) for figure in estimate.values()))

    lines = []
    for outcome in document["outcomes"]:
        weak = ", low evidence" if outcome["lowEvidence"] else ""
        lines.append(
            f"{outcome['name']}: {outcome['events']} events, {outcome['eventRate']:.1%}{weak}"
        )
        width = max(len(model["name"]) for model in outcome["models"])
        for rank, model in enumerate(outcome["models"]):
            metrics = model["metrics"]
            line = f"  {model['name']:<{width}}  AUC {spread(model.get('foldAuc', metrics['auc']))}"
            line += f", mean risk {model['meanRisk']:.1%}"
            line += f", slope {spread(metrics['calibrationSlope'], '.2f')}"
            lines.append(
                line
                + (f", AUC difference {spread(model['aucDifference'], '+.4f')}" if rank else "")
            )
    return lines
