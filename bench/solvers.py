"""Every solver and placement on the same files, for choosing between them."""

from bench.common import fit, print_table
from bench.sparse import SPARSE_LOGISTIC, Sparse
from bench.workloads import DENSE_LOGISTIC, DENSE_POISSON, Dense, coefficients_of

ROUGH_GAP = 1e-3
MOST_PASSES = 20
FEEDS = {
    "cached": "",
    "streamed": "--producers 2 --transport tcp --cache 0",
    "on producers": "--producers 2 --transport tcp --compute producer",
    "2 versions stale": "--producers 2 --transport tcp --compute producer --staleness 2",
}
RUNS = [
    *((solver, "cached") for solver in ("auto", "svrg", "sgd", "hogwild")),
    *((solver, feed) for feed in ("streamed", "on producers") for solver in ("auto", "sgd")),
    ("sgd", "2 versions stale"),
]


def cell(flags: list[object], solver: str, feed: str, best: float) -> str:
    stop = ["--target-loss", best * (1 + ROUGH_GAP), "--max-passes", MOST_PASSES]
    arguments = [*flags, "--solver", solver, *feed.split(), *([] if solver == "auto" else stop)]
    model = min((fit(*arguments) for _ in range(2)), key=lambda model: model["wall"])
    gap = model["objective"] / best - 1
    moved = (model["report"]["bytes"] + model["report"].get("weight_bytes", 0)) / 2**20
    missed = f" (gap {gap:.0e})" if gap > (1e-8 if solver == "auto" else ROUGH_GAP) else ""
    return f"{model['wall']:.2f} s, {model['passes']}, {moved:,.0f}{missed}"


def race() -> None:
    workloads: list[Dense | Sparse] = [DENSE_POISSON, DENSE_LOGISTIC, SPARSE_LOGISTIC]
    columns = []
    for workload in workloads:
        workload.ensure()
        if isinstance(workload, Dense):
            best = workload.best_objective(coefficients_of(fit(*workload.flags)))
        else:
            best = workload.best
        columns.append([cell(workload.flags, solver, FEEDS[feed], best) for solver, feed in RUNS])
    print_table(
        f"Time, passes and MiB moved: auto to a gap of 1e-8, the others to {ROUGH_GAP:g}",
        ["Solver", "Feed", *(workload.name for workload in workloads)],
        [[*run, *cells] for run, *cells in zip(RUNS, *columns, strict=True)],
    )
