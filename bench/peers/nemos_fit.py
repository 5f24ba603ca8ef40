"""The spike races' peer: pynapple and nemos, as a process of their own.

Usage: fit SPIKES.csv BIN LAGS FUNCTIONS SOLVER ALPHA TOL, update SPIKES.csv SECONDS, or
curves FOLDER SOLVER ALPHA TOL.
"""

import json
import sys
import time
from collections.abc import Callable
from typing import Any

import jax
import nemos
import numpy as np
import pynapple


def without_compilation(work: Callable[[], dict[str, Any]]) -> dict[str, Any]:
    """The result with its "seconds", less those in which JAX traced or compiled."""
    spans: list[tuple[float, float]] = []

    def note(event: str, start: float, end: float, **_: Any) -> None:
        if event.startswith("/jax/core/compile/"):
            spans.append((start, end))

    jax.config.update("jax_enable_x64", True)  # In float32 it stalls short of the gap.
    jax.monitoring.register_event_time_span_listener(note)
    start = time.perf_counter()
    result = work()
    seconds, reached = time.perf_counter() - start, 0.0
    for first, end in sorted(spans):  # They nest.
        seconds -= max(0, end - max(first, reached))
        reached = max(reached, end)
    return result | {"seconds": seconds}


def load(path: str) -> Any:
    times, units = np.loadtxt(path, delimiter=",", skiprows=1).T
    return pynapple.TsGroup({int(u): pynapple.Ts(times[units == u]) for u in np.unique(units)})


def fit(
    path: str, bin_s: float, lags: int, functions: int, solver: str, alpha: float, tol: float
) -> object:
    def work() -> dict[str, Any]:
        counts = load(path).count(bin_s)
        x = nemos.basis.RaisedCosineLogConv(functions, lags).compute_features(counts)
        return solve(x, counts, solver, alpha, tol)

    load(path).count(bin_s).dropna()  # Numba compiles these.
    return without_compilation(work)


def curves(folder: str, solver: str, alpha: float, tol: float) -> object:
    x, counts = np.load(f"{folder}/design.npy"), np.load(f"{folder}/counts.npy")
    return without_compilation(lambda: solve(x, counts, solver, alpha, tol))


def solve(x: Any, counts: Any, solver: str, alpha: float, tol: float) -> dict[str, Any]:
    model = nemos.glm.PopulationGLM(
        regularizer="Ridge",
        regularizer_strength=alpha,
        solver_name=solver,
        solver_kwargs={"tol": tol, "maxiter": 5000},
    ).fit(x, counts)
    coef, intercept = np.asarray(model.coef_).T.tolist(), np.asarray(model.intercept_).tolist()
    return {"coef": coef, "intercept": intercept}


def update(path: str, seconds: float) -> object:
    """The best of three steps on one batch, after a first that compiles. It is float32."""
    spikes, interval = load(path), pynapple.IntervalSet(0, seconds)
    basis = nemos.basis.RaisedCosineLogConv(9, 40)
    model = nemos.glm.PopulationGLM(
        solver_name="GradientDescent", solver_kwargs={"stepsize": 0.1, "acceleration": False}
    )
    times, state, params = [], None, None
    for _ in range(4):
        start = time.perf_counter()
        counts = spikes.count(1e-4, interval)
        x = basis.compute_features(counts)
        if state is None:
            params = model.initialize_params(x, counts)
            state = model.initialize_optimizer_and_state(params, x, counts)
        params, state = jax.block_until_ready(model.update(params, state, x, counts))
        times.append(time.perf_counter() - start)
    return {"seconds": min(times[1:])}


if __name__ == "__main__":
    job, path, *numbers = sys.argv[1:]
    run: Any = {"fit": fit, "update": update, "curves": curves}[job]
    print(json.dumps(run(path, *map(json.loads, numbers))))
