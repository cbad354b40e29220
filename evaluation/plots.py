"""A report's pictures, as SVG, drawn from its JSON figures to the width of an A4 page."""

import io
import textwrap
import warnings
from collections.abc import Callable
from functools import wraps
from typing import Any

import matplotlib
import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

Json = dict[str, Any]
_STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "acsrisk",
    "text.parse_math": False,  # A label with a dollar sign stays text.
    "font.size": 7,
    "axes.titlesize": 8,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
}
_WIDTH = 7.2  # Inches, as are the heights and margins below.
_OWN = "#0b5cad"
_WARM = "#c2410c"
_GUIDE: Any = {"color": "#777", "linewidth": 0.8, "linestyle": ":"}
_OTHERS = ("#e69f00", "#009e73", "#d55e00", "#cc79a7", "#56b4e9", "#333333")
MOST_OTHER_CURVES = len(_OTHERS)
_CURVES = {
    "roc": ("ROC", "1 - specificity", "Sensitivity"),
    "precisionRecall": ("Precision-recall", "Sensitivity", "Precision"),
    "calibration": ("Calibration", "Predicted risk", "Observed rate"),
    "decision": ("Decision curve", "Threshold", "Net benefit per 100"),
}
_MOST_ANNOTATED_FEATURES = 16


def _svg(draw: Callable[[Figure, Any], None]) -> Callable[[Any], Markup]:
    @wraps(draw)
    def render(figures: Any) -> Markup:
        with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
            # The browser draws the text, so matplotlib's fonts need not have Chinese, say.
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure, text = Figure(), io.StringIO()
            draw(figure, figures)
            figure.savefig(
                text, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type"))
            )
        return Markup(text.getvalue()[text.getvalue().index("<svg") :])

    return render


