"""The plots that races make."""

from typing import Any

from matplotlib import rc_context
from matplotlib.figure import Figure

from bench.common import DOCS


def new_figure(width: float, height: float, panels: int = 1) -> tuple[Figure, Any]:
    figure = Figure(figsize=(width, height), layout="constrained")
    axes = figure.subplots(1, panels)
    for own in figure.axes:
        own.spines[["top", "right"]].set_visible(False)
    return figure, axes


def save_figure(figure: Figure, name: str) -> None:
    with rc_context({"svg.fonttype": "none", "svg.hashsalt": "glmfeed"}):
        figure.savefig(DOCS / name, metadata=dict.fromkeys(["Date", "Creator", "Type", "Format"]))
