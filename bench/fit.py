"""From file to a relative objective gap of 1e-6, beside every peer without its imports."""

import math
import subprocess
from collections.abc import Iterable
from dataclasses import dataclass

from bench import fit_peers
from bench.common import GAP, fit, print_table, warm
from bench.plots import new_figure, save_figure
from bench.sparse import SPARSE_LOGISTIC, Sparse
from bench.table import CLAIMS, Table
from bench.workloads import DENSE_LOGISTIC, DENSE_POISSON, Dense, Floats, coefficients_of

STREAMED = ["--producers", "2", "--transport", "tcp", "--cache", "0"]

Workload = Dense | Sparse | Table


@dataclass(frozen=True)
class Result:
    name: str
    setting: str
    seconds: float = math.inf  # If it did not reach the gap in time.
    gap: float = math.nan


class Optimum:
    """A workload's least objective, which NumPy and SciPy find from the first answer."""

    def __init__(self, workload: Workload) -> None:
        workload.ensure()
        self.workload = workload
        self.objective: float | None = None

    def gap(self, coefficients: Floats) -> float:
        if self.objective is None:
            self.objective = self.workload.best_objective(coefficients)
        return self.workload.objective(coefficients) / self.objective - 1


def run_glmfeed(optimum: Optimum, *flags: object, turns: int = 5) -> Result:
    workload = optimum.workload
    warm(workload.paths[0])
    runs = [fit(*workload.flags, "--tol", GAP, *flags) for _ in range(turns)]
    model = min(runs, key=lambda run: run["wall"])
    if not (gap := optimum.gap(coefficients_of(model))) <= GAP:
        raise RuntimeError(f"glmfeed stopped at a gap of {gap:.1e} on {workload.name}")
    return Result("glmfeed", f"{model['passes']} passes", model["wall"], gap)


def run_peer(optimum: Optimum, peer: fit_peers.Peer, limit: float) -> Result:
    """The peer's better of two runs, at the loosest tolerance that reaches the gap in time."""
    for tolerance in peer.tolerances:
        setting = peer.setting.format(tolerance)
        warm(optimum.workload.paths[0])
        try:
            seconds, coefficients = peer.run(tolerance, limit)
        except subprocess.TimeoutExpired:
            return Result(peer.name, f"{setting}: over {limit:.1f} s")
        if (gap := optimum.gap(coefficients)) <= GAP:
            return Result(peer.name, setting, min(seconds, peer.run(tolerance)[0]), gap)
    return Result(peer.name, f"{setting}: stops at {gap:.0e}")


def run_peers(optimum: Optimum, peers: Iterable[fit_peers.Peer]) -> list[Result]:
    results: list[Result] = []
    for peer in peers:
        limit = min([100, *(1.1 * result.seconds for result in results)])
        results.append(run_peer(optimum, peer, limit))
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
        optimum = Optimum(workload)
        ours = {f"`{workload.name}`": run_glmfeed(optimum)}
        if isinstance(workload, Dense):
            ours[f"`{workload.name}`, streamed"] = run_glmfeed(optimum, *STREAMED)
            peers = run_peers(optimum, fit_peers.for_dense(workload))
        elif isinstance(workload, Sparse):
            peers = run_peers(optimum, fit_peers.for_sparse(workload))
        else:
            peers = run_peers(optimum, fit_peers.for_table(workload))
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
