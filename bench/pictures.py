"""The manual's pictures, drawn from the tables that the program exports for its examples.

Two need public data that is not shipped: GLMFEED_MOTOR and GLMFEED_RECORDING name it.
"""

import os
from typing import Any

import numpy as np
import polars

from bench.common import DOCS, FOLDER, MODEL, command, timed
from bench.plots import new_figure, save_figure

BLUE = "#2166ac"


def fit(*flags: object) -> None:
    FOLDER.mkdir(parents=True, exist_ok=True)
    timed(command("fit", *flags, "--std-errors", "--quiet", "-o", MODEL))


def table(name: str) -> polars.DataFrame:
    timed(command("export", MODEL, "--table", name, "-o", FOLDER / "table.parquet"))
    return polars.read_parquet(FOLDER / "table.parquet")


def draw_ratio(axes: Any, x: Any, rows: polars.DataFrame, column: str) -> None:
    """The factor on the mean, with its 95% band."""
    axes.axhline(1, color="#999999", linewidth=0.6)
    axes.fill_between(x, np.exp(rows["lower"]), np.exp(rows["upper"]), color=BLUE, alpha=0.2, lw=0)
    axes.plot(x, np.exp(rows[column]), color=BLUE)


def draw_curves(name: str, ratio: str, labels: dict[str, str]) -> None:
    figure, panels = new_figure(7.5, 2.3, len(labels))
    curves = table("curves")
    for axes, (term, label) in zip(panels, labels.items(), strict=True):
        rows = curves.filter(polars.col("term").str.starts_with(term))
        draw_ratio(axes, rows["x"], rows, "effect")
        axes.set(xlabel=label)
    panels[0].set(ylabel=ratio)
    save_figure(figure, name)


def draw_couplings() -> None:
    figure, panels = new_figure(7.5, 2.3, 3)
    filters = table("filters")
    surest = table("couplings").drop_nulls("q_value").sort("q_value").head(3)
    for axes, (source, target) in zip(panels, surest["source", "target"].rows(), strict=True):
        rows = filters.filter(source=source, target=target)
        draw_ratio(axes, 1000 * rows["lag"], rows, "weight")
        axes.set(xlabel="ms after the spike", title=f"unit {source} to unit {target}")
    panels[0].set(ylabel="times the rate")
    save_figure(figure, "couplings.svg")


def draw_all() -> None:
    formula = 'mdvis ~ physlm + s(lncoins, k=4) + s(disea, monotone="increasing")'
    fit(DOCS.parent / "data/randhie.csv", "--family", "negative-binomial", "--formula", formula)
    labels = {"s(lncoins": "log(1 + percent paid by the patient)", "s(disea": "chronic diseases"}
    draw_curves("visits.svg", "times the visits", labels)
    if motor := os.environ.get("GLMFEED_MOTOR"):
        formula = "nclaims ~ coverage + fuel + s(ageph) + s(bm) + s(power) + te(long, lat)"
        fit(motor, "--family", "poisson", "--formula", formula + " + offset(log(expo))")
        labels = {"s(ageph": "driver's age", "s(bm": "bonus-malus level", "s(power": "power, kW"}
        draw_curves("tariff.svg", "times the claims", labels)
    if recording := os.environ.get("GLMFEED_RECORDING"):
        fit(recording, "--spikes", "--bin", "5ms", "--history", "50ms", "--alpha", 1e-6)
        draw_couplings()
