"""The claim of "Sparsified SGD with Memory" (Stich, Cordonnier and Jaggi, 2018), as a plot."""

import numpy as np
from scipy.special import expit

from bench.common import FOLDER, fit, print_table
from bench.plots import new_figure, save_figure

ROWS, COLUMNS = 50_000, 200
PASSES = 10
CURVES: dict[str, tuple[list[object], dict[str, object]]] = {
    "SGD": ([], {"color": "#bbbbbb", "linewidth": 5}),
    "top-1 with memory": (["--top-k", 1], {"color": "#2166ac"}),
    "random-1 with memory": (["--random-k", 1], {"color": "#b35806", "ls": (0, (4, 4))}),
    "top-1 without memory": (["--top-k", 1, "--no-memory"], {"color": "#2166ac", "ls": ":"}),
    "random-1 without memory": (["--random-k", 1, "--no-memory"], {"color": "#b35806", "ls": ":"}),
}


def write_problem() -> list[object]:
    """Dense rows of length 1, a ridge of 1 / rows, and no intercept."""
    random = np.random.default_rng(2018)
    x = random.normal(size=(ROWS, COLUMNS))
    x /= np.linalg.norm(x, axis=1, keepdims=True)
    paths = FOLDER / "unit-rows.x.npy", FOLDER / "unit-rows.y.npy"
    FOLDER.mkdir(parents=True, exist_ok=True)
    np.save(paths[0], x.astype(np.float32))
    np.save(paths[1], random.binomial(1, expit(x @ random.normal(0, 3, COLUMNS))).astype(np.int8))
    model = ["--family", "binomial", "--alpha", 1 / ROWS, "--no-intercept"]
    return [paths[0], "--labels", paths[1], *model]


def race() -> None:
    problem = write_problem()
    best = fit(*problem, "--tol", 1e-12)["objective"]
    steps = ["--solver", "hogwild", "--threads", 1, "--schedule", "paper", "--max-passes", PASSES]
    shift = fit(*problem, *steps)["stochastic"]["shift"]  # The same steps for all.
    figure, axes = new_figure(7.5, 3.6)
    rows = []
    for name, (flags, style) in CURVES.items():
        model = fit(*problem, *steps, "--shift", shift, *flags)
        gaps = [record["objective"] / best - 1 for record in model["history"]]
        axes.semilogy(range(1, PASSES + 1), gaps, label=name, **style)
        rows.append([name, *(f"{gaps[i]:.1e}" for i in (0, 2, PASSES - 1))])
    axes.set(
        xlabel="pass", ylabel="relative objective gap", title=f"1 of {COLUMNS} coefficients a step"
    )
    figure.legend(loc="outside right center", frameon=False)
    save_figure(figure, "sparsified.svg")
    print_table("Gap by pass", ["Steps", "1", "3", str(PASSES)], rows)
