"""The table workload: claims by numbers and categories, in a CSV file."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import polars
from scipy import sparse
from scipy.special import xlogy

from bench.common import FOLDER
from bench.workloads import Floats


@dataclass(frozen=True)
class Table:
    """Correlated numbers with four decimals on uneven scales, and levels that follow Zipf's law."""

    name: str
    rows: int
    numbers: int
    levels: tuple[int, ...]
    seed: int = 0
    is_sorted: bool = False  # By the target.
    alpha: float = 1e-6

    @property
    def path(self) -> Path:
        return FOLDER / f"{self.name}.csv"

    @property
    def paths(self) -> list[Path]:
        return [self.path]

    @property
    def flags(self) -> list[object]:
        return [self.path, "--target", "y", "--family", "poisson", "--alpha", self.alpha]

    def ensure(self) -> None:
        if self.path.exists():
            return
        FOLDER.mkdir(parents=True, exist_ok=True)
        random = np.random.default_rng(self.seed)
        shared, eta, columns = random.normal(size=self.rows), np.full(self.rows, -0.5), {}
        for j in range(self.numbers):
            standard = 0.6 * shared + 0.8 * random.normal(size=self.rows)
            eta += random.normal(0, 0.5 / np.sqrt(self.numbers)) * standard
            values = (standard + random.normal()) * 10 ** random.uniform(-0.5, 1.5)
            columns[f"x{j}"] = polars.Series(values.round(4))
        for j, count in enumerate(self.levels):
            shares = 1 / np.arange(1, count + 1)
            codes = random.choice(count, self.rows, p=shares / shares.sum())
            eta += random.normal(0, 0.2, count)[codes]
            columns[f"c{j}"] = polars.Series([f"level{k:03}" for k in range(count)]).gather(codes)
        frame = polars.DataFrame({**columns, "y": random.poisson(np.exp(eta))})
        partial = self.path.with_suffix(".part")
        (frame.sort("y") if self.is_sorted else frame).write_csv(partial)
        partial.rename(self.path)

    @cached_property
    def data(self) -> tuple[sparse.csr_array, Floats]:
        """The design with a leading 1 and without each first level, and the targets."""
        frame = polars.read_csv(self.path)
        parts = [np.ones((self.rows, 1)), frame[:, : self.numbers].to_numpy()]
        for j in range(len(self.levels)):
            codes = frame[f"c{j}"].rank("dense").to_numpy().astype(np.int32) - 1
            ones = sparse.csr_array((np.ones(self.rows), codes, np.arange(self.rows + 1)))
            parts.append(ones[:, 1:])
        design = sparse.hstack([sparse.csr_array(part) for part in parts], "csr")
        return design, frame["y"].to_numpy().astype(float)

    def objective(self, coefficients: Floats) -> float:
        x, y = self.data
        eta = x @ coefficients
        loss = np.mean(np.exp(eta) + xlogy(y, y) - y - y * eta)
        return float(loss + self.alpha / 2 * coefficients[1:] @ coefficients[1:])

    def best_objective(self, coefficients: Floats) -> float:
        """The optimum, by float64 steps with one Hessian, from a point near it."""
        x, y = self.data
        ridge = np.r_[0, np.full(len(coefficients) - 1, self.alpha)]
        mean = np.exp(x @ coefficients)
        hessian = (x.T @ x.multiply(mean[:, None]).tocsr()).toarray() / self.rows
        for _ in range(20):
            gradient = x.T @ (np.exp(x @ coefficients) - y) / self.rows + ridge * coefficients
            step = np.linalg.solve(hessian + np.diag(ridge), gradient)
            coefficients = coefficients - step
            if gradient @ step < 1e-13:
                return self.objective(coefficients)
        raise RuntimeError(f"{self.name}: Newton's method did not converge")


CLAIMS = Table("claims", 5_000_000, 10, (4, 8, 12, 50, 200))
