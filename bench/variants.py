"""The fits again on other seeds, shapes and row orders, to show that no gain depends on them."""

from dataclasses import replace

from bench.common import fit, print_table, warm
from bench.fit import STREAMED, Optimum, Workload, run_glmfeed
from bench.sparse import SPARSE_LOGISTIC
from bench.table import CLAIMS
from bench.workloads import DENSE_LOGISTIC, DENSE_POISSON, coefficients_of

VARIANTS: dict[str, Workload] = {
    "Logistic, 400,000 x 500, sorted": replace(
        DENSE_LOGISTIC, name="variant-1", seed=1, is_sorted=True
    ),
    "Logistic, 1,000,000 x 120": replace(
        DENSE_LOGISTIC, name="variant-2", seed=2, rows=10**6, columns=120
    ),
    "Poisson, 2,000,000 x 50, sorted": replace(
        DENSE_POISSON, name="variant-3", seed=3, is_sorted=True
    ),
    "Poisson, 6,000,000 x 13": replace(
        DENSE_POISSON, name="variant-4", seed=4, rows=6 * 10**6, columns=13
    ),
    "Sparse, 100,000 x 47,236, sorted": replace(
        SPARSE_LOGISTIC, name="variant-5", seed=5, rows=10**5, is_sorted=True
    ),
    "Sparse, 200,000 x 300,000, 20 words": replace(
        SPARSE_LOGISTIC, name="variant-6", seed=6, rows=200_000, columns=300_000, words=20
    ),
    "Table, 2,000,000 rows, sorted": replace(
        CLAIMS, name="variant-7", seed=7, rows=2 * 10**6, is_sorted=True
    ),
    "Table, 2,000,000 rows, 3 numbers and 8 categories": replace(
        CLAIMS,
        name="variant-8",
        seed=8,
        rows=2 * 10**6,
        numbers=3,
        levels=(2, 3, 5, 7, 20, 30, 90, 600),
    ),
}


def race() -> None:
    rows = []
    for name, workload in VARIANTS.items():
        result = run_glmfeed(Optimum(workload), turns=3)
        megabytes = workload.paths[0].stat().st_size / 1e6
        rows.append(
            [
                name,
                f"{result.seconds:.2f} s, {result.setting}",
                f"{abs(result.gap):.0e}",
                f"{megabytes / result.seconds:,.0f}",
            ]
        )
        for path in workload.paths:
            path.unlink()
    print_table("Other data", ["Workload", "glmfeed", "Gap", "MB of file a second"], rows)


def race_passes() -> None:
    """Fits of over 16 GiB that is never cached. Repeating the rows does not move the optimum."""
    data, optimum = DENSE_LOGISTIC, Optimum(DENSE_LOGISTIC)
    warm(data.x_path)
    job = [*data.flags, *[data.x_path, "--labels", data.y_path] * 21]
    rows = []
    for tolerance in (1e-6, 1e-8):
        model = fit(*job, "--tol", tolerance, *STREAMED)
        gap = optimum.gap(coefficients_of(model))
        if not gap <= tolerance:
            raise RuntimeError(f"glmfeed stopped at a gap of {gap:.1e}")
        received = f"{model['report']['bytes'] / 2**30:.1f}"
        rows.append(
            [
                f"{tolerance:g}",
                f"{model['wall']:.1f} s",
                model["passes"],
                received,
                f"{abs(gap):.0e}",
            ]
        )
    print_table("Streamed", ["`--tol`", "Time", "Passes", "GiB received", "Gap"], rows)