def _panels(
    figure: Figure, count: int, columns: int, height: float, left: float, below: float
) -> list[Axes]:
    """Rows of equal panels, with these margins for labels. A layout engine takes twice as long."""
    rows, width, above = -(-count // columns), _WIDTH / columns, 0.22
    figure.set_size_inches(_WIDTH, rows * height)
    panels = []
    for position in range(count):
        row, column = divmod(position, columns)
        box = (
            (column * width + left) / _WIDTH,
            ((rows - 1 - row) * height + below) / (rows * height),
            (width - left - 0.12) / _WIDTH,
            (height - below - above) / (rows * height),
        )
        panels.append(figure.add_axes(box))
        panels[-1].locator_params(nbins=4)
    return panels


def _shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def axis_label(axis: Json) -> str:
    return axis["label"] + (f" ({axis['unit']})" if axis["unit"] else "")


@_svg
def performance(figure: Figure, outcome: Json) -> None:
    (own, *others), rate = outcome["models"], outcome["eventRate"]
    others.sort(key=lambda model: -model["metrics"]["auc"]["value"])
    others = others[:MOST_OTHER_CURVES]
    legend = 0.15 * (len(others) // 2 + 1) if others else 0
    panels = dict(
        zip(_CURVES, _panels(figure, 4, 4, 1.75 + legend, 0.5, 0.38 + legend), strict=True)
    )
    for curve, (title, across, up) in _CURVES.items():
        axes, points = panels[curve], own["curves"][curve]
        axes.set(title=title, xlabel=across, ylabel=up)
        # A point for each band: with few events they are far apart, and the line is a guess.
        axes.plot(points["x"], points["y"], ".-", color=_OWN, markersize=4, zorder=3)
        for model, colour in zip(others, _OTHERS, strict=False):
            points = model["curves"][curve]
            axes.plot(points["x"], points["y"], color=colour, linewidth=0.8)
    if others:
        names = [_shortened(model["name"], 56) for model in (own, *others)]
        figure.legend(panels["roc"].lines, names, loc="lower center", ncols=2, borderaxespad=0)
    for curve in ("roc", "calibration"):
        panels[curve].axline((0, 0), slope=1, **_GUIDE)
    highest = max(panels["calibration"].axis())
    panels["calibration"].set(xlim=(0, highest), ylim=(0, highest))
    panels["precisionRecall"].axhline(rate, **_GUIDE)
    panels["precisionRecall"].set(xlim=(0, 1.03), ylim=(0, 1))
    _decision_guides(panels["decision"], rate)


def _decision_guides(axes: Axes, rate: float) -> None:
    thresholds = np.linspace(0, min(0.9, 4 * rate), 30)
    everyone = axes.plot(thresholds, rate - (1 - rate) * thresholds / (1 - thresholds), **_GUIDE)
    axes.legend(everyone, ["Treat all"], loc="upper right", borderpad=0, handlelength=1.2)
    axes.axhline(0, color="#777", linewidth=0.8)
    axes.set_ylim(-0.15 * rate, 1.1 * rate)
    axes.yaxis.set_major_formatter(PercentFormatter(1, symbol=""))


@_svg
def dependence(figure: Figure, traces: list[Json]) -> None:
    highest = 110 * max(max(trace["meanRisks"]) for trace in traces)
    for axes, trace in zip(_panels(figure, len(traces), 3, 1.15, 0.45, 0.2), traces, strict=True):
        values, risks = trace["values"], 100 * np.array(trace["meanRisks"])
        axes.set_title(_shortened(axis_label(trace), 40), fontsize=7)
        if isinstance(values[0], str):
            axes.barh(range(len(values)), risks, color="#b9d3ee", height=0.8)
            axes.set(xlim=(0, highest), yticks=[], ylim=(len(values) - 0.4, -0.6))
            axes.xaxis.set_major_formatter("{x:g}%")
            size = min(7, 48 / len(values))
            for row, category in enumerate(values):
                axes.text(highest / 50, row, _shortened(category, 36), va="center", fontsize=size)
        else:
            axes.plot(values, risks, color=_OWN)
            axes.set_ylim(0, highest)
            axes.yaxis.set_major_formatter("{x:g}%")


@_svg
def training(figure: Figure, models: list[Json]) -> None:
    panels = _panels(figure, len(models), 3, 1.5, 0.55, 0.38)
    for axes, model in zip(panels, models, strict=True):
        axes.set(xlabel="Epoch", ylabel="Loss")
        axes.set_title(textwrap.fill(model["name"], 34, max_lines=2), fontsize=6.5, pad=2)
        axes.locator_params(axis="x", integer=True)
        for fold in model["folds"]:
            for part, colour in (("training", _OWN), ("validation", _WARM)):
                axes.plot(range(1, len(fold[part]) + 1), fold[part], color=colour, linewidth=0.9)


def _matrix(figure: Figure, names: list[str], values: np.ndarray, label: str, **look: Any) -> Axes:
    """A square of features by features."""
    margin, side = 1.9, min(4.45, 1 + 0.2 * len(names))
    height = side + margin + 0.1
    figure.set_size_inches(_WIDTH, height)
    axes = figure.add_axes((margin / _WIDTH, margin / height, side / _WIDTH, side / height))
    picture = axes.imshow(values, interpolation="none", **look)
    names, size = [_shortened(name, 34) for name in names], min(7, 66 * side / len(names))
    axes.set_xticks(range(len(names)), names, rotation=90, fontsize=size)
    axes.set_yticks(range(len(names)), names, fontsize=size)
    axes.tick_params(length=0)
    scale = ((margin + side + 0.1) / _WIDTH, margin / height, 0.1 / _WIDTH, side / height)
    figure.colorbar(picture, cax=figure.add_axes(scale), label=label)
    return axes


@_svg
def correlations(figure: Figure, found: Json) -> None:
    values = np.array(found["values"], float)
    colours = matplotlib.colormaps["RdBu_r"].with_extremes(bad="#c8ccd2")
    axes = _matrix(figure, found["features"], values, "Correlation", cmap=colours, vmin=-1, vmax=1)
    if len(values) <= _MOST_ANNOTATED_FEATURES:
        for row, column in np.argwhere(~np.isnan(values)).tolist():
            value = values[row, column]
            colour = "white" if abs(value) > 0.6 else "black"
            axes.text(column, row, f"{value:.2f}", ha="center", va="center", size=5, color=colour)


@_svg
def graph(figure: Figure, found: Json) -> None:
    label = "Share of heads and layers with the edge"
    _matrix(
        figure, found["features"], np.array(found["edges"]), label, cmap="Blues", vmin=0, vmax=1
    )
