"""A report's pictures, as SVG, drawn from its JSON figures."""

import io
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.figure import Figure

Json = dict[str, Any]
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "acsrisk",
    "text.parse_math": False,  # A label with a dollar sign stays text.
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_UNITS = {"a": "years", "mm[Hg]": "mmHg"}
_OWN, _WARM, _GUIDE = "#0b5cad", "#c2410c", {"color": "#777", "linewidth": 0.8, "linestyle": ":"}
_OTHERS = [
    matplotlib.colormaps["tab20"](index)
    for index in (2, 4, 6, 8, 10, 12, 14, 16, 18, 1, 3, 5, 7, 9)
]


def _svg(draw: Callable[[Figure, Any], None]) -> Callable[[Any], Markup]:
    @wraps(draw)
    def render(figures: Any) -> Markup:
        with matplotlib.rc_context(_STYLE):
            figure, text = Figure(layout="constrained"), io.StringIO()
            draw(figure, figures)
            figure.savefig(
                text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
            )
        return Markup(text.getvalue()[text.getvalue().index("<svg") :])

    return render


def _label(named: Json, most: int = 38) -> str:
    return named["label"] if len(named["label"]) <= most else named["label"][: most - 1] + "…"


@_svg
def performance(figure: Figure, outcome: Json) -> None:
    models, rate = outcome["models"], outcome["eventRate"]
    figure.set_size_inches(11, 2.9 + 0.2 * (len(models) > 1) * (len(models) // 4 + 1))
    panels = {
        "roc": ("ROC", "1 - specificity", "Sensitivity"),
        "precisionRecall": ("Precision-recall", "Sensitivity", "Precision"),
        "calibration": ("Calibration", "Predicted risk", "Observed rate"),
        "decision": ("Decision curve", "Threshold", "Net benefit"),
    }
    axes = dict(zip(panels, figure.subplots(1, 4), strict=True))
    for curve, (title, across, up) in panels.items():
        axes[curve].set(title=title, xlabel=across, ylabel=up)
        for rank, model in enumerate(models):
            style = {
                "color": _OWN,
                "linewidth": 2,
                "zorder": 3,
                "marker": "o" * (curve == "calibration"),
            }
            if rank:
                style = {"color": _OTHERS[(rank - 1) % len(_OTHERS)], "linewidth": 0.9}
            points = model["curves"][curve]
            axes[curve].plot(points["x"], points["y"], label=model["name"], markersize=4, **style)
    decision = models[0]["curves"]["decision"]
    for curve in ("roc", "calibration"):
        axes[curve].axline((0, 0), slope=1, **_GUIDE)
    axes["precisionRecall"].axhline(rate, **_GUIDE)
    axes["precisionRecall"].set(xlim=(0, 1), ylim=(0, 1))
    (everyone,) = axes["decision"].plot(decision["x"], decision["treatAll"], **_GUIDE)
    axes["decision"].legend([everyone], ["Treat everyone"], loc="upper right")
    axes["decision"].axhline(0, color="#777", linewidth=0.8)
    axes["decision"].set_ylim(-0.15 * rate, 1.05 * rate)
    if len(models) > 1:
        figure.legend(*axes["roc"].get_legend_handles_labels(), loc="outside lower center", ncols=4)


@_svg
def shap_summary(figure: Figure, outcome: Json) -> None:
    lines = outcome["shap"][::-1]
    figure.set_size_inches(11, 1.1 + 0.23 * len(lines))
    size, direction = figure.subplots(1, 2, sharey=True)
    size.barh(range(len(lines)), [100 * line["meanAbsolute"] for line in lines], color=_OWN)
    size.set_yticks(
        range(len(lines)),
        [
            _label(line) + f", other than {line.get('commonest')}" * ("commonest" in line)
            for line in lines
        ],
    )
    size.set_xlabel("Mean absolute contribution, percentage points")
    groups = {
        "lower": ("Below the median", _OWN, "v"),
        "higher": ("Above the median", _WARM, "^"),
        "other": ("In those categories", "#444", "o"),
    }
    for group, (label, colour, marker) in groups.items():
        if points := [(100 * line[group], row) for row, line in enumerate(lines) if group in line]:
            direction.scatter(*zip(*points, strict=True), color=colour, marker=marker, label=label)
    direction.axvline(0, **_GUIDE)
    direction.grid(axis="y", color="#eee")
    direction.set(xlabel="Mean contribution, percentage points", axisbelow=True)
    figure.legend(loc="outside upper right", ncols=3)


@_svg
def dependence(figure: Figure, outcome: Json) -> None:
    traces = outcome["dependence"]
    rows = -(-len(traces) // 3)
    figure.set_size_inches(11, 2.3 * rows)
    for position, trace in enumerate(traces, start=1):
        axes, risks = figure.add_subplot(rows, 3, position), 100 * np.array(trace["meanRisks"])
        if isinstance(trace["values"][0], str):
            axes.barh(trace["values"], risks, color=_OWN, height=0.6)
            axes.set(xlabel="Mean risk, %", title=_label(trace))
            axes.invert_yaxis()
        else:
            axes.plot(trace["values"], risks, color=_OWN)
            axes.set(
                xlabel=_UNITS.get(trace["unit"], trace["unit"]),
                ylabel="Mean risk, %",
                title=_label(trace),
                ylim=(0, 1.1 * risks.max()),
            )


@_svg
def training(figure: Figure, models: list[Json]) -> None:
    rows = -(-len(models) // 3)
    figure.set_size_inches(11, 2.4 * rows + 0.3)
    for position, model in enumerate(models, start=1):
        axes = figure.add_subplot(
            rows, 3, position, title=model["name"], xlabel="Epoch", ylabel="Loss"
        )
        axes.locator_params(axis="x", integer=True)
        for fold in model["folds"]:
            for part, colour in (("training", _OWN), ("validation", _WARM)):
                axes.plot(range(1, len(fold[part]) + 1), fold[part], color=colour, linewidth=0.9)
    figure.legend(
        figure.axes[0].lines[:2], ["Training", "Validation"], loc="outside upper left", ncols=2
    )


@_svg
def graph(figure: Figure, found: Json) -> None:
    names = found["features"]
    side = min(11, 4 + 0.14 * len(names))
    figure.set_size_inches(side + 1, side)
    axes = figure.subplots()
    picture = axes.imshow(found["edges"], cmap="Blues", vmin=0, vmax=1, interpolation="none")
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=7)
    axes.set_yticks(range(len(names)), names, fontsize=7)
    axes.set(ylabel="This feature", xlabel="attends to this one")
    figure.colorbar(picture, shrink=0.5, label="Share of heads and layers with the edge")
