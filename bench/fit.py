"""From file to a relative objective gap of 1e-6, beside every peer without its imports."""

import math
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from bench import entrants
from bench.common import GAP, fit, print_table, warm
from bench.plots import new_figure, save_figure
from bench.sparse import SPARSE_LOGISTIC, Sparse
from bench.table import CLAIMS, Table
from bench.workloads import DENSE_LOGISTIC, DENSE_POISSON, Dense

STREAMED = ["--producers", "2", "--transport", "tcp", "--cache", "0"]

Workload = Dense | Sparse | Table


@dataclass(frozen=True)
class Result:
    name: str
    setting: str
    seconds: float = math.inf  # If it did not reach the gap in time.
    gap: float = math.nan


class Judge:
    """Holds answers to an optimum that NumPy and SciPy find."""

    def __init__(self, workload: Workload) -> None:
        workload.ensure()
        self.workload = workload
        self.best: float | None = None

    def gap(self, weights: np.ndarray) -> float:
        if self.best is None:
            self.best = self.workload.best_objective(weights)
        return self.workload.objective(weights) / self.best - 1

    def run_glmfeed(self, *flags: object, turns: int = 5) -> Result:
        warm(self.workload.flags[0])
        runs = [fit(*self.workload.flags, "--tol", GAP, *flags) for _ in range(turns)]
        model = min(runs, key=lambda run: run["wall"])
        gap = self.gap(
            np.r_[model["intercept"] if model["fit_intercept"] else [], model["coef"][0]]
        )
        if not gap <= GAP:
            raise RuntimeError(f"glmfeed stopped at a gap of {gap:.1e} on {self.workload.name}")
        return Result("glmfeed", f"{model['passes']} passes", model["wall"], gap)

    def run_peer(self, entrant: entrants.Entrant, limit: float) -> Result:
        """At the loosest setting that reaches the gap. A run is ended at `limit`."""
        for rung in entrant.rungs:
            warm(self.workload.flags[0])
            try:
                seconds, printed = entrant.run(rung, limit)
                if (gap := self.gap(entrant.weights(printed))) <= GAP:
                    seconds = min(seconds, entrant.run(rung)[0])
                    return Result(entrant.name, entrant.setting.format(rung), seconds, gap)
            except subprocess.TimeoutExpired:
                return Result(entrant.name, f"{entrant.setting.format(rung)}: over {limit:.1f} s")
        return Result(entrant.name, f"{entrant.setting.format(rung)}: stops at {gap:.0e}")

    def run_peers(self, field: Iterable[entrants.Entrant]) -> list[Result]:
        results: list[Result] = []
        for entrant in field:
            results.append(
                self.run_peer(entrant, min([100, *(1.1 * own.seconds for own in results)]))
            )
            print(results[-1], flush=True)
        return results


def draw(names: list[str], ours: list[float], theirs: list[float]) -> None:
    figure, axes = new_figure(7.5, 3)
    axes.hlines(names, ours, theirs, color="#cccccc", zorder=0)
    axes.scatter(ours, names, color="#2166ac", label="glmfeed")
    axes.scatter(theirs, names, color="#b35806", marker="s", label="the fastest peer")
    axes.set(xscale="log", xlabel="seconds from the file to a gap of 1e-6")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.invert_yaxis()
    figure.legend(loc="outside upper center", ncols=2, frameon=False)
    save_figure(figure, "fits.svg")


def race() -> None:
    pairs: dict[str, tuple[Result, Result]] = {}
    details = []
    for workload in (DENSE_LOGISTIC, DENSE_POISSON, SPARSE_LOGISTIC, CLAIMS):
        judge = Judge(workload)
        ours = {f"`{workload.name}`": judge.run_glmfeed()}
        if isinstance(workload, Dense):
            ours[f"`{workload.name}`, streamed"] = judge.run_glmfeed(*STREAMED)
            peers = judge.run_peers(entrants.for_dense(workload))
        elif isinstance(workload, Sparse):
            peers = judge.run_peers(entrants.for_sparse(workload))
        else:
            peers = judge.run_peers(entrants.for_table(workload))
        fastest = min(peers, key=lambda peer: peer.seconds)
        if math.isinf(fastest.seconds):
            raise RuntimeError(f"no peer reached the gap on {workload.name}")
        pairs |= {name: (own, fastest) for name, own in ours.items()}
        details += [
            [
                f"`{workload.name}`",
                peer.name,
                peer.setting,
                f"{peer.seconds:.2f} s" if math.isfinite(peer.seconds) else "",
            ]
            for peer in peers
        ]
    print_table(
        "Against the fastest peer",
        ["Workload", "glmfeed", "Gap", "Peer", "Times faster"],
        [
            [
                name,
                f"{own.seconds:.2f} s, {own.setting}",
                f"{abs(own.gap):.0e}",
                f"{peer.seconds:.2f} s, {peer.name}",
                f"{peer.seconds / own.seconds:.1f}",
            ]
            for name, (own, peer) in pairs.items()
        ],
    )
    print_table("Every peer", ["Workload", "Peer", "Setting", "Time"], details)
    draw(
        [name.replace("`", "") for name in pairs],
        *([pair[i].seconds for pair in pairs.values()] for i in (0, 1)),
    )
